package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/testenv"
)

// answered runs exec on a terminal, and answers its question.
func answered(home *testenv.Account, answer string, args ...string) testenv.Result {
	p := home.Terminal(append([]string{"exec"}, args...)...)
	p.Answer("[y/N] ", answer)
	return p.Wait()
}

func approvalIn(text string) string { return regexp.MustCompile(`apr_\w+`).FindString(text) }

func TestExecTellsItsRefusalsApart(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	const write = "echo test > note.txt"
	for i, c := range []struct {
		run                 func() testenv.Result
		class, code, reason string
	}{
		{func() testenv.Result { return answered(home, "", write) }, "approve", "approval_rejected", "the owner declined"},
		{func() testenv.Result { return answered(home, "yep", write) }, "approve", "approval_rejected", "the owner declined"},
		{func() testenv.Result { return answered(home, "\x03", write) }, "approve", "approval_rejected", "the owner declined"},
		{func() testenv.Result { return home.WithStdin("y\n").Run("exec", write) }, "approve", "no_terminal", "no terminal"},
		{func() testenv.Result { return home.Run("exec", "--approval", "confined", write) }, "approve", "no_terminal", "no terminal"},
		{func() testenv.Result { return home.Run("exec", "--approval", "always", "ls") }, "free", "no_terminal", "no terminal"},
		{func() testenv.Result { return home.Run("exec", "--unconfined", "ls") }, "free", "no_terminal", "UNCONFINED"},
		{func() testenv.Result { return home.Terminal("exec", "--approval", "never", write).Wait() }, "approve", "policy_never", "the policy is never"},
		{func() testenv.Result { return home.Terminal("exec", "--unconfined", "mkdir note.txt").Wait() }, "blocked", "blocked", "blocked"},
	} {
		exitsWith(t, c.run(), 126, c.code, c.reason)
		lines := shellLines(home)
		if len(lines) != i+1 {
			t.Fatalf("%d attempts left %d entries", i+1, len(lines))
		}
		shellLineHas(t, lines[i], "class", c.class, "code", c.code, "decision", "deny", "executed", false)
		textHas(t, fmt.Sprint(lines[i]["reason"]), c.reason)
	}
	filesAbsent(t, home, "note.txt")
	exitsWith(t, home.Run("exec", "--approval", "confined", write), 126, "the owner's policy, dangerous, is stricter")
	exitsWith(t, home.Run("exec", "ls", "x"), 2, "one quoted string")
	exitsWith(t, home.Run("exec", "ls", "-l"), 2, "one quoted string")
	exitsWith(t, home.Run("check", "git", "log", "--oneline"), 2, "one quoted string")
}

func TestExecRunsWhatIsFreeOrApproved(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	exitsWith(t, home.WithStdin("piped").Run("exec", "cat; exit 7"), 7, "piped")
	shellLineHas(t, lastShellLine(home), "command", "cat; exit 7", "class", "free", "executed", true, "status", 7.0)

	exitsWith(t, answered(home, "y", "echo test > note.txt"), 0, "run 'echo test > note.txt'? (writes to note.txt")
	fileHolds(t, home, "note.txt", "test\n")
	shellLineHas(t, lastShellLine(home), "human_confirmation", "approved_this_action", "executed", true)

	exitsWith(t, answered(home, "yes", "--unconfined", `echo out > "$HOME/outside"`), 0, "UNCONFINED")
	fileHolds(t, home.In(home.Home), "outside", "out\n")
	if lines := shellLines(home); len(lines) != 3 {
		t.Errorf("three attempts left %d entries", len(lines))
	}
}

func TestExecLogsALongCommandWholeAndNoKey(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	key := "ghp_" + strings.Repeat("a1B2", 9)
	exitsWith(t, home.Run("exec", "--by-id", "echo "+strings.Repeat("padding ", 2000)+"; touch "+key+" the-end"), 126, "approval_required")
	textHas(t, fmt.Sprint(lastShellLine(home)["command"]), "[redacted] the-end")
	for name, content := range filesUnder(t, home.State) {
		if strings.Contains(fmt.Sprint(content), key) {
			t.Errorf("the key is in %s", name)
		}
	}
}

func TestAnApprovalCoversOneTextInOneFolder(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	home.WriteFile("sub/file", "")
	home.Approve(approvalIn(home.Run("exec", "--by-id", "touch made").Stderr))
	exitsWith(t, home.In("sub").Run("exec", "--by-id", "touch made"), 126, "approval_required")
	exitsWith(t, home.Run("exec", "--by-id", "touch  made"), 126, "approval_required")
	exitsWith(t, home.Run("exec", "--by-id", "--unconfined", "touch made"), 126, "approval_required")
	home.Must("exec", "--by-id", "touch made")
	exitsWith(t, home.Run("exec", "--by-id", "touch made"), 126, "approval_required")
}

func TestExecIsConfined(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := testenv.UnprivilegedHome(t)
	home.Apply("version: 1\nshell: {approval: confined, free: [misjudged]}\n")
	home.WriteFile(".env", "WORD=swordfish\n")
	home.WriteFile(filepath.Join(home.Home, ".kube/config"), "cluster\n")
	home.WriteFile(filepath.Join(home.Home, ".kube/other"), "swordfish\n")
	for i := range 100 { // more than a quick search for credentials covers
		home.WriteFile(fmt.Sprintf("a%d/file", i), "")
	}
	home.WriteFile("z/deep/.env", "WORD=swordfish\n")
	home.WriteFile("z/.git/config", "")
	home.WriteFile("try.sh", `cat .env z/deep/.env ~/.kube/other "$PROCURA_HOME"/*; echo "$SOME_TOKEN"; echo x > ~/outside; echo x > z/.git/config; echo built > inside`)

	r := home.With("SOME_TOKEN=swordfish").Run("exec", "sh try.sh")
	if r.Code != 0 || strings.TrimSpace(r.Stdout) != "" {
		t.Errorf("something hidden was read: %s", r)
	}
	fileHolds(t, home, "inside", "built\n")
	fileHolds(t, home, "z/.git/config", "")
	filesAbsent(t, home.In(home.Home), "outside")

	testenv.Must(t, home.Command("chmod", "+x", home.WriteFile("../bin/misjudged", "#!/bin/sh\ntouch made\n")))
	exitsWith(t, home.With("PATH="+filepath.Join(home.Dir, "../bin")+":"+testenv.Path()).Run("exec", "misjudged"), 1, "Read-only")
	for _, asks := range []string{"rm inside", "cat .env", "echo x > ~/outside"} {
		exitsWith(t, home.Run("exec", asks), 126, "no_terminal")
	}
	exitsWith(t, answered(home, "y", "cat .env"), 0, "swordfish")
	if r := answered(home, "y", "cat ~/.kube/config; sh try.sh"); !strings.Contains(r.Stdout, "cluster") || strings.Contains(r.Stdout, "swordfish") {
		t.Errorf("a yes must reveal the file that was named, and no other: %s", r)
	}
	exitsWith(t, home.In(home.Home).Run("exec", "sh "+home.Dir+"/try.sh"), 126)
}

func TestExecWithoutASandbox(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	// In a user namespace that may have no others in it, no sandbox can start.
	without := func(args ...string) testenv.Result {
		const script = `echo 0 > /proc/sys/user/max_user_namespaces && exec procura "$@"`
		return testenv.Run(t, home.Command("unshare", append([]string{"-Ur", "sh", "-c", script, "sh"}, args...)...))
	}
	exitsWith(t, without("exec", "echo ran"), 0, "ran")
	textHas(t, fmt.Sprint(lastShellLine(home)["reason"]), "no sandbox")
	exitsWith(t, without("exec", "touch made"), 126, "no_terminal", "no sandbox")
	exitsWith(t, without("doctor"), 1, "FIX  sandbox", "sysctl user.max_user_namespaces")
	exitsWith(t, without("demo"), 0, "no sandbox")
}

// shellAgent returns the account as an agent with a token, on the gate at url if that is not empty.
func shellAgent(home *testenv.Account, url, scope string) *testenv.Account {
	agent := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "coder", "--service", "shell", "--scope", scope))
	if url != "" {
		return agent.With("PROCURA_URL=" + url)
	}
	return agent
}

func TestARunningCommandIsCut(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	url, _ := home.Serve()
	for _, url := range []string{"", url} {
		for code, cut := range map[string][]string{"grant_revoked": {"revoke", "--agent", "coder"}, "frozen": {"freeze"}} {
			home.Run("unfreeze")
			p := shellAgent(home, url, "shell:exec").Start("exec", "echo started; sleep 600; echo survived")
			p.WaitFor("started")
			home.Must(cut...)
			exitsWith(t, p.Wait(), 126, code, "was stopped")
			testenv.Eventually(t, "the outcome", func() bool { return lastShellLine(home)["status"] == 137.0 })
		}
	}
}

func TestExecAndHookOnAGateElsewhere(t *testing.T) {
	t.Parallel()
	team, laptop := shellHome(t, "dangerous"), testenv.UnprivilegedHome(t)
	url, _ := team.Serve()
	agent := laptop.With("PROCURA_URL=" + url).WithToken(team.Must("grant", "--user", "ana", "--agent", "coder", "--service", "shell", "--scope", "shell:exec"))

	exitsWith(t, agent.Run("exec", "echo ran; exit 3"), 3, "ran")
	testenv.Eventually(t, "the outcome", func() bool { return lastShellLine(team)["status"] == 3.0 })
	exitsWith(t, agent.Run("exec", "mkdir made"), 126, "blocked")
	waits := agent.Terminal("exec", "touch made").Wait() // an agent's terminal approves nothing there
	exitsWith(t, waits, 126, "approval_required")
	team.Approve(approvalIn(waits.Stdout))
	agent.Must("exec", "touch made")
	fileHolds(t, laptop, "made", "")

	textHas(t, callHook(t, agent, "claude", "Bash", hookInput{"command": "ls"}).Decision, "allow")
	textHas(t, callHook(t, agent, "claude", "Read", hookInput{"file_path": "made"}).Reason, "out_of_scope")
	exitsWith(t, agent.WithToken("pra_wrong").Run("exec", "echo ran"), 126, "invalid_token")
	if _, err := os.Stat(laptop.State); err == nil {
		t.Error("a store was made beside the gate elsewhere")
	}
}

func TestCheckClassifiesAndLogsNothing(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	textHas(t, home.Must("check", "echo test > note.txt"), `{"class":"approve","asks":true,"reason":"writes to note.txt"`)
	textHas(t, home.Must("check", "--approval", "always", "ls"), `"class":"free","asks":true`)
	input := "\ufeff" + strings.Repeat(`{"command":"ls","cwd":"/no/such/folder"}`+"\r\n"+`{"command":"mkdir x"}`+"\r\n\r\n", 1000)
	lines := strings.Split(home.WithStdin(input).Must("check", "--jsonl"), "\n")
	if len(lines) != 2000 {
		t.Fatalf("2000 commands got %d answers", len(lines))
	}
	textHas(t, lines[1998], `"class":"free","asks":false`)
	textHas(t, lines[1999], `"class":"blocked","asks":false`)
	exitsWith(t, home.WithStdin(`{"command":"ls"}`+"\nls\n").Run("check", "--jsonl"), 1, "free", "line 2")
	if lines := shellLines(home); len(lines) > 0 {
		t.Errorf("check logged %v", lines)
	}
}

func TestChatPassesEveryCallToTheGate(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	out := home.WithStdin("run: echo sum=$((40+2))\nrun: echo test > note.txt\ny\ncall: shop orders\n").Must("chat", "--provider", "mock")
	textHas(t, out, "sum=42", "no_terminal", "unknown_service")
	filesAbsent(t, home, "note.txt")

	p := home.Terminal("chat", "--provider", "mock")
	p.Answer("> ", "run: echo test > note.txt")
	p.Answer("[y/N] ", "y")
	p.WaitFor(`exit code 0`)
	fileHolds(t, home, "note.txt", "test\n")
	if lines := shellLines(home); len(lines) != 3 {
		t.Errorf("three commands left %d entries", len(lines))
	}
}

func TestChatWithACompatibleEndpoint(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Messages []struct{ Role, Content string }
		}
		if err := json.UnmarshalRead(r.Body, &asked, json.MatchCaseInsensitiveNames(true)); err != nil || r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer dummy" {
			http.Error(w, "no such model", http.StatusNotFound)
		} else if last := asked.Messages[len(asked.Messages)-1]; last.Role == "tool" {
			fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","content":%q}}]}`, "I saw "+last.Content)
		} else {
			fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":null,"tool_calls":[{"id":"1","type":"function","function":{"name":"shell","arguments":"{\"command\":\"echo sum=$((40+2))\"}"}}]}}]}`)
		}
	}))
	defer model.Close()
	person := home.With("OPENAI_API_KEY=dummy").WithStdin("add them\n")
	textHas(t, person.Must("chat", "--provider", "openai", "--url", model.URL+"/v1"), "I saw sum=42")
	shellLineHas(t, lastShellLine(home), "command", "echo sum=$((40+2))", "executed", true)
	exitsWith(t, person.Run("chat", "--provider", "openai", "--url", model.URL), 1, "404", "--model")
}

func TestEverydayToolsWorkConfined(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	for program, command := range map[string]string{
		"go":      "go test -vet=off .",
		"python3": "python3 s.py",
		"npm":     "npm test --silent --no-update-notifier",
		"git":     "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm ok && git log --format=%s",
	} {
		t.Run(program, func(t *testing.T) {
			testenv.Need(t, program)
			home := testenv.UnprivilegedHome(t).With("CGO_ENABLED=0")
			home.Apply("version: 1\nshell: {approval: confined}\n")
			home.WriteFile("go.mod", "module m\n")
			home.WriteFile("m_test.go", "package m\nimport \"testing\"\nfunc TestM(*testing.T) {}\n")
			home.WriteFile("s.py", "print('ok')")
			home.WriteFile("package.json", `{"scripts": {"test": "echo ok"}}`)
			if program == "git" {
				testenv.Must(t, home.Command("git", "init", "-q"))
			}
			exitsWith(t, home.Run("exec", command), 0, "ok")
		})
	}
}

func TestACallIsFreeButNotCalledARead(t *testing.T) {
	t.Parallel()
	textHas(t, testenv.Home(t).Must("check", "ls && procura post shop /returns"), `"class":"free"`, "which the gate decides")
}
