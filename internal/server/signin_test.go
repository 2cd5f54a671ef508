package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/console"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/signin"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

const teamPolicy = `
sign_in:
  url: GATE
  issuer: ISSUER
  client_id: gate
  attributes: {team: department, roles: groups}
  allow: '"staff" in claims.groups'
  admin: '"ops" in claims.groups'
  auditor: '"audit" in claims.groups'
  exchange: {site: site-client}
  mcp: {agent: other-bot}
`

const teamServices = `
      pay: {request: POST /pay, scope: mail, approver: '"role:admin"'}
  drive:
    url: URL/drive
    auth: oauth
    per_user: true
    oauth: {authorize_url: ISSUER/authorize, token_url: ISSUER/token, client_id: drive-client}
    tools:
      files: {request: GET /files, scope: mail}
users:`

// A teamRig is a rig with an identity provider and the console.
type teamRig struct {
	*rig
	issuer *testenv.Issuer
}

func newTeam(t *testing.T) teamRig {
	r := teamRig{newRig(t), testenv.NewIssuer(t)}
	provider := &signin.Provider{Gate: r.server.gate}
	r.server.AddSignInRoutes(provider)
	pages := &console.Team{Provider: provider}
	t.Cleanup(pages.Close)
	r.server.Handle(policy.ConsolePath, pages)
	r.applyTeam()
	return r
}

// applyTeam takes pairs of old and new text.
func (r teamRig) applyTeam(edits ...string) {
	text := strings.NewReplacer(edits...).Replace(strings.Replace(shopPolicy, "\nusers:", teamServices, 1) + teamPolicy)
	r.apply(strings.NewReplacer("GATE", r.url, "ISSUER", r.issuer.URL).Replace(text))
}

func (r teamRig) id(subject string) string {
	return "oidc:" + strings.TrimPrefix(r.issuer.URL, "http://") + "/" + subject
}

func staff(subject string, groups ...string) testenv.Claims {
	return testenv.Claims{"sub": subject, "preferred_username": "ana", "groups": append(groups, "staff")}
}

// A visitor is a browser: it keeps cookies, and follows one redirect at a time.
type visitor struct {
	teamRig
	client *http.Client
}

func (r teamRig) visitor() visitor {
	jar, err := cookiejar.New(nil)
	r.must(err)
	client := *r.client
	client.Jar = jar
	return visitor{r, &client}
}

// visit returns the status and, for a redirect, where it leads; else the body.
func (v visitor) visit(method, address, token, body string) (status int, text string) {
	v.Helper()
	req, err := http.NewRequest(method, address, strings.NewReader(body))
	v.must(err)
	req.Header = bearer(token)
	resp, err := v.client.Do(req)
	v.must(err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	v.must(err)
	if to := resp.Header.Get("Location"); to != "" {
		return resp.StatusCode, to
	}
	return resp.StatusCode, string(page)
}

func (v visitor) get(address string) (int, string) { return v.visit("GET", address, "", "") }

// authorize visits the provider as somebody, and returns the way back.
func (v visitor) authorize(address string, who testenv.Claims) string {
	v.Helper()
	claims, err := json.Marshal(who)
	v.must(err)
	_, back := v.get(address + "&claims=" + url.QueryEscape(string(claims)))
	return back
}

func (v visitor) setOut(who testenv.Claims) (back string) {
	v.Helper()
	_, to := v.get(v.url + signin.Start)
	return v.authorize(to, who)
}

func (v visitor) redeem(consoleLink string) string {
	_, code, _ := strings.Cut(consoleLink, "#code=")
	_, body := v.visit("POST", v.url+"/console/api/sign-in", "", `{"code":"`+code+`"}`)
	var out struct {
		Token string `json:"token"`
	}
	v.must(json.Unmarshal([]byte(body), &out))
	return out.Token
}

// signIn returns the token of the console.
func (v visitor) signIn(who testenv.Claims) string {
	v.Helper()
	_, link := v.get(v.setOut(who))
	return v.redeem(link)
}

// machine returns the token of a machine's sign-in.
func (r teamRig) machine(who testenv.Claims) string {
	r.Helper()
	v, token := r.visitor(), grant.NewToken("prs")
	link, _ := signin.MachineLink(r.url, token, "laptop")
	_, to := v.visit("POST", link, "", "")
	if status, page := v.get(v.authorize(to, who)); status != http.StatusOK {
		r.Fatal(page)
	}
	return token
}

func TestAFlowEndsOnlyWhereItBegan(t *testing.T) {
	r := newTeam(t)
	ana, other := r.visitor(), r.visitor()
	refused := func(what string, v visitor, address, says string) {
		t.Helper()
		if status, page := v.get(address); status < 400 || !strings.Contains(page, says) {
			t.Errorf("%s: %d %s", what, status, page)
		}
	}
	back := ana.setOut(staff("1"))
	refused("in another browser", other, back, "not started in this browser")
	_, stolen, _ := strings.Cut(strings.Split(back, "&")[0], "?")
	refused("a code in another flow", other, r.url+signin.Callback+"?"+stolen+"&"+strings.Split(other.setOut(staff("2")), "&")[1], "gave no token")
	refused("another nonce", ana, ana.setOut(testenv.Claims{"sub": "1", "groups": []string{"staff"}, "nonce": "old"}), "made for another sign-in")
	refused("another audience", ana, ana.setOut(testenv.Claims{"sub": "1", "groups": []string{"staff"}, "aud": "site-client"}), "expected audience")
	refused("an outsider", ana, ana.setOut(testenv.Claims{"sub": "9", "preferred_username": "<b>"}), "&lt;b&gt;")

	back = ana.setOut(staff("1"))
	_, link := ana.get(back)
	refused("twice", ana, back, "not started in this browser")
	if other.redeem(link) != "" {
		t.Error("the console's link signed another browser in")
	}
	address, _ := url.Parse(r.url)
	cookies := ana.client.Jar.Cookies(address)
	r.want("200", ana.redeem(link), "GET /console/api/pulse")
	if ana.client.Jar.SetCookies(address, cookies); ana.redeem(link) != "" {
		t.Error("the console's link worked twice")
	}

	back = ana.setOut(staff("1"))
	r.applyTeam("client_id: gate", "client_id: another")
	refused("at another provider", ana, back, "not started in this browser")
	r.applyTeam()

	back = ana.setOut(staff("1"))
	r.ahead.Store(int64(11 * time.Minute))
	refused("too late", ana, back, "took more than")

	machineLink, _ := signin.MachineLink(r.url, "prs_x", "laptop")
	if got := r.sendWith(http.Header{"Sec-Fetch-Site": {"cross-site"}}, "POST "+strings.TrimPrefix(machineLink, r.url)); got.StatusCode != http.StatusForbidden {
		t.Errorf("another site pressed the button for a machine: %s", got)
	}
}

func TestAMachineGetsShortGrantsAndNothingElse(t *testing.T) {
	r := newTeam(t)
	r.host("site", "bot")
	machine, second, browser := r.machine(staff("1", "ops")), r.machine(staff("1")), r.visitor().signIn(staff("1"))
	g := r.issue(machine, "/v1/sign-in/grants", `{"agent":"other-bot"}`)
	r.want("200", g.Token, "GET /api/shop/orders")
	if line := r.lastLine(action.HTTP); line.User != r.id("1") {
		t.Errorf("logged as %s", line.User)
	}
	for _, spec := range []string{`"agent":"bot"`, `"agent":"reader","user":"ana"`, `"agent":"reader","attributes":{"team":"finance"}`, `"agent":"reader","session":"s"`, `"agent":"reader","ttl_seconds":3600`} {
		r.want("403 out_of_scope", machine, "POST /v1/sign-in/grants {"+spec+"}")
	}
	a := r.pending(g.Token, refund)
	r.want("401", machine, approveInConsole(a))
	r.want("401 invalid_token", machine, answerTo(a, r.id("1"), "approve"))
	r.want("401 invalid_token", machine, "GET /api/shop/orders")
	r.want("401 invalid_token", browser, "POST /v1/sign-in/grants {}")

	renew := `POST /v1/sign-in/renewals {"token":"` + g.Token + `"}`
	r.ahead.Store(int64(20 * time.Minute))
	r.want("401 grant_expired", g.Token, "GET /api/shop/orders")
	r.want("404 not_found", second, renew)
	r.want("204", machine, renew)
	r.want("200", g.Token, "GET /api/shop/orders")
	r.want("204", machine, `POST /v1/sign-in/revocations {"credential_id":"`+g.Credential+`"}`)
	r.want("401 grant_revoked", machine, renew)

	g, kept := r.issue(machine, "/v1/sign-in/grants", `{"agent":"reader"}`), r.issue(second, "/v1/sign-in/grants", `{"agent":"reader"}`)
	r.want("204", machine, "DELETE /v1/sign-in")
	r.want("401 invalid_token", machine, "GET /v1/sign-in")
	r.want("401 grant_revoked", g.Token, "GET /api/shop/orders")
	r.want("200", kept.Token, "GET /api/shop/orders")

	r.applyTeam(`"staff" in`, `"others" in`)
	r.want("403 not_permitted", second, "GET /v1/sign-in")
	r.want("401", browser, "GET /console/api/pulse")
	r.applyTeam("issuer: ISSUER", "issuer: ISSUER/other")
	r.want("401 invalid_token", second, "GET /v1/sign-in")
	r.applyTeam()
	r.ahead.Store(int64(13 * time.Hour))
	r.want("401", browser, "GET /console/api/pulse")
	r.want("200", second, "GET /v1/sign-in")
	r.ahead.Store(int64(8 * 24 * time.Hour))
	r.want("401 invalid_token", second, "GET /v1/sign-in")
}

func approveInConsole(a *action.Approval) string {
	return fmt.Sprintf(`POST /console/api/approvals/%s {"digest":%q,"approve":true}`, a.ID, a.Digest)
}

func TestASecondPersonApproves(t *testing.T) {
	r := newTeam(t)
	key := r.host("site", "bot")
	r.applyTeam(`'"boss"'`, `'"`+r.id("boss")+`"'`)
	in := func(subject string, groups ...string) string { return r.visitor().signIn(staff(subject, groups...)) }
	own, peer, member, auditor, boss := in("1", "ops"), in("2", "ops"), in("3", "admin"), in("4", "ops", "audit"), in("boss")
	g := r.issue(r.machine(staff("1", "ops")), "/v1/sign-in/grants", `{"agent":"other-bot"}`)
	ofHost := r.mint(key, `{"user":"ana","agent":"bot"}`)

	for _, c := range []struct {
		token, request, approver string
		others                   map[string]string
	}{
		{g.Token, refund, own, map[string]string{peer: "403", member: "404", auditor: "403"}},
		{g.Token, "POST /api/mail/pay", peer, map[string]string{own: "403", member: "404", auditor: "403"}},
		{g.Token, "POST /api/shop/big", boss, map[string]string{own: "403", peer: "403", member: "404"}},
		{ofHost.Token, "POST /api/shop/big", boss, map[string]string{own: "403"}},
	} {
		a := r.pending(c.token, c.request)
		for token, want := range c.others {
			r.want(want, token, approveInConsole(a))
		}
		_, shown := r.visitor().visit("GET", r.url+"/console/api/approvals/"+a.ID, c.approver, "")
		if named := strings.Contains(shown, `"user_name":"ana"`); named != (c.token == g.Token) {
			t.Errorf("want a name for the provider's users alone: %s", shown)
		}
		r.want("200", c.approver, approveInConsole(a))
	}
	r.want("403 not_permitted", key, answerTo(r.pending(ofHost.Token, "POST /api/mail/pay"), "role:admin", "approve"))
	for _, user := range []string{r.id("1"), "role:admin"} {
		r.want("403 out_of_scope", key, `POST /v1/grants {"agent":"bot","user":"`+user+`"}`)
	}
}

func TestConsentIsBoundToItsUser(t *testing.T) {
	r := newTeam(t)
	_, err := r.owner.Connect(t.Context(), admin.Connection{Name: "drive"}, &admin.Credentials{Secret: "client-secret"})
	r.must(err)
	ana, other := r.visitor(), r.visitor()
	token, othersToken := ana.signIn(staff("1")), other.signIn(staff("2"))
	account := testenv.Claims{"sub": "ana-at-drive"}
	consent := func() string {
		_, body := ana.visit("POST", r.url+"/console/api/services/drive/consent", token, "")
		var out map[string]string
		r.must(json.Unmarshal([]byte(body), &out))
		return ana.authorize(out["url"], account)
	}
	grantOf := func(subject string) string {
		return r.issue(r.machine(staff(subject)), "/v1/sign-in/grants", `{"agent":"other-bot"}`).Token
	}
	own, others := grantOf("1"), grantOf("2")
	other.get(consent())
	ana.get(strings.Replace(consent(), "/services/drive", "/services/mail", 1))
	ana.get(strings.Replace(consent(), "/services/drive", "/callback", 1))
	r.want("503 not_connected", own, "GET /api/drive/files")

	ana.get(consent())
	r.want("503 not_connected", others, "GET /api/drive/files")
	r.want("200", own, "GET /api/drive/files")
	if got := r.last.Load().Header.Get("Authorization"); got != "Bearer access-of-ana-at-drive" {
		t.Errorf("the service got %q", got)
	}
	r.want("200", othersToken, `PUT /console/api/services/drive/account {"Secret":"a-token-of-her-own"}`)
	r.want("200", others, "GET /api/drive/files")
	r.want("403", token, "POST /console/api/services/mail/consent")

	// Once her token has expired, the client's own rights do not take its place.
	machine := r.machine(staff("1"))
	r.ahead.Store(int64(2 * time.Hour))
	own = r.issue(machine, "/v1/sign-in/grants", `{"agent":"other-bot"}`).Token
	r.want("503 not_connected", own, "GET /api/drive/files")
	account["refresh_token"] = "hers"
	ana.get(consent())
	r.want("200", own, "GET /api/drive/files")
	if got := r.last.Load().Header.Get("Authorization"); got != "Bearer refresh_token/hers/client-secret" {
		t.Errorf("after a refresh, the service got %q", got)
	}

	back := consent()
	_, err = r.owner.Revoke(store.Selector{User: r.id("1")})
	r.must(err)
	if status, _ := ana.get(back); status != http.StatusUnauthorized {
		t.Errorf("consent after the sign-in ended: %d", status)
	}
}
