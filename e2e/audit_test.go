package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/ncruces/go-sqlite3/driver"
	xunicode "golang.org/x/text/encoding/unicode"

	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

const auditPurpose = "help\x1b[2J\u009b31m\u202e\x7f\U000e0041 é"

// auditedHome has logged a policy, ana's grant, and an allowed and a refused call of hers.
func auditedHome(t *testing.T) (owner, agent *testenv.Account) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("q") == "slow" {
			<-r.Context().Done()
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{}`)
	}))
	t.Cleanup(service.Close)
	owner = testenv.Home(t)
	owner.Must("connect", "shop", "--url", service.URL, "--auth", "none", "--allow", "GET /items?q")
	agent = owner.WithToken(owner.Must("grant", "--user", "ana", "--agent", "helper", "--service", "shop", "--scope", "*", "--purpose", auditPurpose))
	agent.Must("get", "shop", "/items?q=%1B%C2%9B%E2%80%AE")
	agent.Run("get", "shop", "/other\u202e\u009b\xff")
	return owner, agent
}

func wantAuditExit(t *testing.T, r testenv.Result, code int, words string) {
	t.Helper()
	if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, words) {
		t.Errorf("got %+v, want exit code %d and %q", r, code, words)
	}
}

func TestAuditShowsEveryAttempt(t *testing.T) {
	owner, agent := auditedHome(t)
	lines := owner.Audit("--kind", "http")
	if len(lines) != 2 || lines[0]["executed"] != true || lines[0]["purpose"] != auditPurpose || lines[1]["outcome"] != "not_run" {
		t.Fatalf("got %v", lines)
	}
	for _, field := range strings.Fields(`seq time kind action_id user_id agent_id session_id credential_id audience scope resource
		policy_version purpose expires_at delegated_by delegation_scope depth tool args facts decision reason human_confirmation
		executed outcome status user_issuer agent_instance agent_chain host door code rule approval_id`) {
		for _, line := range lines {
			if _, ok := line[field]; !ok {
				t.Errorf("%v has no %s", line, field)
			}
		}
	}
	for flags, want := range map[string][]float64{
		"-n 1": {5}, "-n 0": nil, "--user ana -n 2": {3, 5}, "--user bob": nil, "--agent helper": {2, 3, 5}, "--decision deny": {5},
		"--service shop --decision allow": {3}, "--since 7d": {1, 2, 3, 5}, "--until 1h": nil, "--until 2001-02-03": nil,
		"--since 2999-01-01T00:00:00Z": nil, fmt.Sprint("--session ", lines[0]["session_id"]): {2, 3, 5},
		fmt.Sprint("--credential ", lines[0]["credential_id"]): {2, 3, 5}, fmt.Sprint("--action ", lines[0]["action_id"]): {3},
	} {
		var got []float64
		for _, line := range owner.Audit(strings.Fields(flags)...) {
			got = append(got, line["seq"].(float64))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got entries %v, want %v", flags, got, want)
		}
	}
	for _, slip := range []string{"--decision denied", "--kind htp", "--since lately", "-n -1", "--since 1h --until 2h", "verfy", "prune", "erase", "--user="} {
		wantAuditExit(t, owner.Run(strings.Fields("audit "+slip)...), 2, "--help")
	}
	wantAuditExit(t, agent.Run("audit", "erase", "--user", "ana"), 3, "owner")
	for _, form := range []string{"", "--table", "export", "export --format ocsf"} {
		out := owner.Must(strings.Fields("audit " + form)...)
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("audit %s can command a terminal: %q", form, out)
		}
	}
}

func TestAuditFollows(t *testing.T) {
	owner, agent := auditedHome(t)
	follow := owner.Start("audit", "--follow", "-n", "1")
	follow.WaitFor(`"seq":5`)
	agent.Must("get", "shop", "/items")
	follow.WaitFor(`"seq":6.*"outcome":"done"`)
	if r := follow.Stop(); strings.Count(r.Stdout, "\n") != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestAuditVerifiesAgainstCheckpoints(t *testing.T) {
	owner, agent := auditedHome(t)
	database := filepath.Join(owner.State, store.File)
	owner.WriteFile("kept/1.txt", "\ufeff"+strings.ReplaceAll(owner.Must("audit", "checkpoint"), "\n", "\r\n"))
	older, err := os.ReadFile(database)
	if err != nil {
		t.Fatal(err)
	}
	agent.Must("get", "shop", "/items")
	owner.WriteFile("kept/2.txt", owner.Must("audit", "checkpoint"))
	owner.WriteFile("none/.hidden", "")
	keyless := owner.With("PROCURA_KEY_FILE=" + filepath.Join(owner.Dir, "missing"))
	wantAuditExit(t, keyless.Run("audit", "verify"), 0, "no checkpoint")
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", "kept"), 0, "(2), up to entry 7")
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", "none"), 1, "holds no checkpoint")
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", "none/.hidden"), 1, "not a checkpoint")
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", ""), 2, "cannot be empty")

	if err := os.WriteFile(database, older, 0o600); err != nil {
		t.Fatal(err)
	}
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", "kept/1.txt"), 0, "up to entry 5")
	wantAuditExit(t, keyless.Run("audit", "verify", "--against", "kept"), 1, "entry 6 and all after it were cut off")
	db, err := driver.Open(database)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`UPDATE entries SET details = NULL WHERE seq = 3; UPDATE settings SET value = 'other' WHERE name = 'checkpoint key'`); err != nil {
		t.Fatal(err)
	}
	wantAuditExit(t, keyless.Run("audit", "verify"), 1, "entry 3")
	wantAuditExit(t, owner.Run("audit", "checkpoint"), 1, "was replaced")
}

func TestAuditExportVerifiesOfflineAfterErasing(t *testing.T) {
	owner, agent := auditedHome(t)
	auditor := testenv.Home(t)
	public := owner.Must("audit", "key")
	auditor.WriteFile("log.pub", public+"\r\n")
	wide, _ := xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().String(owner.Must("audit", "export", "--after", "2"))
	wantAuditExit(t, auditor.Run("audit", "verify", "--export", auditor.WriteFile("wide", wide), "--key", public), 0, "3 entries")

	owner.Must("audit", "erase", "--user", "ana")
	wantAuditExit(t, agent.Run("get", "shop", "/items"), 3, "revoked")
	if line := owner.Audit("--decision", "allow")[0]; line["erased"] != true || line["args"] != nil || line["outcome"] != "done" {
		t.Errorf("got %v", line)
	}
	owner.Must("audit", "prune", "--before", "0s")
	if lines := owner.Audit("--kind", "erasure"); len(lines) != 2 {
		t.Errorf("got %v", lines)
	}
	export := owner.Must("audit", "export")
	wantAuditExit(t, auditor.Run("audit", "verify", "--export", auditor.WriteFile("log", export), "--key", "log.pub"), 0, "logged erasure")
	auditor.WriteFile("log", strings.Replace(export, "deny", "allow", 1))
	wantAuditExit(t, auditor.Run("audit", "verify", "--export", "log", "--key", "log.pub"), 1, "entry 5 was edited")
	if _, err := os.Stat(auditor.State); err == nil {
		t.Error("verifying an export made a home")
	}
}

func TestAuditExportResumesAsOCSF(t *testing.T) {
	owner, agent := auditedHome(t)
	agent.Start("get", "shop", "/items?q=slow") // neither it nor what follows can be told yet
	testenv.Eventually(t, "the slow call is logged", func() bool { return len(owner.Audit("--kind", "http")) == 3 })
	agent.Must("get", "shop", "/items")
	type event struct {
		Type     int `json:"type_uid"`
		Action   int `json:"action_id"`
		Status   int `json:"status_id"`
		Metadata struct {
			Sequence int `json:"sequence"`
		} `json:"metadata"`
	}
	var got [][4]int
	for line := range strings.Lines(owner.Must("audit", "export", "--format", "ocsf", "--after", "1")) {
		var e event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		got = append(got, [4]int{e.Metadata.Sequence, e.Type, e.Action, e.Status})
	}
	if diff := cmp.Diff([][4]int{{2, 600399, 0, 1}, {3, 600302, 1, 1}, {5, 600300, 2, 2}}, got); diff != "" {
		t.Error(diff)
	}
}
