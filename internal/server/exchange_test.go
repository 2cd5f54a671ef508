package server

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

type exchanged struct {
	Error   string `json:"error"`
	Token   string `json:"access_token"`
	Scope   string `json:"scope"`
	Expires int    `json:"expires_in"`
}

func exchangeForm(token, more string) string {
	return "POST /v1/token " + url.Values{"grant_type": {tokenExchange}, "subject_token": {token}, "subject_token_type": {tokenType + "id_token"}}.Encode() + more
}

func (r teamRig) exchange(key, request string) (out exchanged) {
	r.Helper()
	header := bearer(key)
	header.Set("Content-Type", "application/x-www-form-urlencoded")
	a := r.sendWith(header, request)
	r.must(json.Unmarshal(a.body, &out))
	r.validate(r.openAPI(), object{"$ref": "#/components/schemas/" + map[bool]string{true: "Exchanged", false: "OAuthError"}[a.StatusCode == http.StatusOK]}, a.body)
	return out
}

func (r *rig) openAPI() (doc object) {
	text, err := os.ReadFile("../../docs/openapi.yaml")
	r.must(err)
	r.must(yaml.Unmarshal(text, &doc))
	return doc
}

func (r teamRig) tokenFor(audience string, changes testenv.Claims) string {
	claims := testenv.Claims{"sub": "1", "groups": []string{"staff"}, "aud": audience}
	maps.Copy(claims, changes)
	return r.issuer.Token(claims)
}

const callOrders = `POST /mcp {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop__orders"}}`

func (r teamRig) overMCP(token string) response {
	header := bearer(token)
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	return r.sendWith(header, callOrders)
}

func TestBadTokensOpenNoDoor(t *testing.T) {
	r := newTeam(t)
	key, stranger := r.host("site", "bot"), testenv.NewIssuer(t)
	for audience, admitted := range map[string]func(token string) bool{
		"site-client":  func(token string) bool { return r.exchange(key, exchangeForm(token, "")).Error != "invalid_request" },
		r.url + "/mcp": func(token string) bool { return r.overMCP(token).StatusCode != http.StatusUnauthorized },
	} {
		with := func(name string, value any) string { return r.tokenFor(audience, testenv.Claims{name: value}) }
		good := testenv.Claims{"iss": r.issuer.URL, "sub": "1", "groups": []string{"staff"}, "aud": audience}
		if !admitted(r.issuer.Token(good)) {
			t.Fatalf("a good token for %s is refused", audience)
		}
		parts := strings.Split(r.issuer.Token(good), ".")
		for name, token := range map[string]string{
			"another issuer":    with("iss", stranger.URL),
			"another's key":     stranger.Token(good),
			"the gate's client": with("aud", "gate"),
			"no audience":       with("aud", nil),
			"expired":           with("exp", time.Now().Add(-time.Second).Unix()),
			"no expiry":         with("exp", nil),
			"too old":           with("iat", time.Now().Add(-61*time.Minute).Unix()),
			"no age":            with("iat", nil),
			"from the future":   with("iat", time.Now().Add(time.Hour).Unix()),
			"not yet":           with("nbf", time.Now().Add(time.Hour).Unix()),
			"no subject":        with("sub", nil),
			"too large":         with("pad", strings.Repeat("x", 64<<10)),
			"HMAC":              r.issuer.Sign(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(testenv.SharedSecret)}, good),
			"none":              base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
			"other claims":      parts[0] + "." + strings.Split(with("sub", "2"), ".")[1] + "." + parts[2],
		} {
			if admitted(token) {
				t.Errorf("%s, for %s: admitted", name, audience)
			}
		}
	}
	if line := r.log(audit.KindSignIn)[0]; line.Code != action.InvalidToken {
		t.Errorf("logged as %+v", line)
	}

	forged, start := stranger.Token(testenv.Claims{}), time.Now()
	before := r.issuer.KeyFetches.Load()
	for range 60 {
		r.overMCP(forged)
	}
	if n := r.issuer.KeyFetches.Load() - before; n > 11+int64(time.Since(start).Seconds()) {
		t.Errorf("forged tokens made the gate fetch the keys %d times", n)
	}
}

func TestTokenExchange(t *testing.T) {
	r := newTeam(t)
	key, otherKey := r.host("site", "bot"), r.host("other", "other-bot")
	token := r.tokenFor("site-client", testenv.Claims{"department": "finance", "iat": time.Now().Add(-time.Minute).Unix()})
	g := r.exchange("", exchangeForm(token, "&scope=orders:read&audience=shop&client_id=site&client_secret="+key))
	if g.Scope != "orders:read" || g.Expires < 1 || g.Expires > 900 {
		t.Fatalf("got %+v", g)
	}
	r.want("200", g.Token, "GET /api/shop/payroll")
	r.want("403 out_of_scope", g.Token, "POST /api/shop/ping")

	// The owner's "ana" is in finance, and has a mailbox. No claim makes anybody her.
	r.connect("mail", "ana", "mail-key-of-ana")
	ana := r.exchange(key, exchangeForm(r.tokenFor("site-client", testenv.Claims{"sub": "ana", "preferred_username": "ana", "team": "finance"}), ""))
	r.want("403 not_permitted", ana.Token, "GET /api/shop/payroll")
	r.want("503 not_connected", ana.Token, "GET /api/mail/inbox")

	for _, c := range [][3]string{
		{"invalid_client", g.Token, exchangeForm(token, "")},
		{"invalid_request", otherKey, exchangeForm(token, "")},
		{"invalid_request", key, exchangeForm(r.tokenFor("site-client", testenv.Claims{"groups": nil}), "")},
		{"invalid_request", key, exchangeForm(token, "&agent=auditor")},
		{"invalid_request", key, exchangeForm(token, "&scope=pings&scope=mail")},
		{"invalid_request", key, exchangeForm(token, "&actor_token=x")},
		{"invalid_request", key, "POST /v1/token"},
		{"invalid_scope", key, exchangeForm(token, "&scope=wipe")},
		{"invalid_target", key, exchangeForm(token, "&audience=nowhere")},
		{"invalid_target", key, exchangeForm(token, "&resource=https://shop.example")},
		{"unsupported_grant_type", key, "POST /v1/token grant_type=password"},
	} {
		if got := r.exchange(c[1], c[2]); got.Error != c[0] {
			t.Errorf("%s: got %+v, want %s", c[2][max(0, len(c[2])-60):], got, c[0])
		}
	}

	_, err := r.owner.Revoke(store.Selector{User: r.id("1")})
	r.must(err)
	r.want("401 grant_revoked", g.Token, "GET /api/shop/payroll")
	if got := r.exchange(key, exchangeForm(token, "")); got.Error != "invalid_request" {
		t.Errorf("a token from before the revocation: %+v", got)
	}
}

func TestAnMCPClientSignsInWithTheProvider(t *testing.T) {
	r := newTeam(t)
	_, metadata, _ := strings.Cut(r.overMCP("").Header.Get("WWW-Authenticate"), `resource_metadata="`+r.url)
	var resource struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
	}
	r.must(json.Unmarshal(r.want("200", "", "GET "+strings.Split(metadata, `"`)[0]).body, &resource))
	if len(resource.Servers) != 1 || resource.Servers[0] != r.issuer.URL {
		t.Fatalf("got %+v", resource)
	}
	fresh := func() string {
		return r.tokenFor(resource.Resource, testenv.Claims{"iat": r.owner.Gate.Store.Now().Add(2 * time.Second).Unix()})
	}
	reaches := func(want bool, when string) {
		t.Helper()
		before := r.received.Load()
		if a := r.overMCP(fresh()); r.received.Load() > before != want {
			t.Fatalf("%s: %s %s", when, a, a.body)
		}
	}
	reaches(true, "at first")
	first := r.lastLine(action.HTTP, action.MCP)
	if got := r.last.Load().Header.Get("Authorization"); got != "Bearer "+shopKey || first.User != r.id("1") || first.Agent != "other-bot" {
		t.Errorf("the service got %q, for %+v", got, first)
	}
	r.want("401 invalid_token", fresh(), "GET /api/shop/orders")
	r.ahead.Store(int64(20 * time.Minute))
	reaches(true, "after the grant's first life")
	if got := r.lastLine(action.HTTP, action.MCP); got.Credential != first.Credential {
		t.Errorf("the grant changed to %s", got.Credential)
	}

	r.must(r.owner.Freeze(grant.Freeze{}))
	reaches(false, "frozen")
	_, _, err := r.owner.Unfreeze(grant.Freeze{}, true)
	r.must(err)
	old := r.tokenFor(resource.Resource, nil)
	for _, sel := range []store.Selector{{ID: first.Credential}, {User: r.id("1")}} {
		_, err = r.owner.Revoke(sel)
		r.must(err)
		reaches(false, "revoked, with a new token")
		r.visitor().signIn(staff("1"))
		reaches(true, "signed in again")
	}
	if a := r.overMCP(old); a.StatusCode != http.StatusUnauthorized || !strings.Contains(a.Header.Get("WWW-Authenticate"), "resource_metadata") {
		t.Errorf("a token from before the revocation: %s %v", a, a.Header)
	}
}

func TestSignInRoutesAreAsDescribed(t *testing.T) {
	r := newTeam(t)
	doc, machine := r.openAPI(), r.machine(staff("1"))
	for _, pattern := range r.server.patterns {
		if method, path, _ := strings.Cut(pattern, " "); at(doc, doc, "paths", path, strings.ToLower(method)) == nil {
			t.Errorf("%s is not described", pattern)
		}
	}
	g := r.issue(machine, "/v1/sign-in/grants", `{"agent":"reader"}`)
	for _, request := range []string{
		"GET " + mcpMetadata, "GET /v1/sign-in", `POST /v1/sign-in/grants {"agent":"reader"}`, `POST /v1/sign-in/renewals {"token":"` + g.Token + `"}`,
		`POST /v1/sign-in/revocations {"credential_id":"` + g.Credential + `"}`, "DELETE /v1/sign-in",
	} {
		words := strings.Fields(request)
		if got := r.conform(doc, at(doc, doc, "paths", words[1], strings.ToLower(words[0])), machine, request); got.StatusCode >= 300 {
			t.Errorf("%s: %s", request, got.body)
		}
	}
}
