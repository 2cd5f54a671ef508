package server

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
)

func TestTokenWhereSDKsPutIt(t *testing.T) {
	r := newRig(t)
	token := r.grant("ana", "orders:read").Token
	for _, h := range []http.Header{
		bearer(token), {"Authorization": {"token " + token}}, {"X-Api-Key": {token}}, {"X-Goog-Api-Key": {token}}, {"Api-Key": {token}},
		{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte("x:"+token))}},
	} {
		a := r.sendWith(h, "GET /api/shop/orders?page=1")
		got := r.last.Load()
		if a.String() != "200" || got.RequestURI != "/orders?page=1" || got.Header.Get("Authorization") != "Bearer "+shopKey || strings.Contains(fmt.Sprint(got.Header), token) {
			t.Errorf("%v: %s; the shop got %s %v", h, a, got.RequestURI, got.Header)
		}
	}
	a := r.sendWith(nil, "GET /api/shop/orders")
	if a.String() != "401 invalid_token" || a.Header.Get("WWW-Authenticate") == "" || a.Header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("without a token: %s %v", a, a.Header)
	}
}

func TestServiceCannotPassForTheGate(t *testing.T) {
	r := newRig(t)
	if a := r.want("403", r.grant("ana", "orders:read").Token, "GET /api/shop/forged"); a.Header.Get("Procura-Action-Id") == "" {
		t.Errorf("headers: %v", a.Header)
	}
}

func TestLinksLeadBackThroughTheGate(t *testing.T) {
	r := newRig(t)
	link := r.want("200", r.grant("ana", "orders:read").Token, "GET /api/shop/orders").Header.Get("Link")
	if want := "<" + r.url + `/api/shop/orders?page=2>; rel="next"`; link != want {
		t.Errorf("got %s, want %s", link, want)
	}
}

func TestGateSeesPathsAsSent(t *testing.T) {
	r := newRig(t)
	token := r.grant("ana", "orders:read").Token
	for _, path := range []string{"/wipe/../orders", "//orders", "/./orders", "/orders/%2e%2e", "/orders/a%2Fb", "/orders%2F1", "/../../healthz"} {
		a := r.send(token, "GET /api/shop"+path)
		if line := r.lastLine(action.HTTP); a.StatusCode != http.StatusForbidden || line.ActionID != a.problem.ActionID || line.Resource != path {
			t.Errorf("%s: %s, logged as %q", path, a, line.Resource)
		}
	}
	if n := r.received.Load(); n != 0 {
		t.Errorf("the shop got %d requests", n)
	}
}

func TestChangesNeedNoRestart(t *testing.T) {
	r := newRig(t)
	token := r.grant("ana", "orders:read").Token
	r.want("200", token, "GET /api/shop/orders")
	r.connect("shop", "", "another-key-0123456789")
	r.want("200", token, "GET /api/shop/orders")
	if got := r.last.Load().Header.Get("Authorization"); got != "Bearer another-key-0123456789" {
		t.Errorf("the shop got %s", got)
	}
	r.apply(strings.Replace(shopPolicy, "GET /orders,", "GET /list,", 1))
	r.want("200", token, "GET /api/shop/list")
	r.want("403 not_listed", token, "GET /api/shop/orders")
}

func TestAgentOnlyServer(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	s := New(r.server.gate)
	s.Handle("/door", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	s.Proxy = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	r.url, _ = r.serve(s)
	r.want("404 not_found", key, `POST /v1/grants {"user":"ana","agent":"bot"}`)
	r.want("200", r.grant("ana", "orders:read").Token, "GET /api/shop/orders")
	r.want("202", "", "POST /door")
	r.want("418", "", "CONNECT 127.0.0.1:1")
}

func TestPerUserSecrets(t *testing.T) {
	r := newRig(t)
	r.connect("mail", "ana", "mail-key-of-ana-0123")
	r.connect("mail", "bob", "mail-key-of-bob-4567")
	first, second := r.host("site", "bot"), r.host("rival", "other-bot")
	for token, want := range map[string]string{
		r.grant("bob", "mail").Token:                        "mail-key-of-bob-4567",
		r.mint(first, `{"user":"ana","agent":"bot"}`).Token: "mail-key-of-ana-0123",
	} {
		r.want("200", token, "GET /api/mail/inbox")
		if got := r.last.Load().Header.Get("Authorization"); got != "Bearer "+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r.want("503 not_connected", r.mint(second, `{"user":"ana","agent":"other-bot"}`).Token, "GET /api/mail/inbox")

	// A shared secret from before the service was per-user serves nobody.
	r.apply(strings.Replace(shopPolicy, "per_user: true", "per_user: false", 1))
	r.connect("mail", "", "mail-key-shared-8901")
	eve := r.grant("eve", "mail").Token
	r.want("200", eve, "GET /api/mail/inbox")
	r.apply(shopPolicy)
	if a := r.want("503 not_connected", eve, "GET /api/mail/inbox"); !strings.Contains(a.problem.Detail, "procura connect mail --user eve") {
		t.Error(a.problem.Detail)
	}
}

func TestFourIdentities(t *testing.T) {
	r := newRig(t)
	r.want("200", r.mint(r.host("site", "bot"), `{"user":"ana","agent":"bot","instance":"pod-7"}`).Token, "GET /api/shop/orders")
	l := r.lastLine(action.HTTP)
	if got := fmt.Sprint(l.User, " ", l.Issuer, " ", l.Agent, " ", l.Instance, " ", l.Host, " ", l.Audience); got != "ana host:site bot pod-7 site shop" {
		t.Error(got)
	}
}

func TestNotes(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	g := r.mint(key, `{"user":"ana","agent":"bot","session":"s1"}`)
	leaked := "ghp_" + strings.Repeat("aB3dE6", 6)
	r.want("204", g.Token, `POST /v1/agent/notes {"text":"found `+leaked+`"}`)
	if l := r.lastLine(audit.KindNote); l.By != g.Credential || !strings.Contains(string(l.Data), "found") || strings.Contains(string(l.Data), leaked) {
		t.Errorf("%+v", l)
	}
	r.want("403 invalid_request", g.Token, `POST /v1/agent/notes {"text":"`+strings.Repeat("x", 40<<10)+`"}`)
	r.want("403 invalid_request", g.Token, `POST /v1/agent/notes {"type":"two words","text":"x"}`)

	r.want("204", key, `POST /v1/notes {"session":"s1","type":"versions","data":{"model":"m-1"}}`)
	if l := r.lastLine(audit.KindNote); l.By != "host:site" || l.User != "ana" || l.Event != "versions" || !strings.Contains(string(l.Data), "m-1") {
		t.Errorf("%+v", l)
	}
	r.mint(key, `{"user":"bob","agent":"bot","session":"s1"}`)
	r.want("403 invalid_request", key, `POST /v1/notes {"session":"s1","text":"whose?"}`)
	r.want("204", key, `POST /v1/notes {"session":"s1","user":"ana","text":"hers"}`)
}
