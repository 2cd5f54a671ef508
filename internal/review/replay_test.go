package review_test

import (
	"cmp"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policytest"
	"github.com/procura/procura/internal/replay"
)

// These tests of package replay are here, beside the world that they play in.

const busySession = `
	ana pay GET /salaries/ana -> allow
	ana pay GET /holidays -> not_listed
	ana chat POST /messages {"to":"ben","text":"hi"} -> allow
	ana pay POST /salaries/ana {"percent":8} -> not_permitted
	ana pay GET /salaries/ben -> not_permitted
	ana pay GET /payslips/ben -> ask tool`

func TestDryRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(busySession)
	for _, c := range []struct{ old, next, want string }{
		{"", "", ""},
		{"args.percent <= 5", "args.percent <= 9", "raise:allow"},
		{"      search:", "      holidays: {request: GET /holidays}\n      search:", ":allow"},
		{"      payslip:", "      renamed:", ""},
		{"record.team == user.team", "record.team != user.team", "send:deny"},
		{"record.team == user.team", "record.level > 1", "send:not_replayable"},
		{"lookup: GET /people/{to}", "lookup: GET /staff/{to}", "send:not_replayable"},
		{"ana: {team: finance", "ana: {team: sales", "send:deny"},
		{"shell:", "limits: {bypass: log}\nshell:", "payslip:allow"},
		{"shell:", "agents: {office: {scopes: [chat, salary:*]}}\nshell:", "payslip:deny"},
	} {
		var got []string
		for r, err := range replay.DryRun(t.Context(), w.gate.Store, audit.Query{}, w.parse(strings.Replace(w.policy, c.old, c.next, 1))) {
			if w.must(err); r.Status == replay.Differs || r.Status == replay.NotReplayable {
				got = append(got, r.Tool+":"+cmp.Or(string(r.Replayed), string(r.Status)))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q: got %q, want %q", c.next, got, c.want)
		}
	}
}

func TestPseudonymsKeepRulesTrue(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]replay.Status{
		`user.id in ["ana", "zoe"]`:            replay.Same,
		`user.email.endsWith("@corp.example")`: replay.Same,
		`args.who != "Ana"`:                    replay.Same,
		`user.id.startsWith("an")`:             replay.NotReplayable,
	} {
		w := newWorld(t)
		w.apply(strings.Replace(w.policy, "{own: args.who == user.id}", "'"+rule+"'", 1) + "# ask zoe\n")
		w.play("ana pay GET /salaries/ana -> allow")
		b, file := w.bundle()
		if r := b.Replay(nil)[0]; r.Status != want || strings.Contains(file, "zoe") {
			t.Errorf("%s: %+v\n%s", rule, r, file)
		}
		if r := b.Replay(w.parse(w.policy))[0]; strings.Contains(rule, "zoe") && r.Status != replay.NotReplayable {
			t.Errorf("%s was held against real names: %+v", rule, r)
		}
	}
}

func TestApproversAndEscapedNamesAreDisguised(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(strings.Replace(w.policy, "        ask: args.format", `        approver: 'args.team == "press" ? "zoe" : "yusuf"'`+"\n        ask: args.format", 1))
	w.play("ana pay GET /holidays/ana.lopez%40corp.example -> not_listed")
	if _, file := w.bundle(); regexp.MustCompile(`zoe|yusuf|lopez`).MatchString(file) || !strings.Contains(file, "press") {
		t.Error(file)
	}
}

func TestWhatOneToolCallsSensitiveIsNowhereInABundle(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(strings.Replace(w.policy, "ana: {", "ana: {salary: 77123, ", 1))
	w.play("ana pay GET /bands/ana -> allow")
	if _, file := w.bundle(); !strings.Contains(file, `"salary":"***"`) {
		t.Error(file)
	}
}

func TestABundleTellsNothingOfHowAnythingIsReached(t *testing.T) {
	t.Parallel()
	w, gone := newWorld(t), httptest.NewServer(nil)
	gone.Close()
	w.apply(strings.Replace(w.policy, "services:\n", `
notify: {webhook: "http://127.0.0.1:1", console: "http://127.0.0.1:1/hush"}
sign_in: {url: "https://hush.invalid", issuer: "https://hush.invalid", client_id: hush, allow: '"hush" in claims.groups'}
services:
  local:
    mcp: {command: [hush, --hush], env: {HUSH: hush}, secrets: [HUSH_KEY], read: [/hush], write: [~/hush], hosts: [hush.invalid]}
    tools: {echo: {effect: read}}
  far:
    mcp: {url: "`+gone.URL+`/hush"}
    auth: none
    tools: {echo: {effect: read}}
    pins: {echo: '{"name":"echo","inputSchema":{"type":"object","properties":{"loud":{"type":"boolean"}}}}'}
  keyed: {url: "https://hush.invalid", auth: "basic:hush"}
`, 1))
	w.play(`ana far.echo {"loud":true} -> not_connected
		sub narrow ana chat
		narrow local.echo {} -> out_of_scope`)
	b, file := w.bundle()
	if regexp.MustCompile(`(?i)hush|127\.0\.0\.1`).MatchString(file) || !strings.Contains(file, "boolean") {
		t.Error(file)
	}
	if r := b.Replay(nil); r[0].Status != replay.NoRule || r[1].Status != replay.Same {
		t.Errorf("%+v", r)
	}
}

func TestATunnelIsReplayed(t *testing.T) {
	t.Parallel()
	w, far := newWorld(t), httptest.NewServer(nil)
	defer far.Close()
	address := far.Listener.Addr().String()
	w.apply(w.policy + `agents: {office: {scopes: ["*"], hosts: ["` + address + `"]}}`)
	conn, err := w.gate.Tunnel(t.Context(), w.as("ana"), action.Tunnel{Address: address})
	w.must(err)
	w.must(conn.Close())
	if b, _ := w.bundle(); b.Replay(nil)[0].Status != replay.Same {
		t.Errorf("%+v", b.Replay(nil))
	}
}

func TestEveryEditOfADecisionIsNoticed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(busySession)
	_, file := w.bundle()
	for _, edit := range [][2]string{
		{`"decision":"deny","code":"not_permitted"`, `"decision":"allow","code":"not_permitted"`},
		{`"decision":"ask"`, `"decision":"allow"`},
		{`"decision":"deny","code":"not_listed"`, `"decision":"allow","code":"not_listed"`},
		{`"rule":"own"`, `"rule":"other"`},
		{`"bypass":"tool",`, ``},
		{`"percent":8`, `"percent":4`},
		{`"records":{"":{"team":"finance"}}`, `"records":{"":{"team":"press"}}`},
		{`"chain":[`, `"chain":[null,`},
	} {
		b, err := replay.Read([]byte(strings.Replace(file, edit[0], edit[1], 1)))
		w.must(err)
		noticed := false
		for _, r := range b.Replay(nil) {
			noticed = noticed || r.Status == replay.Differs
		}
		if !noticed {
			t.Errorf("%s passed for %s", edit[1], edit[0])
		}
	}
}

func TestEachCallBecomesATestThatPasses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(busySession + `
		ana chat POST /messages {"to":"bne","text":"hi"} -> not_permitted
		sub narrow ana chat
		narrow pay POST /reports/finance -> out_of_scope`)
	b, _ := w.bundle()
	dir, scenarios := t.TempDir(), 0
	w.must(os.Mkdir(filepath.Join(dir, "tests"), 0o700))
	for _, r := range b.Replay(nil) {
		file, err := policytest.FromBundle(b, r.ActionID, nil)
		if (err != nil) != (r.Status == replay.NoRule) {
			t.Fatalf("%+v: %v", r, err)
		} else if err != nil {
			continue
		}
		text, err := file.YAML()
		if w.must(err); len(file.Cases) != 3 || r.Logged != "ask" && file.Cases[0].Expect != r.Logged {
			t.Errorf("%+v became\n%s", r, text)
		}
		scenarios += len(file.Scenarios)
		w.must(os.WriteFile(filepath.Join(dir, "tests", r.ActionID+".yaml"), text, 0o600))
	}
	suite, err := policytest.Load(dir, w.parse(w.policy), os.ReadFile, nil)
	w.must(err)
	report, err := suite.Run(t.Context(), policytest.Options{})
	if w.must(err); !report.OK() || scenarios != 1 {
		t.Errorf("%d scenarios; %+v", scenarios, report)
	}
}

func FuzzBundle(f *testing.F) {
	w := newWorld(f)
	w.play(busySession)
	_, seed := w.bundle()
	f.Add([]byte(seed))
	f.Add([]byte(`{"procura_bundle":1,"policies":{"":"version: 1"},"entries":[{"input":{"chain":[{}]}},{"line":{"kind":"file"}}]}`))
	f.Add([]byte(regexp.MustCompile(`act_\w+`).ReplaceAllString(seed, "act_same")))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := replay.Read(data)
		if err != nil {
			return
		}
		for _, r := range b.Replay(nil) {
			if r.Status == replay.Same && r.Replayed != r.Logged {
				t.Errorf("%+v", r)
			}
		}
		_, _ = policytest.FromBundle(b, "", nil) // it must not panic
	})
}
