package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/testenv"
)

type hookInput = map[string]any

// A hookAnswer is any client's answer. Its Decision is empty if the hook said nothing.
type hookAnswer struct{ Decision, Reason, Command string }

func callHook(t *testing.T, home *testenv.Account, client, tool string, input hookInput) hookAnswer {
	t.Helper()
	request, _ := json.Marshal(hookInput{"session_id": "s1", "agent_id": "helper7", "cwd": home.Dir, "tool_name": tool, "tool_input": input})
	text := home.WithStdin(string(request)).Must("hook", client)
	var out struct {
		Decision, Reason   string
		HookSpecificOutput struct {
			PermissionDecision, PermissionDecisionReason string
			UpdatedInput, ToolInput                      struct{ Command string }
		}
	}
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &out, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatalf("the hook printed %q: %v", text, err)
	}
	s := out.HookSpecificOutput
	return hookAnswer{out.Decision + s.PermissionDecision, out.Reason + s.PermissionDecisionReason, s.UpdatedInput.Command + s.ToolInput.Command}
}

func TestHookAnswers(t *testing.T) {
	t.Parallel()
	home := testenv.UnprivilegedHome(t)
	home.WriteFile(".git/HEAD", "")
	home.WriteFile(".gitignore", ".env\n")
	home.WriteFile(".env", "")
	home.WriteFile("../other/.env", "")
	home.WriteFile(filepath.Join(home.Home, ".kube/config"), "")
	patch := func(lines ...string) hookInput {
		return hookInput{"command": "*** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch"}
	}
	type call struct {
		client, tool     string
		input            hookInput
		decision, reason string
	}
	for approval, calls := range map[string][]call{
		"dangerous": {
			{"claude", "Bash", hookInput{"command": "ls"}, "allow", "only reads"},
			{"codex", "Bash", hookInput{"command": "ls"}, "", ""},
			{"claude", "Bash", hookInput{"command": "touch a"}, "ask", "writes to a"},
			{"claude", "Monitor", hookInput{"command": "mkdir a"}, "deny", "blocked"},
			{"claude", "PowerShell", hookInput{"command": "ls"}, "ask", "cannot read"},
			{"gemini", "run_shell_command", hookInput{"command": "touch b"}, "deny", "procura approve apr_"},
			{"gemini", "run_shell_command", hookInput{"command": "cat config", "dir_path": home.Home + "/.kube"}, "deny", "credentials"},
			{"gemini", "read_file", hookInput{"file_path": "@.env"}, "deny", "credentials"},
			{"claude", "Read", hookInput{"file_path": ".gitignore"}, "allow", ""},
			{"claude", "Read", hookInput{"file_path": home.State + "/anything"}, "deny", "blocked"},
			{"claude", "Edit", hookInput{"file_path": "~/.claude/settings.json"}, "deny", "blocked"},
			{"claude", "Grep", hookInput{"pattern": "x"}, "allow", ""},
			{"claude", "Grep", hookInput{"pattern": "x", "glob": "*.go"}, "allow", ""},
			{"claude", "Grep", hookInput{"pattern": "x", "glob": "*"}, "ask", "credentials"},
			{"claude", "Grep", hookInput{"pattern": "x", "path": ".env"}, "ask", "credentials"},
			{"opencode", "grep", hookInput{"pattern": "x", "path": "../other"}, "deny", "credentials"},
			{"claude", "WebFetch", hookInput{"url": "x"}, "", ""},
			{"claude", "mcp__files__write", nil, "", ""},
			{"gemini", "web_fetch", nil, "", ""},
		},
		"confined": {
			{"claude", "Write", hookInput{"file_path": "new.go"}, "allow", ""},
			{"claude", "Write", hookInput{"file_path": ".git/hooks/pre-commit"}, "ask", ""},
			{"claude", "Write", hookInput{"file_path": "~/elsewhere"}, "ask", ""},
			{"codex", "apply_patch", patch("*** Add File: new.go", "+x"), "", ""},
			{"codex", "apply_patch", patch("*** Delete File: old.go"), "deny", "deletes"},
			{"codex", "apply_patch", patch("*** Update File: x.go", "  *** Move to: "+home.Home+"/.codex/hooks.json"), "deny", "blocked"},
		},
		"always": {{"claude", "Bash", hookInput{"command": "ls"}, "ask", "always"}},
		"never":  {{"claude", "Bash", hookInput{"command": "touch c"}, "deny", "policy_never"}},
	} {
		home.Apply("version: 1\nshell: {approval: " + approval + ", blocked: [mkdir]}\n")
		for _, c := range calls {
			if got := callHook(t, home, c.client, c.tool, c.input); got.Decision != c.decision || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("%s, %s %s %v: got %+v, want %q for %q", approval, c.client, c.tool, c.input, got, c.decision, c.reason)
			}
		}
	}
	textHas(t, fmt.Sprint(lastShellLine(home)["facts"]), "client_session:s1", "sub_agent:helper7")
}

// A file tool runs in the client, where no sandbox keeps /tmp private or a file read-only.
func TestAFileToolWritesUnaskedOnlyWhatACommandCouldChange(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "confined")
	home.WriteFile(".git/config", "[core]\n\thooksPath = scripts/hooks\n[include]\n\tpath = ../team.cfg\n")
	elsewhere := filepath.Join(testenv.TempDir(t), "new")
	program, err := os.ReadFile(testenv.Binary(t))
	own := home.WriteFile("bin/procura", string(program))
	if err := errors.Join(err, os.Chmod(own, 0o755), os.Symlink(elsewhere, filepath.Join(home.Dir, "link"))); err != nil {
		t.Fatal(err)
	}
	const outside, later = "outside the project", "run later"
	for file, why := range map[string]string{
		elsewhere: outside, "link": outside, "scripts/hooks/pre-push": later, "team.cfg": later, "lib/.git/config": later, own: later,
		"scripts/build.sh": `"allow"`,
	} {
		request, _ := json.Marshal(hookInput{"cwd": home.Dir, "tool_name": "Write", "tool_input": hookInput{"file_path": file}})
		cmd := home.Command(own, "hook", "claude")
		cmd.Stdin = bytes.NewReader(request)
		if answer := testenv.Must(t, cmd); !strings.Contains(answer, why) || strings.Contains(answer, `"ask"`) == (why == `"allow"`) {
			t.Errorf("%s: want %s, got %s", file, why, answer)
		}
	}
}

func TestAnApprovedWriteCoversItsContent(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	write := func(content string) hookAnswer {
		return callHook(t, home, "opencode", "write", hookInput{"filePath": "a.txt", "content": content})
	}
	textHas(t, home.Approve(approvalIn(write("one").Reason)), "a.txt")
	for _, want := range [][2]string{{"two", "deny"}, {"one", "allow"}, {"one", "deny"}} {
		if got := write(want[0]); got.Decision != want[1] {
			t.Errorf("writing %q: %+v, want %s", want[0], got, want[1])
		}
	}
}

func TestHookFailsClosed(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	for _, input := range []string{
		"", "null", "{}", "[]", `{"tool_name":"Bash"`, `{"tool_name":"Bash"}`, `{"tool_name":"Bash","tool_input":{"command":["ls"]}}`,
		`{"tool_name":"Bash","tool_input":{"command":"touch x","command":"ls"}}`, `{"tool_name":"apply_patch","tool_input":{"command":"x"}}`,
	} {
		exitsWith(t, home.WithStdin(input).Run("hook", "codex"), 2, "could not check")
	}
	read := home.WithStdin(`{"tool_name":"Bash","tool_input":{"command":"ls"}}`)
	exitsWith(t, read.With("PROCURA_HOME="+home.WriteFile("a file", "")).Run("hook", "codex"), 2, "could not check")
	exitsWith(t, read.WithToken("pra_x").With(fmt.Sprint("PROCURA_URL=http://127.0.0.1:", testenv.FreePort(t))).Run("hook", "codex"), 2, "could not check")
	exitsWith(t, read.WithToken("").Run("hook", "codex"), 0, `"deny"`, "invalid_token")
}

func TestHookGivesUpBeforeItsClientDoes(t *testing.T) {
	never, open, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer open.Close()
	waits := testenv.Home(t).Command("procura", "hook", "codex")
	waits.Stdin = never
	p := testenv.Start(t, waits)
	t.Parallel() // only now, so that its deadline passes while other tests run
	exitsWith(t, p.Wait(), 2, "no decision within")
}

func TestARewrittenCommandCarriesNoAuthority(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	bash := func(client, command string) hookAnswer {
		return callHook(t, home, client, "Bash", hookInput{"command": command})
	}
	run := func(command string) testenv.Result { return testenv.Run(t, home.Command("bash", "-c", command)) }

	textHas(t, bash("claude", "ls").Reason, "Procura: it goes through procura exec")
	allowed := bash("codex", "touch one two").Command
	exitsWith(t, run(allowed), 0)
	exitsWith(t, run(strings.Replace(allowed, "touch one", "rm one", 1)), 126, "approval_required")

	asked := bash("claude", "rm one")
	if asked.Decision != "ask" || bash("claude", asked.Command).Decision != "deny" || bash("claude", "procura resume apr_x 'rm one'").Decision != "deny" {
		t.Errorf("the agent itself may run what follows a yes: %+v", asked)
	}
	exitsWith(t, run(asked.Command), 0)
	filesAbsent(t, home, "one")
	exitsWith(t, run(asked.Command), 126, "spent")
	exitsWith(t, run(strings.Replace(bash("claude", "rm -f three").Command, "three", "two", 1)), 126, "approval_required")

	// Where the client cannot ask, the hook leaves the yes for exec to spend.
	id := approvalIn(bash("codex", "rm -f two").Reason)
	exitsWith(t, home.Run("resume", id, "rm -f two"), 126, "blocked")
	fileHolds(t, home, "two", "")
	home.Approve(id)
	exitsWith(t, run(bash("codex", "rm -f two").Command), 0)
	filesAbsent(t, home, "two")

	exitsWith(t, run(bash("claude", `procura exec --unconfined 'touch ~/outside'`).Command), 0)
	fileHolds(t, home.In(home.Home), "outside", "")
	if got := bash("claude", "cd .."); got.Decision != "allow" || got.Command != "" {
		t.Errorf("a change of folder would be forgotten: %+v", got)
	}
}

func TestCodexCannotAnswerExecsQuestion(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	command := callHook(t, home, "codex", "Bash", hookInput{"command": "procura exec 'touch made' | head"}).Command
	textHas(t, testenv.StartOnTerminal(t, home.Command("bash", "-c", command)).Wait().Stdout, "approval_required")
	textHas(t, callHook(t, home, "codex", "Bash", hookInput{"command": "env -u PROCURA_BY_ID procura exec 'touch made'"}).Reason, "blocked")
}

func TestCodexOpensNoPagerUnasked(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	textHas(t, callHook(t, home, "codex", "Bash", hookInput{"command": "git log | less"}).Reason, "opens a pager")
	textHas(t, callHook(t, home, "claude", "Bash", hookInput{"command": "git log | less"}).Decision, "allow")
}

func TestAFileToolAsksForKeysInSettings(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	for text, want := range map[string]string{`{"env": {"A_TOKEN": "${A}"}}`: "allow", `{"env": {"A_TOKEN": "made-up-4f9a2c"}}`: "ask"} {
		textHas(t, callHook(t, home, "claude", "Read", hookInput{"file_path": home.WriteFile(".mcp.json", text)}).Decision, want)
	}
}

func TestDoctorSaysWhetherAHookIsActive(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	for _, client := range []string{"claude", "codex", "gemini", "opencode"} {
		home.Must("setup", client)
		exitsWith(t, home.Run("setup", client), 0, "Nothing had to change")
		textHas(t, home.Must("doctor"), fmt.Sprintf("%-9s the hook is active", client))
	}
	home.WriteFile(".claude/settings.local.json", `{"disableAllHooks": true}`)
	home.WriteFile(".gemini/settings.json", `{"hooksConfig": {"enabled": false}}`)
	home.WriteFile(filepath.Join(home.Home, ".codex/config.toml"), "")
	home.Must("setup", "opencode", "--remove")
	exitsWith(t, home.Run("doctor"), 1, "FIX  claude", "FIX  gemini", "FIX  codex", "opencode  no hook")
}

func TestHooksLeaveTheStoreSmallAndWhole(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	database := filepath.Join(home.State, "procura.db")
	reads := func(n int) {
		for range n {
			callHook(t, home, "claude", "Bash", hookInput{"command": "ls"})
		}
	}
	reads(40)
	if info, err := os.Stat(database + "-wal"); err == nil && info.Size() > 256<<10 {
		t.Errorf("the write-ahead log has grown to %d bytes", info.Size())
	}
	if n := len(shellLines(home)); n != 40 {
		t.Errorf("40 calls left %d entries", n)
	}
	reads(2)
	if err := os.Remove(database); err != nil {
		t.Fatal(err)
	}
	reads(1)
	if home.Must("audit", "verify"); len(shellLines(home)) != 1 {
		t.Error("a new database took entries from the old one's write-ahead log")
	}
}

func TestCommandsAreDecidedAgainFromTheLog(t *testing.T) {
	t.Parallel()
	home := shellHome(t, "dangerous")
	for _, command := range []string{"ls", "echo kept", "touch made", "mkdir made"} {
		home.Run("exec", command)
	}
	bundle := home.WriteFile("bundle.json", home.Must("bundle", fmt.Sprint(lastShellLine(home)["session_id"])))
	home.Must("replay", bundle)
	stricter := home.WriteFile("new.yaml", "version: 1\nshell: {blocked: [mkdir, ls]}\n")
	exitsWith(t, home.Run("replay", bundle, "--policy", stricter), 1, fmt.Sprint(shellLines(home)[0]["action_id"]))
}
