package e2e

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/policytest"
	"github.com/procura/procura/internal/testenv"
)

const notesPolicy = `version: 1
services:
  notes:
    url: https://notes.example
    tools:
      read:
        request: GET /notes/{id}
        lookup: GET /notes/{id}
        when: {own: record.owner == user.id}
        mask: [pin]
      peek:
        request: GET /previews/{id}
        lookup: GET /notes/{id}
        when: record.owner == user.id || record.public
      write:
        request: PUT /notes/{id}
        body: {text: string}
`

// notesProject returns an account whose folder has notesPolicy and one test file.
func notesProject(t *testing.T, tests string) *testenv.Account {
	home := testenv.Home(t)
	home.WriteFile("policy.yaml", notesPolicy)
	home.WriteFile("tests/shared.yaml", `
defaults: {user: ana, tool: read, args: {id: 1}}
records:
  notes GET /notes/1: {owner: ana, pin: 1234, public: true, size: 9007199254740993, tags: [a, b]}
  notes GET /notes/2: {owner: ben}
`)
	home.WriteFile("tests/t.yaml", tests)
	return home
}

func policyReport(t *testing.T, home *testenv.Account, code int, args ...string) (report policytest.Report) {
	t.Helper()
	r := home.Run(append([]string{"test", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Code != code {
		t.Fatalf("%v: want exit code %d: %v", err, code, r)
	}
	return report
}

func TestEveryExpectationCanFail(t *testing.T) {
	t.Parallel()
	const write = "tool: write, args: {id: 1, text: hi}"
	rows := []struct{ steps, failure string }{
		{"{expect: deny}", "expected deny, got allow"},
		{"{args: {id: 2}, expect: allow}", "rule own: record.owner == user.id\n  record.owner = \"ben\"\n  user.id = \"ana\""},
		{"{records: {notes GET /notes/3: {}}, args: {id: 3}, expect: allow}", "record.owner is missing"},
		{"{args: {id: 2}, expect: deny, rule: other}", `expected the rule other to refuse, got "own"`},
		{"{args: {id: 2}, expect: deny, code: frozen}", "expected the code frozen"},
		{"{args: {id: 3}, expect: deny}", `no record answers the lookup "notes GET /notes/3"`},
		{"{args: {idd: 2}, expect: deny}", "denied before any rule was tried"},
		{"{expect: allow, entry: {args.id: '2'}}", `entry.args.id is "1", expected "2"`},
		{"{expect: allow, reply: {pin: 1234}}", `reply.pin is "***", expected 1234`},
		{"{expect: allow, reply: {owner: null}}", `reply.owner is "ana", expected null`},
		{"{expect: allow, reply: {size: 9007199254740992}}", "reply.size is 9007199254740993"},
		{"{expect: allow, reply: {tags: [a]}}", `reply.tags is ["a","b"]`},
		{"{expect: allow, reply: {tags: [b, a]}}", `reply.tags.0 is "a"`},
		{"{expect: allow, reply: {$none: ana}}", `reply contains "ana"`},
		{"{expect: allow, reply: {tagz: {$none: a}}}", "reply.tagz is not there"},
		{"{expect: allow, sent: {$count: 2}}", "sent has 1 items"},
		{"{expect: allow, log: {$none: {tool: read}}}", "log contains"},
		{"{expect: allow, log: {$contains: {user_id: ben}}}, {user: ben, expect: deny}", "log does not contain"},
		{"{expect: allow, save: {x: nothing}}", "the reply has no nothing to save"},
		{"{" + write + ", expect: ask, shows: {text: bye}}", `shows.text is "hi"`},
		{"{expect: allow}, {answer: approve}", "no step before this one has asked"},
		{"{expect: allow}, {wait: 15m}, {expect: allow}", "expired"},
		{"{expect: allow}, {at: 2027-02-01}, {expect: allow}", "expired"},
		{"{at: 2027-02-01 12:00, expect: allow}, {at: '2027-02-01T13:15:00+0100', expect: allow}", "expired at 2027-02-01T12:15:00Z"},
		{"{via: sub, expect: allow}, {revoke: parent}, {expect: allow}", "revoked"},
		{"{via: sub, expect: allow}, {revoke: grant}, {expect: deny}", "expected deny, got allow"},
		{"{expect: allow}, {revoke: agent}, {expect: allow}", "revoked"},
		{"{uses: 1, expect: allow}, {again: true, expect: allow}", "all of its 1 uses"},
		{"{together: [{expect: allow}, {user: ben, expect: allow}]}", "expected allow, got deny"},
		{"{run: [no-such-agent], log: []}", "starting the agent"},
	}
	tests := "scenarios:\n"
	for _, row := range rows {
		tests += "  - {name: x, steps: [" + row.steps + "]}\n"
	}
	for i, got := range policyReport(t, notesProject(t, tests), 1).Tests {
		if got.Status != policytest.Failed || got.Line != i+2 || !strings.Contains(got.Failure, rows[i].failure) {
			t.Errorf("%s: want a failure with %q, got %+v", rows[i].steps, rows[i].failure, got)
		}
	}
}

func TestBadTestFilesAreRefused(t *testing.T) {
	t.Parallel()
	home := notesProject(t, "")
	pair := func(p string) string { return "cases:\n- expect: allow\n  pairs:\n  - " + p }
	step := func(s string) string { return "scenarios:\n- name: x\n  steps:\n  - {expect: allow}\n  - " + s }
	for tests, want := range map[string]string{
		"":                          "t.yaml:1: the test file is empty",
		"tags: [a]":                 "no tests found",
		"cases:\n- expct: allow":    `t.yaml:2: unknown key "expct" in ` + "`cases`" + `; did you mean "expect"?`,
		"cases:\n- expect: alow":    `t.yaml:2: unknown expect "alow"; did you mean "allow"?`,
		"cases:\n- name: x":         "t.yaml:2: say what to `expect`",
		"cases:\n- at: noon":        "t.yaml:2: expected a time",
		"cases:\n- reply:":          "t.yaml:2: a value is missing",
		"cases:\n- tool: raed":      `t.yaml:2: the policy has no tool "raed"; did you mean "read"?`,
		"cases:\n- request: GET /x": "t.yaml:2: \"GET /x\" is not a request",
		"records: {note GET /x: 1}": `did you mean "notes"?`,

		"cases:\n- entry: {usr_id: null}":         `did you mean "user_id"?`,
		"cases:\n- log: {$none: {toool: x}}":      `did you mean "tool"?`,
		"cases:\n- reply: {a: [{$contain: x}]}":   `did you mean "$contains"?`,
		pair("{user: ben, args: {id: 2}}"):        `t.yaml:4: this pair changes 2 things (args.id is "2", user is "ben")`,
		pair("{args: {id: 2, page: 1}}"):          "changes 2 things",
		pair("{user: ana}"):                       "changes nothing",
		pair("{user: ben, expect: allow}"):        "must flip",
		step("{wait: 1m, revoke: user}"):          "t.yaml:5: a step does one thing",
		step("{answer: approve, expect: allow}"):  "has no decision",
		step("{user: ben}"):                       "does nothing",
		step("{revoke: parent}"):                  "only a sub-agent has a parent",
		step("{check: notes GET /notes/1}"):       "`live: true`",
		step("{policy: none.yaml}"):               "t.yaml:5: open none.yaml",
		step("{together: [{again: true}]}"):       "say what to `expect`",
		"scenarios: {name: x, steps: {wait: 1m}}": "expects nothing",

		pair("{records: {notes GET /notes/1: {owner: ben, pin: 1}}}"):      "changes 2 things",
		"matrix: {actions: {name: Read}, subjects: {name: A, allow: Red}}": `no action "Red"; did you mean "Read"?`,
		"scenarios: {name: x, live: true, steps: {expect: allow}}":         "no tests found but live scenarios",
	} {
		home.WriteFile("tests/t.yaml", tests)
		if r := home.Run("test"); r.Code != 1 || r.Stdout != "" || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s\nwant %q, got %v", tests, want, r)
		}
	}
}

func TestRedLinesFitTheTool(t *testing.T) {
	t.Parallel()
	home := notesProject(t, `cases:
  - {name: read, expect: allow}
  - {name: peek, tool: peek, args: {id: 1}, expect: allow}
  - {name: write, tool: write, args: {id: 1, text: hi}, expect: ask}
  - {name: denied, user: ben, expect: deny}`)
	got := map[string][]string{}
	for _, r := range policyReport(t, home, 0, "--keep", "run").Tests {
		if base, line, generated := strings.Cut(r.Name, ", but "); generated {
			got[base] = append(got[base], line)
		}
	}
	always := []string{"with an expired grant", "in a closed session", "with a grant for another service", "under a revoked parent", "as a sub-agent wider than its parent"}
	want := map[string][]string{"read": slices.Concat([]string{"as another user"}, always), "peek": always, "write": append(always, "with a spent approval")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	codes := map[any]int{}
	for _, line := range home.With("PROCURA_HOME=run").Audit() {
		if line["tool"] == "read" {
			codes[line["code"]]++
		}
	}
	if diff := cmp.Diff(map[any]int{"": 1, "not_permitted": 2, "grant_expired": 1, "grant_revoked": 2, "out_of_scope": 1}, codes); diff != "" {
		t.Errorf("the kept log: %s", diff)
	}
	if r := home.Run("test", "--keep", "run"); r.Code != 1 || !strings.Contains(r.Stderr, "run is not empty") {
		t.Errorf("keeping a run in a home that is in use: %v", r)
	}
}

func TestManyRedLinesAreAllPlayedInOrder(t *testing.T) {
	t.Parallel()
	const users, linesEach = 450, 5 // more lines than one gate plays
	tests := "cases:\n"
	for i := range users {
		tests += fmt.Sprintf("- {user: u%d, tool: peek, args: {id: 1}, expect: allow}\n", i)
	}
	report := policyReport(t, notesProject(t, tests), 0)
	if report.Passed != users*(1+linesEach) {
		t.Fatalf("%d passed", report.Passed)
	}
	for i, line := range report.Tests[users:] {
		if !strings.HasPrefix(line.Name, fmt.Sprintf("u%d: ", i/linesEach)) {
			t.Fatalf("line %d is %q", i, line.Name)
		}
	}
}

func TestTagsSelectTests(t *testing.T) {
	t.Parallel()
	home := notesProject(t, "tags: [all]\ncases: [{name: a, tags: commit, expect: allow}, {name: b, tags: nightly, expect: deny}]")
	for _, flags := range [][]string{{"--tag", "commit"}, {"--tag", "all", "--skip-tag", "nightly"}} {
		if report := policyReport(t, home, 0, append(flags, "--no-red-lines")...); len(report.Tests) != 1 || report.LeftOut != 1 {
			t.Errorf("%v: %+v", flags, report.Tests)
		}
	}
	for _, args := range [][]string{{"--tag", "commit,nitely"}, {"--run", "zzz"}, {"tests"}, {"nowhere"}} {
		if r := home.Run(append([]string{"test"}, args...)...); r.Code != 1 || !strings.Contains(r.Stderr, "no tests found") {
			t.Errorf("%v: %v", args, r)
		}
	}
}

func TestReportsKeepNamesAsText(t *testing.T) {
	t.Parallel()
	home := notesProject(t, `matrix: {actions: {name: "<b>|\e[2J"}, subjects: [{user: ana}, {user: ben}]}`)
	r := home.Run("test", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
	written := map[string]string{"text": r.Stdout}
	for _, name := range []string{"r.xml", "r.md", "r.html"} {
		text, _ := os.ReadFile(filepath.Join(home.Dir, name)) // a missing one fails below
		written[name] = string(text)
	}
	for name, want := range map[string]string{"text": "<b>|", "r.md": `| \<b\>\|`, "r.html": "<th scope=row>&lt;b&gt;|"} {
		if text := written[name]; r.Code != 1 || !strings.Contains(text, want) || !strings.Contains(text, "FAIL: allow, expected deny") || strings.Contains(text, "\x1b") {
			t.Errorf("%s: %s", name, text)
		}
	}
	var junit struct {
		Cases []struct {
			Failure string `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(written["r.xml"]), &junit); err != nil || len(junit.Cases) != 2 ||
		!strings.Contains(junit.Cases[0].Failure, "rule own") || junit.Cases[1].Failure != "" {
		t.Errorf("%v: %s", err, written["r.xml"])
	}
}

func TestATestFileSavedOnWindows(t *testing.T) {
	t.Parallel()
	var saved []byte
	for _, unit := range utf16.Encode([]rune("\ufeffcases:\r\n  - name: Zoë\r\n    expect: allow\r\n")) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	if report := policyReport(t, notesProject(t, string(saved)), 0); report.Tests[0].Name != "Zoë" {
		t.Errorf("%+v", report.Tests[0])
	}
}

func TestAnAgentGetsATokenAndNoneOfTheOwnersVariables(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "sh")
	home := notesProject(t, `scenarios:
  name: x
  steps:
    - run: [sh, -c, 'env > env.txt; read id; procura get notes /notes/$id; procura put notes /notes/1 -d "{\"text\": \"hi\"}"']
      prompt: "2\n"
      log: [{resource: /notes/2, rule: own, user_id: ana}, {tool: write, decision: ask}]
    - answer: approve
    - {tool: write, args: {id: 1, text: hi}, expect: allow}`)
	policyReport(t, home.With("PROCURA_TEST_SECRET_NOTES=hush-0123456789"), 0)
	env, err := os.ReadFile(filepath.Join(home.Dir, "env.txt"))
	if err != nil {
		t.Fatal(err)
	}
	for _, private := range []string{"hush-", home.KeyFile, home.State} {
		if strings.Contains(string(env), private) {
			t.Errorf("the agent was given %s", private)
		}
	}
}

func TestCommandsAreDecidedAndNeverRun(t *testing.T) {
	t.Parallel()
	home := notesProject(t, "")
	made := filepath.Join(home.Dir, "made")
	home.WriteFile("policy.yaml", notesPolicy+"shell: {blocked: [terraform destroy, helm]}\n")
	home.WriteFile("tests/t.yaml", `cases:
  - command: git status
    expect: allow
    entry: {class: free}
    pairs: [{command: terraform destroy, code: blocked}]
  - command: touch `+made+`
    expect: ask`)
	report := policyReport(t, home, 1, "--mutate")
	caught := map[string]bool{}
	for _, m := range report.Mutants {
		caught[m.Name] = m.Caught
	}
	if report.Failed > 0 || !caught["shell: terraform destroy is not blocked"] || caught["shell: helm is not blocked"] {
		t.Errorf("%+v", report)
	}
	if _, err := os.Stat(made); err == nil {
		t.Error("the red line that approves the command ran it")
	}
}

func TestRedLinesHoldUnderTightLimits(t *testing.T) {
	t.Parallel()
	home := notesProject(t, "cases: {tool: write, args: {id: 1, text: hi}, uses: 1, expect: ask}")
	for limits, passed := range map[string]int{"{rate: 1}": 7, "{max_depth: 0}": 5} {
		home.WriteFile("policy.yaml", notesPolicy+"limits: "+limits)
		if report := policyReport(t, home, 0); report.Passed != passed {
			t.Errorf("%s: %+v", limits, report)
		}
	}
}
