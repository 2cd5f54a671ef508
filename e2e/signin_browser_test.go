package e2e

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/browser"
)

const companyPolicy = `
sign_in:
  url: %[1]s
  issuer: %[2]s
  client_id: %[3]s
  ca: %[5]s
  scopes: [profile, email, groups]
  attributes: {roles: groups}
  allow: '"acme" in claims.groups'
  admin: '"acme:ops" in claims.groups'
  auditor: '"acme:audit" in claims.groups'
services:
  forge:
    url: %[2]s/api/v1
    ca: %[5]s
    auth: oauth
    per_user: true
    oauth:
      authorize_url: %[2]s/login/oauth/authorize
      token_url: %[2]s/login/oauth/access_token
      client_id: %[4]s
      scopes: ["write:user", "write:repository"]
    tools:
      me: {request: GET /user}
      new_repo: {request: POST /user/repos, body: {name: string}, approver: '"role:acme:ops"'}
`

// A company has gitea for its identity provider, and two nodes on PostgreSQL
// that take turns, request by request.
type company struct {
	*testing.T
	url     string
	forge   *testenv.Forge
	home    *testenv.Account
	browser *browser.Tab
}

func newCompany(t *testing.T) *company {
	ca := testenv.NewCA(t)
	c := &company{T: t, forge: testenv.GiteaTLS(t, ca), home: testenv.Home(t), browser: browser.New(t, chromedp.IgnoreCertErrors)}
	c.home = c.home.With(asServingRole(t, c.home, testenv.Postgres(t)))
	var nodes [2]*url.URL
	for i := range nodes {
		address, _ := c.home.Serve()
		nodes[i], _ = url.Parse(address)
	}
	var turn atomic.Int64
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(nodes[turn.Add(1)%2])
		r.Out.Host = r.In.Host
	}})
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	c.url = strings.Replace(front.URL, "127.0.0.1", "localhost", 1) // another site than gitea's, as far as cookies go

	gateID, gateSecret := c.forge.Admin.OAuthApp(c.url + "/signin/callback")
	forgeID, forgeSecret := c.forge.Admin.OAuthApp(c.url + "/signin/services/forge")
	c.home.Apply(fmt.Sprintf(companyPolicy, c.url, c.forge.URL, gateID, forgeID, ca.File))
	c.home.WithStdin(gateSecret+"\r\n").Must("team", "secret")
	c.home.WithStdin(forgeSecret).Must("connect", "forge")
	c.forge.Admin.API("POST", "/orgs", map[string]any{"username": "acme"}, nil)
	return c
}

// hire adds a user in a team of their own, if one is named.
func (c *company) hire(name, team string) *testenv.ForgeUser {
	u := c.forge.User(name)
	if team != "" {
		var made struct {
			ID int `json:"id"`
		}
		c.forge.Admin.API("POST", "/orgs/acme/teams", map[string]any{"name": team, "permission": "read", "units": []string{"repo.code"}}, &made)
		c.forge.Admin.API("PUT", fmt.Sprintf("/teams/%d/members/%s", made.ID, name), nil, nil)
	}
	return u
}

// signIn opens a page of the console in a new browser, and signs in from there.
func (c *company) signIn(u *testenv.ForgeUser, address string) *browser.Tab {
	tab := c.browser.Stranger()
	tab.Open(address)
	tab.Click(".signed-out a")
	tab.Type("#user_name", u.Name)
	tab.Type("#password", u.Password+"\n")
	tab.Click("#authorize-app")
	return tab
}

// asks has a page call the console as its viewer, and requires a status.
func (c *company) asks(tab *browser.Tab, want int, method, path, body string) string {
	c.Helper()
	got := browser.Eval[string](tab, fmt.Sprintf(`fetch("api/" + %q, {method: %q, body: %q || undefined,
		headers: {Authorization: "Bearer " + localStorage.getItem("procura sign-in")}}).then(async r => r.status + " " + await r.text())`, path, method, body))
	if !strings.HasPrefix(got, fmt.Sprint(want)) {
		c.Fatalf("%s %s: got %s, want %d", method, path, got, want)
	}
	return got
}

func TestATeamSignsInWithGitea(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	console := c.url + "/console/"
	anaAccount := c.hire("ana", "dev")
	ana := c.signIn(anaAccount, console)
	ana.WaitText("Nothing is waiting")
	c.signIn(c.hire("eve", ""), console).WaitText("may not sign in")

	laptop := testenv.Home(t)
	signingIn, link := startSignIn(laptop, c.url)
	ana.Open(link)
	ana.WaitText(regexp.MustCompile(`\w{4}-\w{4}`).FindString(signingIn.Stderr()))
	ana.Click("button")
	ana.WaitText("The machine is signed in as ana")
	if r := signingIn.Wait(); r.Code != 0 {
		t.Fatal(r)
	}

	if r := laptop.Run("get", "forge", "/user"); !strings.Contains(r.Stderr, "not_connected") {
		t.Fatal(r)
	}
	ana.Open(console + "#/service/forge")
	ana.Click(".consent")
	ana.Click("#authorize-app")
	ana.WaitText("Remove my secret")
	if me := laptop.Must("get", "forge", "/user"); !strings.Contains(me, anaAccount.Email) {
		t.Fatal(me)
	}

	create := []string{"post", "forge", "/user/repos", "-d", `{"name":"notes"}`}
	page := regexp.MustCompile(`http[^"]+/(apr_\w+)`).FindStringSubmatch(laptop.Run(create...).Stderr)
	approval := "approvals/" + page[1]
	yes := `{"approve":true,` + regexp.MustCompile(`"digest":"\w+"`).FindString(c.asks(ana, 200, "GET", approval, "")) + "}"
	anaID := regexp.MustCompile(`oidc:\S+`).FindString(c.home.Must("team", "list"))
	endAna := `{"user_id":"` + anaID + `"}`

	auditor := c.signIn(c.hire("cleo", "audit"), console)
	auditor.WaitText("new_repo on forge")
	for _, path := range []string{"log", "grants", "people"} {
		if got := c.asks(auditor, 200, "GET", path, ""); !strings.Contains(got, anaID) {
			t.Errorf("the auditor's %s lacks the member: %s", path, got)
		}
	}
	c.asks(auditor, 403, "POST", "services/forge/consent", "")
	for _, tab := range []*browser.Tab{ana, auditor} {
		c.asks(tab, 403, "POST", approval, yes)
		c.asks(tab, 403, "POST", "freeze", "{}")
		c.asks(tab, 403, "DELETE", "services/forge", "")
		c.asks(tab, 403, "POST", "people/revoke", endAna)
	}
	c.asks(ana, 403, "GET", "policy", "")
	c.asks(ana, 403, "GET", "people", "")
	if log := c.asks(ana, 200, "GET", "log", ""); strings.Contains(log, "cleo") || !strings.Contains(log, "new_repo") {
		t.Errorf("the member's log: %s", log)
	}

	// Whoever takes her name is not her.
	c.forge.Admin.API("POST", "/admin/users/ana/rename", map[string]any{"new_username": "ana-old"}, nil)
	other := c.hire("zed", "sales")
	c.forge.Admin.API("POST", "/admin/users/zed/rename", map[string]any{"new_username": "ana"}, nil)
	other.Name = "ana"
	namesake := c.signIn(other, console)
	namesake.WaitText("Nothing is waiting")
	c.asks(namesake, 404, "POST", approval, yes)

	admin := c.signIn(c.hire("bob", "ops"), page[0])
	admin.Click(".approve:not([aria-disabled])")
	admin.WaitText("for this one action")
	if repo := laptop.Must(create...); !strings.Contains(repo, `"ana-old/notes"`) {
		t.Fatal(repo)
	}

	admin.Open(console + "#/people")
	admin.Click(`[data-user="` + anaID + `"] button`)
	admin.Click("dialog .primary")
	ana.WaitText("Sign in to the console")
	if r := laptop.Run("get", "forge", "/user"); r.Code != 3 {
		t.Fatal(r)
	}
	c.home.Must("audit", "verify")
}
