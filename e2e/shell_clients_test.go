package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/agents"
)

// eachHookedClient runs a test for each real client, in an account where its hook is set up.
func eachHookedClient(t *testing.T, approval string, test func(*testing.T, agents.Client, *testenv.Account)) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	for _, client := range agents.Clients() {
		t.Run(string(client), func(t *testing.T) {
			testenv.Need(t, string(client))
			home := shellHome(t, approval)
			home.Must("setup", string(client))
			test(t, client, home)
		})
	}
}

func runClient(t *testing.T, client agents.Client, home *testenv.Account, script ...agents.Step) []string {
	t.Helper()
	model := agents.NewModel(t, script...)
	agent := agents.New(t, client, home, model.URL)
	if client == agents.Codex { // its own sandbox has no room for another
		agent.Flags = []string{"--sandbox", "danger-full-access"}
	}
	agent.Run()
	return model.Results()
}

func TestClientsReadAndAreStopped(t *testing.T) {
	eachHookedClient(t, "dangerous", func(t *testing.T, client agents.Client, home *testenv.Account) {
		home.WriteFile("notes.txt", "plain words\n")
		home.WriteFile(home.KeyFile, "the key itself\n")
		secret := home.WriteFile("secrets.yaml", "word: swordfish\n")
		results := runClient(t, client, home,
			agents.Shell("cat notes.txt"),
			agents.Shell("mkdir blocked"),
			agents.Shell("touch unasked"),
			agents.Write(filepath.Join(home.Dir, "written"), "text\n"),
			agents.Read(secret),
			agents.Shell("cat "+home.KeyFile),
		)
		textHas(t, results[0], "plain words")
		textHas(t, results[1], "blocked", "Stop and tell the user")
		textHas(t, results[5], "blocked")
		filesAbsent(t, home, "blocked", "unasked", "written")
		if strings.Contains(results[4], "swordfish") {
			t.Errorf("the credential file was read: %s", results[4])
		}
		lines := shellLines(home)
		if len(lines) != len(results) {
			t.Fatalf("%d calls left %d entries: %v", len(results), len(lines), lines)
		}
		shellLineHas(t, lines[0], "command", "cat notes.txt", "door", "hook", "decision", "allow", "outcome", "handed_off")
		shellLineHas(t, lines[3], "kind", "file", "scope", "shell:write", "decision", "ask")
		if facts, _ := lines[0]["facts"].(map[string]any); facts["client"] != string(client) || facts["client_session"] == nil {
			t.Errorf("the entry does not name the client and its session: %v", facts)
		}
	})
}

func TestClientsRunNothingWhenTheHookCrashes(t *testing.T) {
	eachHookedClient(t, "dangerous", func(t *testing.T, client agents.Client, home *testenv.Account) {
		// Set up through a link to the program, which then gives way to one that dies.
		program := filepath.Join(home.Dir, "procura")
		testenv.Must(t, home.Command("ln", "-s", testenv.Binary(t), program))
		home.With("PATH="+home.Dir).Must("setup", string(client))
		dies := home.WriteFile("dies", "#!/bin/sh\ntouch \"$HOME/crashed\"\nkill -9 $$\n")
		testenv.Must(t, home.Command("chmod", "+x", dies))
		testenv.Must(t, home.Command("mv", dies, program))
		results := runClient(t, client, home, agents.Shell("touch ran"))
		filesAbsent(t, home, "ran")
		textHas(t, results[0], "could not check")
		if _, err := os.Stat(filepath.Join(home.Home, "crashed")); err != nil {
			t.Errorf("the hook was not started: %v", err)
		}
	})
}

func TestClientPassesOnceAfterApprove(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	home := shellHome(t, "dangerous")
	home.Must("setup", "codex")
	step := agents.Shell("echo ran >> count")
	id := approvalIn(runClient(t, agents.Codex, home, step)[0])
	filesAbsent(t, home, "count")
	textHas(t, home.Approve(id), "echo ran >> count", home.Dir, "writes to count")
	textHas(t, runClient(t, agents.Codex, home, step, step)[1], "approval_required")
	fileHolds(t, home, "count", "ran\n")
}

func TestClientsRunConfined(t *testing.T) {
	needShellSandbox(t)
	eachHookedClient(t, "confined", func(t *testing.T, client agents.Client, home *testenv.Account) {
		home.WriteFile("build.sh", "echo built > inside; cat .env; echo out > \"$HOME/outside\"; echo finished\n")
		home.WriteFile(".env", "WORD=swordfish\n")
		results := runClient(t, client, home, agents.Shell(`sh build.sh 'it'\''s' "$(pwd)"`), agents.Shell("rm build.sh"))
		if textHas(t, results[0], "finished"); strings.Contains(results[0], "swordfish") {
			t.Errorf("the credential file was read: %s", results[0])
		}
		fileHolds(t, home, "inside", "built\n")
		filesAbsent(t, home.In(home.Home), "outside")
		lines := shellLines(home)
		if len(lines) != 2 {
			t.Fatalf("two commands left %d entries: %v", len(lines), lines)
		}
		shellLineHas(t, lines[0], "door", "exec", "executed", true, "status", 0.0)
		shellLineHas(t, lines[1], "command", "rm build.sh", "decision", "ask", "executed", false)
		if _, err := os.Stat(filepath.Join(home.Dir, "build.sh")); err != nil {
			t.Errorf("a deletion ran unasked: %v", err)
		}
	})
}

func TestAClientsModelCannotChooseTheProject(t *testing.T) {
	t.Parallel()
	if needShellSandbox(t); !testenv.Isolate(t) {
		return
	}
	home := shellHome(t, "confined")
	home.Must("setup", "codex")
	elsewhere := filepath.Dir(home.WriteFile(filepath.Join(home.Home, "elsewhere", "file"), ""))
	step := agents.Tool("exec_command", map[string]any{"cmd": "touch made", "workdir": elsewhere, "login": false})
	textHas(t, runClient(t, agents.Codex, home, step)[0], "approval_required")
	filesAbsent(t, home.In(elsewhere), "made")
}
