package server

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
)

func TestWiderIsRefusedAndLogged(t *testing.T) {
	r := newRig(t)
	parent := r.mint(r.host("site", "bot"), `{"user":"ana","agent":"bot","services":["shop"],"scopes":["orders:read","pings"],"resources":["order/1*"],"uses":5}`)
	for _, spec := range []string{
		`{"services":["mail"]}`, `{"scopes":["orders:*"]}`, `{"scopes":["orders:read","refunds"]}`, `{"resources":["order/*"]}`,
		`{"ttl_seconds":3600}`, `{"uses":6}`, `{"user":"bob"}`, `{"session":"another"}`, `{"attributes":{"team":"finance"}}`,
		`{"agent":"reader","scopes":["pings"]}`,
	} {
		a := r.want("403 out_of_scope", parent.Token, "POST /v1/agent/grants "+spec)
		if l := r.lastLine(audit.KindGrant); l.Decision != action.Deny || l.Credential != parent.Credential || l.Reason != a.problem.Detail {
			t.Errorf("%s was logged as %+v", spec, l)
		}
	}
	r.want("403 invalid_request", parent.Token, `POST /v1/agent/grants {"agent":"approved by the owner"}`)

	child := r.delegate(parent.Token, `{"agent":"reader"}`)
	r.want("200", child.Token, "GET /api/shop/orders/1")
	l := r.lastLine(action.HTTP)
	if *l.DelegatedBy != parent.Credential || l.Depth != 1 || !slices.Equal(l.DelegationScope, []string{"orders:read"}) {
		t.Errorf("%+v", l)
	}
}

func TestDepthUsesAndRevocationFollowTheChain(t *testing.T) {
	r := newRig(t)
	chain := []gate.Issued{r.mint(r.host("site", "bot"), `{"user":"ana","agent":"bot","uses":3}`)}
	for i := range 4 {
		chain = append(chain, r.delegate(chain[i].Token, `{"agent":"unlisted"}`))
	}
	r.want("403 out_of_scope", chain[4].Token, "POST /v1/agent/grants {}")
	sibling := r.delegate(chain[0].Token, `{}`)
	r.want("200", chain[4].Token, "GET /api/shop/orders")
	r.want("403 out_of_scope", sibling.Token, `POST /v1/agent/grants {"uses":3}`)

	revoke := func(g gate.Issued) string {
		return `POST /v1/agent/revocations {"credential_id":"` + g.Credential + `"}`
	}
	for _, notItsOwn := range []gate.Issued{chain[0], sibling, {Credential: "cred_none"}, {}} {
		r.want("403 out_of_scope", chain[1].Token, revoke(notItsOwn))
	}
	r.want("200", chain[1].Token, revoke(chain[3]))
	r.want("401 grant_revoked", chain[4].Token, "GET /api/shop/orders")
	r.want("401 grant_revoked", chain[3].Token, "POST /v1/agent/grants {}")
	r.want("200", chain[2].Token, "GET /api/shop/orders")
	r.want("200", sibling.Token, "GET /api/shop/orders")
	r.want("403 grant_used_up", chain[0].Token, "GET /api/shop/orders")
}

func TestSubAgentsNameGainsNothing(t *testing.T) {
	r := newRig(t)
	child := r.delegate(r.grant("ana", "orders:read").Token, `{"agent":"auditor"}`).Token
	r.want("403 not_permitted", child, "GET /api/shop/ledger")
	r.want("200", child, "GET /api/shop/mine")
	if got := r.last.Load().URL.RawQuery; got != "agent=bot" {
		t.Errorf("the shop was asked for %s", got)
	}
}

// TestChildNeverExceedsAnAncestor grows random chains through the server, with
// requests that the user says yes to, and has every grant try every call.
func TestChildNeverExceedsAnAncestor(t *testing.T) {
	r := newRig(t)
	r.connect("mail", "ana", "mail-key-of-ana-0123")
	random := rand.New(rand.NewPCG(3, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	some := func(from ...string) []string {
		if random.IntN(2) == 0 {
			return nil
		}
		return []string{pick(from...), pick(from...), pick(from...)}[random.IntN(3):]
	}
	scopes := []string{"orders:read", "orders:*", "pings", "refunds", "mail", "wipe"}
	calls := []string{
		"GET /api/shop/orders", "GET /api/shop/orders/1", "GET /api/shop/orders/12", "GET /api/shop/orders/2",
		"GET /api/shop/ledger", "POST /api/shop/ping", refund, "POST /api/shop/wipe", "GET /api/mail/inbox",
	}
	reach := map[string]int{"200": 2, "403 approval_required": 1}
	var made, refused, widened, allowed int
	for range 30 {
		root, err := r.owner.Grant(grant.Spec{User: grant.User{ID: "ana"}, Agent: pick("bot", "bot", "auditor"), Scopes: some(scopes[:5]...)}, "")
		r.must(err)
		chain := []string{root.Token}
		for range 8 {
			last := chain[len(chain)-1]
			spec, err := json.Marshal(map[string]any{
				"agent": pick("", "bot", "reader", "auditor", "unlisted"), "scopes": some(scopes...),
				"services": some("shop", "shop", "mail", "*"), "resources": some("order/1", "order/1*", "order/*", "/*", "*"),
			}, json.FormatNilSliceAsNull(true))
			r.must(err)
			var child gate.Issued
			if a := r.send(last, "POST /v1/agent/grants "+string(spec)); a.String() == "200" {
				r.must(json.Unmarshal(a.body, &child))
				chain, made = append(chain, child.Token), made+1
			} else {
				refused++
			}
			if id := r.send(pick(chain...), `POST /v1/agent/requests {"why":"x","scopes":["`+pick(scopes...)+`"]}`).problem.ApprovalID; id != "" {
				a, err := r.owner.Approval(id)
				r.must(err)
				_, err = r.owner.Answer(id, a.Digest, true)
				r.must(err)
				widened++
			}
		}
		for _, call := range calls {
			most := 2
			for depth, token := range chain {
				got := reach[r.send(token, call).String()]
				if got > most {
					t.Fatalf("in the session %s, the grant at depth %d got further with %s than its parent", root.Session, depth, call)
				}
				if most = got; got == 2 && depth > 0 {
					allowed++
				}
			}
		}
	}
	if min(made, refused, widened, allowed) < 10 {
		t.Errorf("too little was tried: %d made, %d refused, %d widened, %d allowed", made, refused, widened, allowed)
	}
}

func TestRequest(t *testing.T) {
	r := newRig(t)
	key := r.host("site", "bot")
	request := func(scope string) string {
		return fmt.Sprintf(`POST /v1/agent/requests {"scopes":[%q],"why":"to check"}`, scope)
	}
	parent := r.mint(key, `{"user":"ana","agent":"bot","scopes":["orders:read"]}`).Token
	child := r.delegate(parent, `{"agent":"unlisted"}`).Token
	r.want("403 out_of_scope", parent, request("wipe")) // beyond the agent's ceiling
	r.want("403 out_of_scope", child, request("pings")) // beyond its parent

	no := r.pending(parent, request("refunds"))
	r.want("200", key, answerTo(no, "ana", "reject"))
	r.want("403 approval_rejected", parent, request("refunds"))

	yes := r.pending(parent, request("pings"))
	if shown := fmt.Sprint(yes.Facts[0].Quoted(), yes.AgentWords[0].Quoted()); shown != `["pings"]"to check"` || r.pending(parent, request("pings")).ID != yes.ID {
		t.Errorf("shown: %s", shown)
	}
	r.want("403 out_of_scope", parent, "POST /api/shop/ping")
	r.want("403 not_permitted", key, answerTo(yes, "bob", "approve"))
	r.want("200", key, answerTo(yes, "ana", "approve"))
	if l := r.lastLine(audit.KindGrant); l.Event != "widened" || l.By != "ana" || l.ApprovalID != yes.ID {
		t.Errorf("%+v", l)
	}
	r.want("200", parent, "POST /api/shop/ping")
	r.want("204", parent, request("pings"))
	r.want("403 out_of_scope", parent, refund)
	r.want("403 out_of_scope", child, "POST /api/shop/ping") // it has to ask for itself

	r.apply(shopPolicy + "roles:\n  all: {when: 'true', scopes: ['orders:read', pings]}\n")
	if a := r.want("403 out_of_scope", parent, request("mail")); !strings.Contains(a.problem.Detail, "role") {
		t.Error(a.problem.Detail)
	}
}
