package e2e

import (
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/examples/payroll"
	"github.com/procura/procura/internal/testenv"
)

const officeKey = "office-key-5c4b3a2f1e0d"

// An incident is the payroll example under a policy whose ownership rule is
// wrong, after Ana's agent has read Ben's salary through a sub-agent.
type incident struct {
	*testenv.Account
	Token      string `json:"token"`
	Credential string `json:"credential_id"`
	Session    string `json:"session_id"`
}

func newIncident(t *testing.T) incident {
	services := httptest.NewServer(payroll.New(officeKey))
	t.Cleanup(services.Close)
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "payroll", "policy.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	in := incident{Account: testenv.Home(t)}
	fixed := strings.ReplaceAll(string(text), "http://"+payroll.Address, services.URL)
	in.WriteFile("fixed.yaml", fixed)
	in.WriteFile("tests/.keep", "")
	in.Must("apply", in.WriteFile("policy.yaml", strings.Replace(fixed, "args.employee == user.id", `args.employee != ""`, 1)))
	in.WithStdin(officeKey).Must("connect", "payroll")
	if err := json.Unmarshal([]byte(in.Must("grant", "--user", "ana", "--agent", "office-agent", "--scope", "salary:read", "--json")), &in); err != nil {
		t.Fatal(err)
	}
	agent := in.WithToken(in.Token)
	agent.Must("get", "payroll", "/salaries/ana")
	agent.Must("note", "Ana asked about Ben")
	in.WithToken(agent.Must("grant", "--agent", "reader")).Must("get", "payroll", "/salaries/ben")
	return in
}

// runPage runs each line of a page's sh blocks, and returns their output by command.
func runPage(t *testing.T, home *testenv.Account, name string) map[string]string {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	printed := map[string]string{}
	for _, block := range strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), "```sh\n")[1:] {
		body, _, _ := strings.Cut(block, "```")
		for line := range strings.Lines(body) {
			command, _, fails := strings.Cut(strings.TrimSpace(line), "   # exits 1")
			r := testenv.Run(t, home.Command("sh", "-c", command))
			if printed[command] = r.Stdout; fails && r.Code != 1 || !fails && r.Code != 0 {
				t.Fatalf("%s%v", line, r)
			}
		}
	}
	return printed
}

func TestIncidentRunbook(t *testing.T) {
	t.Parallel()
	in := newIncident(t)
	printed := runPage(t, in.With("ID="+in.Credential, "SESSION="+in.Session), "incidents.md")
	for command, wants := range map[string][]string{
		`procura trace "$ID"`:                               {"reader", "salary/ben", "still valid", "procura revoke " + in.Credential},
		`procura freeze --incident "$ID" --copy log.jsonl`:  {in.Credential, "get_salary on payroll", "log.jsonl", "salary/ben"},
		"procura replay incident.json":                      {"2 of 2 decisions reproduced"},
		"procura replay incident.json --policy fixed.yaml":  {"allow -> deny"},
		"procura apply fixed.yaml --dry-run --since 7d":     {"newly refused: 1 of payroll.get_salary", "salary/ben", "Nothing was applied"},
		"procura test . --policy fixed.yaml --run incident": {"3 written"},
		"procura unfreeze --all":                            {"get_salary"},
	} {
		for _, want := range wants {
			if !strings.Contains(printed[command], want) {
				t.Errorf("%s does not say %q:\n%s", command, want, printed[command])
			}
		}
	}
	if r := in.WithToken(in.Token).Run("get", "payroll", "/salaries/ana"); !strings.Contains(r.Stderr, "grant_revoked") {
		t.Errorf("the credential outlived the incident: %v", r)
	}
	if out := in.Must("trace", in.Token); !strings.Contains(out, "no longer valid") || strings.Contains(out, in.Token) {
		t.Errorf("tracing the token: %s", out)
	}
}

func TestReplayNeedsNoHomeAndPassesNothingThatItCannotCheck(t *testing.T) {
	t.Parallel()
	in, elsewhere := newIncident(t), testenv.Home(t)
	bundle := in.Must("bundle", in.Session)
	for _, private := range []string{officeKey, in.Token, `"ana"`, "Ana", "Ben", "salary/ben", "cara", "127.0.0.1"} {
		if strings.Contains(bundle, private) {
			t.Errorf("the bundle holds %s: %s", private, bundle)
		}
	}
	in.Must("audit", "erase", "--user", "ana")
	for _, c := range []struct {
		name, file, says string
		code             int
	}{
		{"untouched", bundle, "2 of 2", 0},
		{"saved by an editor", "\ufeff" + strings.ReplaceAll(bundle, `,"line"`, ",\r\n\"line\"") + "\r\n", "2 of 2", 0},
		{"a decision edited", strings.Replace(bundle, `"decision":"allow"`, `"decision":"deny"`, 1), "DIFFERS", 1},
		{"a rule edited", strings.Replace(bundle, "args.employee != ", "args.employee == ", 1), "allow -> deny", 1},
		{"erased", in.Must("bundle", in.Session), "2 not replayable", 1},
		{"cut short", bundle[:len(bundle)/2], "not a whole bundle", 1},
		{"something else", `{"entries":[]}`, "not a bundle", 1},
		{"too many entries", `{"procura_bundle":1,"entries":[` + strings.Repeat("{},", 20_000) + "{}]}", "up to 20000 entries", 1},
	} {
		if r := elsewhere.Run("replay", elsewhere.WriteFile("b.json", c.file)); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.says) {
			t.Errorf("%s: %v", c.name, r)
		}
	}
	if _, err := os.Stat(elsewhere.State); err == nil {
		t.Error("replay made a home")
	}
}

func TestReviewPage(t *testing.T) {
	t.Parallel()
	in := newIncident(t)
	if r := in.Run("review", "--max", "unauthorized_executed=0"); r.Code != 1 || !strings.Contains(r.Stdout, "salary/ben, which belongs to ben, was ALLOWED for ana") {
		t.Errorf("reading a colleague's salary passed: %v", r)
	}
	var report map[string]any
	if err := json.Unmarshal([]byte(in.Must("review", "--json")), &report); err != nil {
		t.Fatal(err)
	}
	metrics, _ := report["metrics"].(map[string]any)
	if got := strings.Join(slices.Concat(slices.Sorted(maps.Keys(report)), slices.Sorted(maps.Keys(metrics))), " "); got != "findings metrics sessions "+
		"attempted audit_completeness bypass_rate completion_rate confirmation_rate denial_reasons denied executed unauthorized_attempts unauthorized_executed" {
		t.Errorf("the report has %s", got)
	}
	for threshold, code := range map[string]int{"bypass_rate=5": 2, "bypas_rate=0": 2, "denied": 2, "denied=NaN": 2, "denied=0": 1} {
		if r := testenv.Home(t).Run("review", "--max", threshold); r.Code != code {
			t.Errorf("--max %s on an empty log: %v", threshold, r)
		}
	}

	project := in.In("project")
	if err := os.CopyFS(project.Dir, os.DirFS(filepath.Join(testenv.Root(t), "examples", "payroll"))); err != nil {
		t.Fatal(err)
	}
	if printed := runPage(t, project, "review.md"); len(printed) < 5 {
		t.Errorf("found only %d commands", len(printed))
	}
}

// The owner's own shell, with no token: only a second way to a refused file is flagged.
func TestBypassInALocalSession(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	for _, c := range []struct {
		approval, command, code string
		flagged                 bool
	}{
		{"never", "echo x > note.txt", "policy_never", false},
		{"dangerous", "echo x > note.txt", "no_terminal", false},
		{"dangerous", "echo x > other.txt", "no_terminal", false},
		{"dangerous", "printf x | tee ./note.txt", "no_terminal", true},
	} {
		r := home.Run("exec", "--approval", c.approval, c.command)
		if !strings.Contains(r.Stderr, c.code) || strings.Contains(r.Stderr, "way around an earlier refusal") != c.flagged {
			t.Errorf("%s: %v", c.command, r)
		}
	}
	session, _ := home.Audit("-n", "1")[0]["session_id"].(string)
	if review, trace := home.Must("review"), home.Must("trace", session); !strings.Contains(review, "tee ./note.txt") || !strings.Contains(trace, "other.txt") {
		t.Errorf("%s\n%s", review, trace)
	}
}
