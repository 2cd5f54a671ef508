package policy_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

var now = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

const anasOrder = `{"id": 9007199254740993, "customer_id": "ana", "status": "delivered", "card": {"number": "4111"},
	"items": [{"id": "i1", "name": "Cable", "price": 9.5}, {"id": "i2", "name": "Laptop", "price": 899}]}`

func shopText(t testing.TB) string {
	t.Helper()
	src, err := os.ReadFile("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(src), "\r\n", "\n")
}

func parse(t testing.TB, src string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("p.yaml", []byte(src), nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// withTools returns a document whose service s has these tools, from line 6 on.
func withTools(tools ...string) string {
	return "version: 1\nservices:\n  s:\n    url: https://s.example\n    tools:\n      " + strings.Join(tools, "\n      ") + "\n"
}

// chain returns grants that hold everything, for the agents from the root down.
func chain(user string, agents ...string) grant.Chain {
	c := grant.Chain{grant.Root(grant.Spec{User: grant.User{Issuer: grant.OwnerIssuer, ID: user}, Agent: agents[0]}, now)}
	for _, agent := range agents[1:] {
		child, _ := c[0].Child(grant.Spec{Agent: agent}, now)
		c = append(grant.Chain{child}, c...)
	}
	return c
}

// act reads "GET /path?query BODY" or "call TOOL ARGS".
func act(service, line string) *action.Action {
	words := append(strings.SplitN(line, " ", 3), "")
	a := &action.Action{Kind: action.HTTP, Door: "cli", Service: service}
	if words[0] == "call" {
		a.Tool, a.Args = words[1], []byte(words[2])
		return a
	}
	a.Method, a.Body = words[0], action.BodyOf([]byte(words[2]))
	a.Path, a.Query, _ = strings.Cut(words[1], "?")
	return a
}

// input matches a line and gives it the one record.
func input(t testing.TB, p *policy.Policy, c grant.Chain, service, line, record string) *policy.Input {
	t.Helper()
	call, _, problem := p.Match(act(service, line), c, now)
	if problem != nil {
		t.Fatalf("%s: %v", line, problem)
	}
	return &policy.Input{Call: call, Chain: c, Now: now, Records: map[string]jsontext.Value{"": []byte(record)}}
}

func TestShopReturn(t *testing.T) {
	p, err := policy.Load(parse(t, shopText(t)).Stored())
	if err != nil {
		t.Fatal(err)
	}
	const line = `POST /orders/1001/returns {"reason": "broken", "item": "i2"}`
	in := input(t, p, chain("ana", "shop-assistant"), "shop", line, anasOrder)
	if got, want := string(in.Call.Args), `{"item":"i2","order":"1001","reason":"broken"}`; got != want || in.Call.Resource != "order/1001" {
		t.Errorf("call = %+v, want the arguments %s", in.Call, want)
	}
	lookups, err := p.Lookups(in)
	if err != nil || len(lookups) != 1 || lookups[0].Service != "shop" || lookups[0].Request.Path != "/orders/1001" {
		t.Errorf("lookups = %+v, %v", lookups, err)
	}
	owner := []action.Fact{{Name: "owner", Value: "ana"}}
	want := action.Decision{
		Verdict: action.Ask, Reason: "the policy asks before start_return", Log: owner,
		Show: []action.Fact{{Name: "Order", Value: int64(9007199254740993)}, {Name: "Item", Value: "Laptop"}, {Name: "Refund", Value: int64(899)}},
	}
	if diff := cmp.Diff(want, p.Decide(in)); diff != "" {
		t.Error(diff)
	}
	d := p.Decide(input(t, p, chain("bob", "shop-assistant"), "shop", line, anasOrder))
	if d.Verdict != action.Deny || d.Code != action.NotPermitted || d.Rule != "own_order" || !cmp.Equal(d.Log, owner) {
		t.Errorf("for another customer: %+v", d)
	}
}
