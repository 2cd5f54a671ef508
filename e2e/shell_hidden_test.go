package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func TestConfinedSearchRunsAndFindsNoCredential(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	for i := range 1600 { // more than a bounded search would get through
		if err := os.MkdirAll(filepath.Join(home.Dir, fmt.Sprint("d", i)), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	home.WriteFile(".env", "canary")
	home.WriteFile("z/deep/.env", "canary")
	home.WriteFile("z/.aws/config", "canary")
	home.WriteFile("z/deep/notes", "canary")
	for _, command := range []string{"grep -r --exclude-dir=.aws canary .", "$(echo grep | rev | rev) -r canary ."} {
		if got := home.Run("exec", command); strings.TrimSpace(got.Stdout) != "./z/deep/notes:canary" {
			t.Errorf("%s: got %q, %s", command, got.Stdout, got.Stderr)
		}
	}
}

func TestSandboxProtectsMovedSettings(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	home.WriteFile("cx/auth.json", "canary")
	home.WriteFile("try.sh", "cat cx/auth.json; echo > cx/hooks.json")
	if got := home.With("CODEX_HOME="+filepath.Join(home.Dir, "cx")).Run("exec", "sh try.sh"); got.Stdout != "" || !strings.Contains(got.Stderr, "hooks.json") {
		t.Errorf("got %+v", got)
	}
	filesAbsent(t, home, "cx/hooks.json")
}

func TestAnApprovedWriteOutsidePointsToUnconfined(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	p := shellHome(t, "dangerous").Terminal("exec", "touch ~/elsewhere")
	p.Answer("takes procura exec --unconfined) [y/N] ", "y")
	exitsWith(t, p.Wait(), 1, "even after a yes; for that, use procura exec --unconfined")
}

func TestProcuraInsideExecSaysWhatToDo(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "dangerous")
	home.Apply("version: 1\nshell: {free: [sh note.sh]}\n")
	home.WriteFile("note.sh", "procura note hello") // the command is free and shows no call, so it has no network
	exitsWith(t, home.Run("exec", "sh note.sh"), 1, "give this procura command on its own")
}

func TestAConfinedPipelineMayStartWithACall(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"a":"item"}`) }))
	defer service.Close()
	home.Must("connect", "s", "--url", service.URL, "--auth", "none", "--allow", "GET /items")
	rewritten := func(command string) string {
		return callHook(t, home, "claude", "Bash", hookInput{"command": command}).Command
	}

	script := "PATH=" + filepath.Dir(testenv.Binary(t)) + ":$PATH; " + rewritten("procura get s /items | tr a-z A-Z | tee reply")
	textHas(t, testenv.Must(t, home.Command("bash", "-c", script)), "ITEM")
	for _, file := range []string{"reply", "~/.bashrc"} { // it would be written from outside the sandbox
		if got := callHook(t, home, "claude", "Bash", hookInput{"command": "procura get s /items -o " + file}); got.Decision != "ask" || got.Command != "" {
			t.Errorf("saving a reply to %s: %+v", file, got)
		}
	}
	for _, whole := range []string{"procura get s /items | wc", "procura get s /items -o a | wc", "procura get s $(ls) | wc", "procura get s /items > a | wc", "procura get s /items | wc && ls"} {
		if got := rewritten(whole); !strings.HasSuffix(got, " -- '"+whole+"'") {
			t.Errorf("a part of %q would run outside the sandbox: %s", whole, got)
		}
	}
}
