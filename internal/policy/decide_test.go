package policy_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

func ruleInput(t *testing.T, keys string) (*policy.Policy, *policy.Input) {
	t.Helper()
	p := parse(t, withTools("t:", "  request: POST /t", "  lookup: GET /r",
		"  body: {s: string, n: int, price: number, left: optional string, to: {cost: number}}", "  "+keys)+"users: {ana: {team: finance}}\n")
	c := chain("ana", "root", "sub")
	c[0].Purpose, c[0].User.Attributes = "audit", jsontext.Value(`{"id":"bob","team":"sales","level":3,"roles":["boss"]}`)
	record := `{"id":9007199254740993,"huge":123456789012345678901234567890,"none":null,"name":"Ana","m":{"b":1,"c":2,"a":3},
		"twice":{"a":1},"list":[` + strings.Repeat("1,", 199) + `1]}`
	in := input(t, p, c, "s", `POST /t {"s":"i2","n":9007199254740993,"price":10,"to":{"cost":2}}`, record)
	in.History = action.History{Used: []string{"s.x"}, Denied: []action.Denial{{Tool: "raw", Code: action.NotPermitted}}}
	return p, in
}

func TestRules(t *testing.T) {
	for rule, want := range map[string]bool{
		`user.id == "ana" && user.issuer == "local"`:                                     true,
		`user.team == "finance" && user.level == 3 && "boss" in user.roles`:              true,
		`agent.id == "root" || agent.id == "sub" && agent.chain == ["sub", "root"]`:      true,
		`agent.depth == 0 || grant.purpose == "audit" && "*" in grant.scopes`:            true,
		`now.getHours() == 10 && now < grant.expires_at`:                                 true,
		`"s.x" in session.used && session.denied.exists(d, d.tool == "raw")`:             true,
		`record.id == args.n && record.id != 9007199254740992`:                           true,
		`args.price * 1.5 == 15.0 && args.price > 9 && args.to.cost / 4.0 > 0.4`:         true,
		`record.none == null && !has(record.other) && record.?other.orValue(1) == 1`:     true,
		`record.name.lowerAscii().matches("^a") && record.m == {"a": 3, "b": 1, "c": 2}`: true,
		`record.m.map(k, k) == ["a", "b", "c"] && "a" in record.m && 1 in record.list`:   true,
		`!has(args.left) || args.left != "raw"`:                                          true,

		`agent.id == "sub"`:        false, // not for its parent
		`agent.id == "root"`:       false,
		`grant.purpose == "audit"`: false,
		`args.left != "raw"`:       false,
		`record.other != 1`:        false,
		`user.manager != "x"`:      false,
		`record.huge != 1`:         false,
		`record.name`:              false,
		`record.list.all(a, record.list.all(b, record.list.all(c, c == 1)))`: false, // past the cost limit
	} {
		p, in := ruleInput(t, fmt.Sprintf("when: %q", rule))
		d := p.Decide(in)
		if want && d.Verdict != action.Ask || !want && (d.Code != action.NotPermitted || d.Rule != "when") {
			t.Errorf("%s: %+v", rule, d)
		}
	}
}

func TestAskShowLogApprover(t *testing.T) {
	for keys, want := range map[string]string{
		`effect: read`:               "allow",
		`ask: args.price > 10`:       "allow",
		`ask: args.price >= 10`:      "ask",
		`ask: args.left == "x"`:      "deny ask",
		`show: {X: record.other}`:    "deny show.X",
		`log: {x: record.other}`:     "deny log.x",
		`approver: record.name`:      "ask Ana",
		`approver: record.none`:      "deny approver",
		`when: {z: false, a: false}`: "deny z",
	} {
		p, in := ruleInput(t, keys)
		d := p.Decide(in)
		if got := strings.TrimSpace(string(d.Verdict) + " " + d.Rule + d.Approver); got != want {
			t.Errorf("%s: %+v, want %s", keys, d, want)
		}
	}
}

func TestFactsMarkTheAgentsWords(t *testing.T) {
	for source, want := range map[string]bool{
		`record.name`:                          false,
		`record.list.filter(i, i < args.n)[0]`: false,
		`args.n > 1 ? record.name : "nobody"`:  false,
		`args.s`:                               true,
		`record.name + args.s`:                 true,
		`record.name.replace("A", args.s)`:     true,
		`record.list.map(i, args.s)[0]`:        true,
		`record.?other.orValue(args.s)`:        true,
		`{"a": [args.s]}`:                      true,
		`grant.purpose`:                        true,
	} {
		p, in := ruleInput(t, fmt.Sprintf("show: {X: %q}", source))
		if d := p.Decide(in); len(d.Show) != 1 || d.Show[0].Agent != want {
			t.Errorf("%s: %+v", source, d)
		}
	}
}

func TestDecideStandsAlone(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(*policy.Input)
		want   action.Code
	}{
		"expired":        {func(in *policy.Input) { in.Now = now.Add(time.Hour) }, action.GrantExpired},
		"parent revoked": {func(in *policy.Input) { in.Chain[1].Revoked = true }, action.GrantRevoked},
		"parent narrow":  {func(in *policy.Input) { in.Chain[1].Resources = grant.Patterns{"/other"} }, action.OutOfScope},
		"no grant":       {func(in *policy.Input) { in.Chain = nil }, action.OutOfScope},
		"no record":      {func(in *policy.Input) { in.Records = nil }, action.NotPermitted},
		"null record":    {func(in *policy.Input) { in.Records[""] = []byte("null") }, action.NotPermitted},
		"no tool":        {func(in *policy.Input) { in.Call.Tool = "gone" }, action.NotListed},
	} {
		p, in := ruleInput(t, "ask: false")
		c.damage(in)
		if d := p.Decide(in); d.Verdict != action.Deny || d.Code != c.want {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestRecordWithARepeatedNameRefuses(t *testing.T) {
	p := parse(t, shopText(t))
	for _, record := range []string{`{"customer_id":"ana","customer_id":"bob"}`, `{"customer_id":"bob","customer_id":"ana"}`, `{"customer_id":"ana"`, `<html>`} {
		if d := p.Decide(input(t, p, chain("ana", "shop-assistant"), "shop", "GET /orders/1", record)); d.Verdict != action.Deny {
			t.Errorf("%s: %+v", record, d)
		}
	}
}

const ceilings = `
services:
  s:
    url: https://s.example
    tools:
      read: {request: GET /r, scope: "doc:read"}
      write: {request: POST /w, scope: "doc:write"}
  archive:
    url: https://a.example
    read_only: true
    tools:
      read: {request: GET /r, scope: "doc:read"}
      write: {request: POST /w, scope: "doc:write"}
users: {ana: {team: docs}, bob: {roles: [reader]}}
roles:
  editor: {when: user.team == "docs", scopes: ["doc:*"]}
  reader: {scopes: ["doc:read"]}
agents:
  wide: {scopes: ["*"]}
  narrow: {scopes: ["doc:read"], services: [s]}
  stale: {scopes: ["doc:read"], services: [s, disconnected]}
limits: {max_depth: 1}
`

func TestPermits(t *testing.T) {
	p := parse(t, ceilings)
	for _, c := range []struct {
		user, agents, service, line string
		want                        action.Code
	}{
		{"ana", "wide", "s", "POST /w", ""},
		{"ana", "wide", "archive", "GET /r", ""},
		{"ana", "wide", "archive", "POST /w", action.ReadOnly},
		{"ana", "narrow", "s", "POST /w", action.OutOfScope},
		{"ana", "narrow", "archive", "GET /r", action.OutOfScope},
		{"ana", "stranger", "s", "GET /r", action.OutOfScope},
		{"ana", "local", "s", "GET /r", action.OutOfScope},
		{"ana", "stranger wide", "s", "GET /r", action.OutOfScope},
		{"ana", "wide stranger", "s", "POST /w", ""},
		{"ana", "wide narrow", "s", "POST /w", action.OutOfScope},
		{"ana", "narrow wide", "s", "POST /w", action.OutOfScope},
		{"bob", "wide", "s", "GET /r", ""},
		{"bob", "wide", "s", "POST /w", action.OutOfScope},
		{"eve", "wide", "s", "GET /r", action.OutOfScope},
	} {
		d, ok := p.Permits(input(t, p, chain(c.user, strings.Fields(c.agents)...), c.service, c.line, ""))
		if d.Code != c.want || ok != (c.want == "") {
			t.Errorf("%+v: %+v", c, d)
		}
	}
	for agents, want := range map[string]bool{"local": true, "local stranger": true, "local narrow": false, "narrow local": false, "stranger": false} {
		in := &policy.Input{Call: policy.Call{Service: action.Shell, Scope: "shell:run"}, Chain: chain("eve", strings.Fields(agents)...)}
		if d, ok := p.Permits(in); ok != want {
			t.Errorf("the shell for %s: %+v", agents, d)
		}
	}
}

func TestEmptyAgentsOrRolesAllowNobody(t *testing.T) {
	for _, key := range []string{"agents:", "agents: {}", "roles: {}"} {
		p := parse(t, withTools("t: {request: GET /t}")+key)
		if _, ok := p.Permits(input(t, p, chain("ana", "a"), "s", "GET /t", "")); ok {
			t.Errorf("%s permits", key)
		}
	}
}

func TestMayHold(t *testing.T) {
	p := parse(t, ceilings)
	for spec, want := range map[string]string{
		"ana wide * doc:*":                "",
		"ana narrow s doc:read":           "",
		"ana stale disconnected doc:read": "",
		"eve local shell *":               "",
		"ana wdie s doc:read":             `did you mean "wide"`,
		"ana wide archiv doc:*":           `did you mean "archive"`,
		"ana wide s doc:raed":             `did you mean "doc:read"`,
		"ana narrow s doc:write":          "may not hold the scope",
		"ana narrow * doc:read":           "may not use the service",
		"bob wide s doc:write":            "no role",
		"ana wide s *":                    "no role",
	} {
		w := strings.Fields(spec)
		err := p.MayHold(grant.Root(grant.Spec{User: grant.User{ID: w[0]}, Agent: w[1], Services: w[2:3], Scopes: w[3:]}, now), now)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", spec, err)
		}
	}
	if err := p.MayHold(chain("ana", "wide", "a", "b")[0], now); !strings.Contains(fmt.Sprint(err), "max_depth") {
		t.Errorf("too deep: %v", err)
	}
}

func TestCeiling(t *testing.T) {
	p := parse(t, ceilings)
	for who, want := range map[string]string{
		"ana wide": "[*] [doc:*]", "ana narrow": "[s] [doc:read]", "bob wide": "[*] [doc:read]", "ana local": "[shell] [*]",
		"eve wide": "[] []", "ana stranger": "[] []",
	} {
		user, agent, _ := strings.Cut(who, " ")
		services, scopes, err := p.Ceiling(grant.User{ID: user}, agent, now)
		if got := fmt.Sprint(services, scopes); got != want || (err != nil) != (want == "[] []") {
			t.Errorf("%s: %s, %v", who, got, err)
		}
	}
}

func TestConcurrentFirstUse(t *testing.T) {
	p, c := parse(t, shopText(t)), chain("ana", "shop-assistant")
	decisions := make([]action.Decision, 8)
	var wg sync.WaitGroup
	for i := range decisions {
		wg.Go(func() {
			call, _, _ := p.Match(act("shop", `POST /orders/1/returns {"item":"i2"}`), c, now)
			decisions[i] = p.Decide(&policy.Input{Call: call, Chain: c, Now: now, Records: map[string]jsontext.Value{"": []byte(anasOrder)}})
		})
	}
	wg.Wait()
	for _, d := range decisions {
		if d.Verdict != action.Ask || !cmp.Equal(d, decisions[0]) {
			t.Errorf("%+v", d)
		}
	}
}
