package e2e

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/vault"
)

const signInLink = `http\S+/signin/machine\S+`

// startSignIn runs `procura signin`, and returns the link that it prints.
func startSignIn(laptop *testenv.Account, args ...string) (*testenv.Process, string) {
	p := laptop.Start(append([]string{"signin"}, args...)...)
	return p, p.WaitFor(signInLink)
}

// pauseMachine makes a signed-in machine think that its grant ran out a while ago.
func pauseMachine(t *testing.T, laptop *testenv.Account, url string, pause time.Duration) {
	t.Helper()
	s, err := store.Open(store.Options{Dir: laptop.State})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	v, slot := vault.New(s, vault.Keys{File: laptop.KeyFile}), vault.Slot{Service: "procura:team", Binding: url}
	_, err = v.Fresh(t.Context(), slot, func(vault.Secret) bool { return true }, func(old vault.Secret) (vault.Secret, error) {
		old.Expires = time.Now().Add(-pause)
		return old, nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestASignedInMachineUsesTheTeamsGate(t *testing.T) {
	t.Parallel()
	issuer, team, laptop := testenv.NewIssuer(t), testenv.Home(t), testenv.Home(t)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"from":"the team"}`) }))
	t.Cleanup(api.Close)
	gate, _ := team.Serve()
	if r := laptop.Run("signin", gate); r.Code != 1 || !strings.Contains(r.Stderr, "no `sign_in`") {
		t.Fatalf("a gate without a provider: %s", r)
	}
	team.Apply(fmt.Sprintf(`
sign_in: {url: %q, issuer: %q, client_id: gate, allow: true}
services:
  api: {url: %q, auth: none, tools: {list: {request: GET /items}, add: {request: POST /items}}}
`, gate, issuer.URL, api.URL))
	user := "oidc:" + strings.TrimPrefix(issuer.URL, "http://") + "/7"
	signIn := func(args ...string) {
		t.Helper()
		p, link := startSignIn(laptop, args...)
		jar, _ := cookiejar.New(nil)
		resp, err := (&http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			next.URL.RawQuery += "&claims=" + url.QueryEscape(`{"sub":"7","email":"ana@example.com"}`)
			return nil
		}}).Post(link, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if r := p.Wait(); r.Code != 0 || !strings.Contains(r.Stdout, "ana@example.com ("+user+")") {
			t.Fatal(r)
		}
	}
	want := func(code int, text string, r testenv.Result) {
		t.Helper()
		if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("want exit %d and %q: %s", code, text, r)
		}
	}
	last := func() map[string]any {
		var line map[string]any
		for _, l := range team.Audit() {
			if l["action_id"] != nil {
				line = l
			}
		}
		return line
	}

	signIn(gate + "/console/#/approvals")
	want(0, "the team", laptop.Run("get", "api", "/items"))
	first := last()
	want(4, gate+"/console/#/approvals/apr_", laptop.Run("post", "api", "/items"))
	want(1, "signed in to a team's gate", laptop.Run("approve", last()["approval_id"].(string)))
	for _, args := range [][]string{{"freeze"}, {"connect", "github"}, {"apply", "policy.yaml"}, {"ui"}} {
		want(1, "signed in to a team's gate", laptop.Run(args...))
	}
	want(0, "its agents use the team's", laptop.Run("audit"))
	if r := laptop.Run("doctor"); !strings.Contains(r.Stdout, "agents use "+gate) {
		t.Error(r)
	}
	want(0, "", laptop.WithStdin(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"},"cwd":"`+laptop.Dir+`"}`).Run("hook", "claude"))
	if l := last(); l["command"] != "ls" || l["user_id"] != user || l["credential_id"] != first["credential_id"] {
		t.Fatalf("the hook's entry is %v, after %v", l, first)
	}
	want(0, "the team", laptop.WithStdin(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"api__list"}}`+"\n").Run("mcp"))
	want(3, "invalid_token", laptop.WithToken("").Run("get", "api", "/items"))

	if sandbox.Available() == nil {
		inside := laptop.Run("exec", `procura get api /items | cat; procura post api /items; true`)
		want(0, "the team", inside)
		want(0, gate+"/console/#/approvals/apr_", inside)
		if l := last(); l["tool"] != "add" || l["user_id"] != user || l["credential_id"] != first["credential_id"] {
			t.Fatalf("a call inside exec left %v: %s", l, inside)
		}

		r := laptop.Run("run", "--agent", "helper", "--ttl", "5s", "--", "sh", "-c", `sleep 5; until "$0" get api /items || [ $((n += 1)) -gt 30 ]; do sleep 1; done; env; cat "$1"/* "$2"`, testenv.Binary(t), laptop.State, laptop.KeyFile)
		key, err := os.ReadFile(laptop.KeyFile)
		if want(1, "the team", r); err != nil || strings.Contains(r.Stdout, "prs_") || strings.Contains(r.Stdout, "SQLite") || strings.Contains(r.Stdout, strings.TrimSpace(string(key))) {
			t.Fatalf("the sandbox saw the sign-in: %v, %s", err, r)
		}
		if l := last(); l["agent_id"] != "helper" || l["user_id"] != user || strings.Contains(team.Must("grants"), "helper") {
			t.Fatalf("run's entry is %v, and its grant should have ended", l)
		}
	}
	files, _ := filepath.Glob(filepath.Join(laptop.State, "*"))
	for _, name := range files {
		if data, _ := os.ReadFile(name); strings.Contains(string(data), "prs_") {
			t.Errorf("%s holds the sign-in in the clear", name)
		}
	}

	for _, pause := range []time.Duration{time.Minute, 2 * time.Hour} {
		pauseMachine(t, laptop, gate, pause)
		laptop.Must("get", "api", "/items")
		if same := last()["credential_id"] == first["credential_id"]; same != (pause < time.Hour) {
			t.Errorf("the grant is the same after %s: %v", pause, same)
		}
	}
	laptop.Must("revoke", last()["credential_id"].(string))
	pauseMachine(t, laptop, gate, 2*time.Hour)
	want(3, "grant_revoked", laptop.Run("get", "api", "/items"))
	signIn()
	want(0, "the team", laptop.Run("get", "api", "/items"))
	if list := team.Must("team", "list"); strings.Count(list, user) != 1 {
		t.Errorf("the old sign-in should have ended:\n%s", list)
	}
	team.Must("revoke", "--user", user)
	want(3, "grant_revoked", laptop.Run("get", "api", "/items"))
	signIn()
	laptop.Must("get", "api", "/items")
	laptop.Must("signout")
	want(3, "unknown_service", laptop.Run("get", "api", "/items"))
	if left := team.Must("grants") + team.Must("team", "list"); left != "" {
		t.Errorf("after signout:\n%s", left)
	}
}
