package server

import (
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
)

const refund = `POST /api/shop/orders/1/refund {"amount":5}`

func TestMinting(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	for spec, want := range map[string]string{
		`{"user":"ana","agent":"other-bot"}`:                          "403 out_of_scope",
		`{"user":"ana","agent":"bot","scopes":["wipe"]}`:              "403 out_of_scope",
		`{"user":"ana","agent":"bot","scopes":["*"]}`:                 "403 out_of_scope",
		`{"user":"ana","agent":"bot","ttl_seconds":1e30}`:             "403 out_of_scope",
		`{"user":"host:rival/ana","agent":"bot"}`:                     "403 out_of_scope",
		`{"user":"ana","agent":"bot","scopes":[]}`:                    "400 invalid_request",
		`{"user":"ana","agent":"bot","scope":["pings"]}`:              "400 invalid_request",
		`{"user":"ana","agent":"bot","uses":0}`:                       "400 invalid_request",
		`{"user":"ana","agent":"bot","ttl_seconds":-1}`:               "400 invalid_request",
		`{"user":"ana","agent":"bot","attributes":[1]}`:               "400 invalid_request",
		`{"user":"ana","user":"bob","agent":"bot"}`:                   "400 invalid_request",
		`{"user":"a\u0000","agent":"bot"}`:                            "400 invalid_request",
		`{"agent":"bot"}`:                                             "400 invalid_request",
		`{"user":"ana","agent":"bot"}` + strings.Repeat(" ", maxJSON): "400 invalid_request",
		"\ufeff{\"user\":\"ana\",\r\n\"agent\":\"bot\"}":              "200",
	} {
		r.want(want, key, "POST /v1/grants "+spec)
	}
	r.want("403 out_of_scope", key, `POST /v1/grants {"user":"ana","agent":"auditor"}`)
	if l := r.lastLine(audit.KindGrant); l.Decision != action.Deny || l.By != "host:site" {
		t.Errorf("the refusal was logged as %+v", l)
	}
	g := r.mint(key, `{"user":"bob","agent":"bot","attributes":{"team":"finance"},"scopes":["orders:read"],"uses":1}`)
	r.want("403 out_of_scope", g.Token, "POST /api/shop/ping")
	r.want("200", g.Token, "GET /api/shop/payroll")
	r.want("403 grant_used_up", g.Token, "GET /api/shop/payroll")
}

func TestTokensAndKeysOpenOnlyTheirOwnRoutes(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	token := r.mint(key, `{"user":"ana","agent":"bot"}`).Token
	for _, pattern := range r.server.patterns {
		request := strings.ReplaceAll(pattern, "{id}", "x") + " {}"
		if strings.Contains(pattern, " /v1/") && !strings.Contains(pattern, " /v1/agent/") {
			r.want("401 invalid_token", token, request)
		}
	}
	r.want("401 invalid_token", key, "POST /v1/agent/grants {}")
	r.want("401 invalid_token", key, "GET /api/shop/orders")
	if len(r.log(audit.KindSignIn)) < 8 {
		t.Error("the failed sign-ins are not in the log")
	}
}

func TestOnlyTheApproverAndTheDigestShown(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	token := r.mint(key, `{"user":"ana","agent":"bot"}`).Token
	a := r.pending(token, refund)
	r.want("403 not_permitted", key, answerTo(a, "bob", "approve"))
	r.want("409 conflict", key, answerTo(&action.Approval{ID: a.ID, Digest: "other"}, "ana", "approve"))
	r.want("400 invalid_request", key, answerTo(a, "ana", "yes"))
	r.want("403 approval_required", token, refund)
	r.want("200", key, answerTo(a, "ana", "approve"))
	r.want("200", token, refund)

	big := r.pending(token, "POST /api/shop/big")
	r.want("403 not_permitted", key, answerTo(big, "ana", "approve"))
	r.want("200", key, answerTo(big, "boss", "reject"))
	r.want("403 approval_rejected", token, "POST /api/shop/big")
	if n := r.received.Load(); n != 1 {
		t.Errorf("the shop got %d requests", n)
	}
}

func TestNothingCarriesOverInASharedSession(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	ana := r.mint(key, `{"user":"ana","agent":"bot","session":"room","ttl_seconds":86400}`).Token
	bob := r.mint(key, `{"user":"bob","agent":"bot","session":"room"}`).Token
	r.want("200", ana, "GET /api/shop/payroll")
	r.want("403 not_permitted", bob, "GET /api/shop/payroll") // on the same connection

	a := r.pending(ana, refund)
	r.want("200", key, answerTo(a, "ana", "approve"))
	r.want("404 not_found", bob, "GET /v1/agent/approvals/"+a.ID)
	r.want("403 approval_required", bob, refund)
	r.want("403 approval_required", ana, `POST /api/shop/orders/1/refund {"amount":500}`)
	r.want("403 approval_required", ana, `POST /api/shop/orders/2/refund {"amount":5}`)
	r.ahead.Store(int64(20 * time.Hour))
	r.want("403 approval_required", ana, refund)
}

func TestHostsAreKeptApart(t *testing.T) {
	r := newRig(t)
	site, rival := r.host("site", "bot"), r.host("rival", "bot") // even with the same agent
	g := r.mint(site, `{"user":"ana","agent":"bot","session":"s1"}`)
	a := r.pending(g.Token, refund)
	for _, request := range []string{
		"GET /v1/approvals/" + a.ID, answerTo(a, "ana", "approve"), "DELETE /v1/sessions/s1", "DELETE /v1/sessions/unused",
		"DELETE /v1/grants/" + g.Credential, `POST /v1/notes {"session":"s1","text":"x"}`,
	} {
		r.want("404 not_found", rival, request)
	}
	if list := r.want("200", rival, "GET /v1/sessions/s1/approvals").body; strings.Contains(string(list), a.ID) {
		t.Errorf("the rival sees %s", list)
	}
	r.want("403 out_of_scope", rival, `POST /v1/grants {"user":"ana","agent":"bot","session":"s1"}`)
	r.want("403 not_permitted", r.mint(rival, `{"user":"ana","agent":"bot"}`).Token, "GET /api/shop/payroll")
	r.want("200", g.Token, "GET /api/shop/payroll")
}

func TestHostAnswersForTheOwnersGrantsToItsAgents(t *testing.T) {
	r := newRig(t)
	site, rival := r.host("site", "bot"), r.host("rival", "other-bot")
	g := r.grant("ana", "refunds")
	// A sub-agent's name is its parent's choice, and hands it to no other host.
	child := r.delegate(g.Token, `{"agent":"other-bot"}`)
	a := r.pending(child.Token, refund)
	r.want("404 not_found", rival, answerTo(a, "ana", "approve"))
	// A later host's ana is not the owner's, whatever its agents.
	r.want("404 not_found", r.host("later", "bot"), answerTo(a, "ana", "approve"))
	r.want("200", site, answerTo(a, "ana", "approve"))
	r.want("200", child.Token, refund)

	beside, err := r.owner.Grant(grant.Spec{User: grant.User{ID: "ana"}, Agent: "reader", Session: g.Session}, "")
	r.must(err)
	r.want("204", site, "DELETE /v1/sessions/"+g.Session)
	r.want("401 grant_revoked", child.Token, refund)
	r.want("200", beside.Token, "GET /api/shop/orders")
}

func TestEndedSessionTakesNoGrants(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	spec := `{"user":"ana","agent":"bot","session":"s1"}`
	token := r.mint(key, spec).Token
	a := r.pending(token, refund)
	r.want("204", key, "DELETE /v1/sessions/s1")
	r.want("401 grant_revoked", token, "GET /api/shop/orders")
	r.want("403 grant_revoked", key, "POST /v1/grants "+spec)
	r.want("409 conflict", key, answerTo(a, "ana", "approve"))
	r.want("204", key, `POST /v1/notes {"session":"s1","type":"task_end","text":"signed out"}`)
}

func TestRemovingAHostEndsItsGrants(t *testing.T) {
	r := newRig(t)
	key, spec := r.host("site", "bot"), `{"user":"ana","agent":"bot"}`
	child := r.delegate(r.mint(key, spec).Token, `{}`).Token
	spared := r.mint(r.host("rival", "bot"), spec).Token
	ended, err := r.owner.RemoveHost("site")
	if err != nil || len(ended) != 2 {
		t.Fatal(ended, err)
	}
	r.want("401 grant_revoked", child, "GET /api/shop/orders")
	r.want("401 invalid_token", key, "POST /v1/grants "+spec)
	r.want("200", spared, "GET /api/shop/orders")
}
