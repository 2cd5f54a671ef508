package policy_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

func marshal(t *testing.T, v any) string {
	t.Helper()
	b, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

func TestLoggedKeepsOnlyWhatRulesRead(t *testing.T) {
	p := parse(t, shopText(t))
	in := input(t, p, chain("ana", "shop-assistant"), "shop", "GET /orders/1", anasOrder)
	in.History.Used = []string{"shop.my_orders"}
	if out := p.Logged(in); string(out.Records[""]) != `{"customer_id":"ana"}` || out.History.Used != nil || out.Withheld != nil {
		t.Errorf("logged %s", marshal(t, out))
	}
	in = input(t, p, in.Chain, "shop", `POST /orders/1/returns {"item":"i2","reason":"`+strings.Repeat("é", 50_000)+`"}`, anasOrder)
	if out := p.Logged(in); len(out.Call.Args) > 2000 || !strings.Contains(string(out.Call.Args), "100000 bytes") || out.Withheld != nil {
		t.Errorf("logged %.3000s", marshal(t, out))
	}
}

func TestSensitiveValuesStayOutOfTheLog(t *testing.T) {
	p := parse(t, withTools("t:", "  request: POST /t/{ssn}", "  body: {salary: int, note: string}", "  lookup: {who: GET /who}",
		"  sensitive: [salary, ssn, who.bank.iban]", "  set: {body.double: args.salary * 2}",
		"  when: 'args.note == \"ok\" || record.who.bank[record.who.bank.iban] == 1'",
		`  show: {Raise: args.salary + 1, Bank: record.who.bank, Team: "record.who.team.map(p, p.salary)", Name: record.who.name}`))
	call, _, _ := p.Match(act("s", `POST /t/x7777x {"unlisted":1}`), chain("ana", "a"), now)
	if out := p.Logged(&policy.Input{Call: call}); out.Call.Resource != "/t/{ssn}" {
		t.Errorf("a refusal logs the resource %s", out.Call.Resource)
	}
	for _, note := range []string{"ok", "fails"} {
		in := input(t, p, chain("ana", "a"), "s", `POST /t/x7777x {"salary":777700,"note":"`+note+`"}`, "")
		in.Records = map[string]jsontext.Value{"who": []byte(`{"name":"Bo","bank":{"iban":"DE7777","bic":"B"},"team":[{"salary":777701}]}`)}
		d, out := p.Decide(in), p.Logged(in)
		facts := p.LoggedFacts(in.Call, d.Show)
		logged := marshal(t, []any{out.Call, out.Records, facts, d.Reason})
		if strings.Contains(logged, "7777") || strings.Contains(logged, "1555400") || out.Call.BodyHash != "" {
			t.Errorf("logged %s", logged)
		}
		if want := []string{"args.salary", "record.who"}; !cmp.Equal(out.Withheld, want) {
			t.Errorf("withheld %q, want %q", out.Withheld, want)
		}
		if note == "ok" && (d.Show[0].Value != int64(777701) || facts[3].Value != "Bo" || !strings.Contains(logged, `"bic":"B"`)) {
			t.Errorf("shown %+v, logged %+v", d.Show, facts)
		}
	}
}

func TestLoggedInputDecidesTheSame(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[rng.IntN(len(options))] }
	var value func(depth int) string
	value = func(depth int) string {
		switch n := rng.IntN(8); {
		case depth > 0 && n < 5:
			return fmt.Sprintf(`{"a": %s, %q: %s}`, value(depth-1), pick("b", "c", "pay"), value(depth-1))
		case depth > 0 && n == 5:
			return "[" + value(depth-1) + "]"
		}
		return pick(`1`, `1.0`, `9007199254740993`, `"ana"`, `null`, `{}`, `"`+strings.Repeat("x", 5000)+`"`)
	}
	path := func() string {
		return pick("record", "args.body") + pick("", ".a", ".b", `["a"]`, ".a.a", ".a.b", ".pay", "[user.key]")
	}
	rule := func() string {
		return pick(path()+" != 1", "size("+path()+") > 1", `"a" in `+path(), "has("+path()+".a)", path()+".?b.hasValue()",
			path()+" != "+path(), path()+`.exists(k, k == "b")`, "size(session.denied) == 1", `"s.t" in session.used`, "size(args) == 1")
	}
	verdicts := map[action.Verdict]int{}
	for range 100 {
		src := withTools("t:", "  request: POST /t", `  body: "*"`, "  lookup: GET /r", "  sensitive: "+pick("[]", "[pay]"),
			fmt.Sprintf("  when: %q\n        ask: %q\n        show: {X: %q}", rule(), rule(), path())) + "users: {ana: {key: b}}"
		p := parse(t, src)
		for range 15 {
			in := input(t, p, chain("ana", "a"), "s", "POST /t "+value(3), value(3))
			in.History = action.History{Denied: []action.Denial{{Tool: "t"}}, Used: []string{"s.t"}}
			var again policy.Input
			if err := json.Unmarshal([]byte(marshal(t, p.Logged(in))), &again); err != nil {
				t.Fatal(err)
			}
			if again.Withheld != nil {
				continue
			}
			want := p.Decide(in)
			verdicts[want.Verdict]++
			if diff := cmp.Diff(want, p.Decide(&again)); diff != "" {
				t.Fatalf("%s\n%.2000s\n%.2000s", src, marshal(t, in), diff)
			}
		}
	}
	if min(verdicts[action.Allow], verdicts[action.Ask], verdicts[action.Deny]) < 20 {
		t.Errorf("too few cases of some verdict: %v", verdicts)
	}
}
