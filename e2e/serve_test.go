package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// servedHome returns an owner whose shop echoes what it gets.
func servedHome(t *testing.T) *testenv.Account {
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/v2/orders":
			w.Header().Set("Link", "<http://"+r.Host+`/v2/orders?page=2>; rel="next"`)
		case "/v2/orders/theirs":
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprintf(w, `{"uri":%q,"body":%q}`, r.RequestURI, body)
	}))
	t.Cleanup(shop.Close)
	home := testenv.Home(t)
	home.Apply(`version: 1
services:
  shop:
    url: ` + shop.URL + `/v2
    auth: none
    tools:
      orders: {request: GET /orders, query: [page], scope: read}
      order: {request: "GET /orders/{id}", scope: read}
      export: {request: GET /export, response: stream, scope: read}
      refund: {request: POST /refund, body: {amount: int}, scope: refund}
      ping: {request: POST /ping, ask: false, scope: ping}
`)
	return home
}

func TestAgentCommandsAreTheSameOverHTTP(t *testing.T) {
	t.Parallel()
	owner := servedHome(t)
	url, _ := owner.Serve()
	local := owner.WithToken(owner.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "read,refund"))
	noHome := filepath.Join(t.TempDir(), "none")
	remote := local.With("PROCURA_URL="+url, "PROCURA_HOME="+noHome)
	random := regexp.MustCompile(`(act|pra)_\w+`)

	for _, c := range []struct {
		code  int
		shows string
		args  []string
	}{
		{0, "procura get shop '/orders?page=2'", []string{"get", "shop", "/orders"}},
		{0, "page=a", []string{"get", "shop", "/orders?page=a b"}},
		{0, "caf%C3%A9", []string{"get", "shop", "/orders/café"}},
		{0, "/v2/export", []string{"get", "shop", "/export"}},
		{0, "/v2/orders/7", []string{"call", "shop", "order", `{"id":"7"}`}},
		{0, "refund", []string{"instructions", "shop"}},
		{0, "pra_", []string{"grant", "--agent", "sub", "--scope", "read", "--ttl", "90s"}},
		{0, "", []string{"note", "done"}},
		{0, "holds read", []string{"request", "--scope", "read", "--why", "x"}},
		{5, "403 Forbidden", []string{"get", "shop", "/orders/theirs"}},
		{4, "approval_id", []string{"post", "shop", "/refund", "-d", `{"amount":1}`}},
		{4, "approval_id", []string{"request", "--scope", "ping", "--why", "x"}},
		{3, "invalid_request", []string{"get", "shop", "/export/../orders"}},
		{3, "not_listed", []string{"get", "shop", "/orders%2Fé"}},
		{3, "invalid_request", []string{"call", "shop", "order", `{"id":`}},
		{3, "unknown_service", []string{"instructions", "shpo"}},
		{3, "out_of_scope", []string{"post", "shop", "/ping"}},
		{3, "wider", []string{"grant", "--scope", "ping"}},
		{3, "out_of_scope", []string{"grant", "--user", "bob"}},
		{3, "blocked", []string{"grant", "--local"}},
		{3, "out_of_scope", []string{"revoke", "cred_other"}},
		{3, "blocked", []string{"revoke", "--user", "ana"}},
		{3, "blocked", []string{"unfreeze"}},
		{3, "blocked", []string{"host", "add", "mine", "--agent", "bot"}},
	} {
		here, there := local.Run(c.args...), remote.Run(c.args...)
		said := func(r testenv.Result) string {
			return strings.ReplaceAll(random.ReplaceAllString(r.Stdout+"\n"+r.Stderr, "${1}_"), "%C3%A9", "é")
		}
		if here.Code != c.code || there.Code != c.code || said(here) != said(there) || !strings.Contains(there.Stdout+there.Stderr, c.shows) {
			t.Errorf("%q, for exit %d:\nlocal: %s\nremote: %s", c.args, c.code, here, there)
		}
	}

	remote.Must("get", "shop", "/export", "-o", "export.json")
	if got, err := os.ReadFile(filepath.Join(remote.Dir, "export.json")); !strings.Contains(string(got), "/v2/export") {
		t.Errorf("-o wrote %q: %v", got, err)
	}
	child := regexp.MustCompile(`"(pra_\w+)".*"(cred_\w+)"`).FindStringSubmatch(remote.Must("grant", "--json"))
	remote.Must("revoke", child[2])
	for want, agent := range map[string]*testenv.Account{
		"grant_revoked": remote.WithToken(child[1]), "PROCURA_TOKEN is not": remote.Without("PROCURA_TOKEN"), "invalid_token": remote.WithToken(""),
	} {
		if r := agent.Run("get", "shop", "/orders"); r.Code != 3 || !strings.Contains(r.Stderr, want) {
			t.Errorf("for %s: %s", want, r)
		}
	}
	if _, err := os.Stat(noHome); err == nil {
		t.Error("an agent with PROCURA_URL opened a store of its own")
	}
}

func TestWaitingOverHTTP(t *testing.T) {
	t.Parallel()
	owner := servedHome(t)
	url, _ := owner.Serve()
	agent := owner.WithToken(owner.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "read")).With("PROCURA_URL=" + url)
	const id = `(apr_\w+)\s`

	request := agent.Start("request", "--scope", "refund", "--why", "a broken lamp", "--wait")
	if shown := owner.Approve(request.WaitFor(id)); !strings.Contains(shown, "more authority") || !strings.Contains(shown, `"a broken lamp"`) {
		t.Error(shown)
	}
	if r := request.Wait(); r.Code != 0 {
		t.Fatal(r)
	}
	approved := agent.Start("post", "shop", "/refund", "-d", `{"amount":1}`, "--wait")
	owner.Approve(approved.WaitFor(id))
	if r := approved.Wait(); r.Code != 0 || !strings.Contains(r.Stdout, "amount") {
		t.Error(r)
	}
	rejected := agent.Start("post", "shop", "/refund", "-d", `{"amount":2}`, "--wait")
	owner.Must("reject", rejected.WaitFor(id))
	if r := rejected.Wait(); r.Code != 3 {
		t.Error(r)
	}
}

func TestServeOverTLS(t *testing.T) {
	t.Parallel()
	owner, ca := servedHome(t), testenv.NewCA(t)
	// Even without the guard, this address of no machine could not be opened.
	if r := owner.Run("serve", "--listen", "192.0.2.1:0"); r.Code != 2 || !strings.Contains(r.Stderr, "--tls-cert") {
		t.Error(r)
	}
	cert, key := ca.IssueFiles()
	url, server := owner.Serve("--tls-cert", cert, "--tls-key", key)
	req, _ := http.NewRequest("POST", url+"/v1/grants", strings.NewReader(`{"user":"ana","agent":"bot"}`))
	req.Header.Set("Authorization", "Bearer "+owner.Must("host", "add", "site", "--agent", "bot"))
	reply, err := ca.Client().Do(req)
	if err != nil || reply.StatusCode != http.StatusOK || reply.TLS == nil {
		t.Fatal(reply, err)
	}
	if said := owner.Must("host", "remove", "site"); !strings.Contains(said, "Grants ended: 1") {
		t.Error(said)
	}
	if r := server.Stop(); r.Code != 0 {
		t.Error(r)
	}
}

func TestFreezeCommands(t *testing.T) {
	t.Parallel()
	owner := servedHome(t)
	for _, c := range []struct {
		code        int
		shows, args string
	}{
		{0, "nothing was lifted", "unfreeze"},
		{1, "refund", "freeze --tool refnud"},
		{0, "all writes", "freeze --writes"},
		{3, "frozen", "post shop /ping"},
		{1, "Still frozen: all writes", "unfreeze"},
		{2, "empty", "unfreeze --writes --service="},
		{0, "Lifted", "unfreeze --writes"},
		{0, "/ping", "post shop /ping"},
	} {
		if r := owner.Run(strings.Fields(c.args)...); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.shows) {
			t.Errorf("%s: %s", c.args, r)
		}
	}
}
