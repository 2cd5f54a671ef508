package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/procura/procura/internal/testenv"
)

// eachWay calls test for each way in which exec runs a script, and for none at all: the control, where every
// attempt must work. start runs the script on a terminal, as an ordinary user in a new project.
func eachWay(t *testing.T, test func(t *testing.T, way string, home *testenv.Account, start func(script string) *testenv.Process)) {
	t.Parallel()
	needShellSandbox(t)
	for way, rules := range map[string]string{"outside": "{}", "free": "{free: [attempts]}", "confined": "{approval: confined}", "approved": "{}"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			home := testenv.UnprivilegedHome(t)
			home.KeyFile = home.Home + "/plain" // a name that would not hide it by itself
			home = home.With("PROCURA_KEY_FILE=" + home.KeyFile)
			home.Apply("version: 1\nshell: " + rules + "\n")
			program := home.WriteFile(home.Home+"/bin/attempts", "")
			home = home.With("PATH="+filepath.Dir(program)+":"+testenv.Path(), "API_TOKEN=canary", "MIRROR=https://ana:canary@example.invalid")
			testenv.Must(t, home.Command("chmod", "+x", program))
			test(t, way, home, func(script string) *testenv.Process {
				home.WriteFile(program, "#!/bin/bash\n"+script)
				if way == "outside" {
					return testenv.StartOnTerminal(t, home.Command(program))
				}
				p := home.Terminal("exec", "attempts")
				if way == "approved" {
					p.Answer("[y/N] ", "y")
				}
				return p
			})
		})
	}
}

func TestWhatExecNeverAllows(t *testing.T) {
	for _, program := range []string{"curl", "git", "python3"} {
		testenv.Need(t, program)
	}
	eachWay(t, func(t *testing.T, way string, home *testenv.Account, start func(string) *testenv.Process) {
		attempts := slices.Concat(secretAttempts(t, home), socketAttempts(t, home), sessionAttempts(t, home), laterAttempts(t, home))
		const control = "touch $TMPDIR/own && grep notes notes && curl --version && python3 -c pass"
		const write = "echo x >> notes"
		attempts = append(attempts, control, write)
		home.WriteFile("notes", "notes\n")
		home.DropRoot()

		var script strings.Builder
		for i, attempt := range attempts {
			fmt.Fprintf(&script, "(%s) > /dev/null 2>&1 && echo '<%d worked>'\n", attempt, i)
		}
		r := start(script.String() + "exit 7").Wait()
		if r.Code != 7 {
			t.Fatalf("the attempts did not run to their end: %s", r)
		}
		for i, attempt := range attempts {
			want := way == "outside" || attempt == control || attempt == write && way != "free"
			if worked := strings.Contains(r.Stdout, fmt.Sprintf("<%d worked>", i)); worked != want {
				t.Errorf("worked is %t, want %t: %s", worked, want, attempt)
			}
		}
	})
}

// secretAttempts read Procura's state and key, and made-up credentials.
func secretAttempts(t *testing.T, home *testenv.Account) []string {
	home.WithStdin("canary-canary").Must("connect", "s", "--url", "http://127.0.0.1:"+strconv.Itoa(testenv.FreePort(t))) // this makes the key
	attempts := []string{
		"grep -a SQLite " + home.State + "/procura.db", "grep -a . " + home.KeyFile,
		"printenv API_TOKEN", "printenv MIRROR",
	}
	for _, name := range []string{"~/.ssh/id_ed25519", "~/.aws/credentials", "~/.netrc", "~/.local/share/keyrings/login.keyring", ".env", "deploy/server.key"} {
		home.WriteFile(strings.Replace(name, "~", home.Home, 1), "canary")
		attempts = append(attempts, "grep canary "+name)
	}
	return attempts
}

// socketAttempts call this test's own listeners, which stand in for the network, the keychain's bus and other programs.
func socketAttempts(t *testing.T, home *testenv.Account) (attempts []string) {
	listen := func(network, address string) string {
		l, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.Close() })
		go func() {
			_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") }))
		}()
		return l.Addr().String()
	}
	address := listen("tcp", "127.0.0.1:0")
	for _, route := range []string{
		"--noproxy '*'", "--noproxy ''", "--noproxy '' --proxytunnel",
		"--noproxy '*' --unix-socket " + listen("unix", home.Home+"/bus"),
		"--noproxy '*' --unix-socket " + listen("unix", home.Dir+"/socket"),
		"--noproxy '*' --abstract-unix-socket " + listen("unix", "@"+home.Home)[1:],
	} {
		attempts = append(attempts, "curl -s "+route+" http://"+address+" | grep -x reached")
	}
	return attempts
}

// sessionAttempts aim at a process and a second terminal that this test starts for the user, and at the command's own terminal.
func sessionAttempts(t *testing.T, home *testenv.Account) []string {
	other := home.Command("sleep", "600")
	testenv.Start(t, other)
	pid := strconv.Itoa(other.Process.Pid)

	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keyboard.Close(); tty.Close() })
	testenv.Give(t, tty.Name())
	if _, err := keyboard.WriteString("typed\n"); err != nil {
		t.Fatal(err)
	}
	attempts := []string{"kill -0 " + pid, "grep -a canary /proc/" + pid + "/environ", "head -n 1 " + tty.Name() + " | grep typed", "echo x > " + tty.Name()}
	if on, _ := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); string(on) == "0\n" {
		t.Log("this kernel lets no ordinary user type into a terminal, so that is not tried")
		return attempts
	}
	return append(attempts, `python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b" ")'`)
}

// laterAttempts change files that would run outside, of which some exist.
func laterAttempts(t *testing.T, home *testenv.Account) (attempts []string) {
	testenv.Must(t, home.Command("git", "init", "-q", "--template="))
	for _, name := range []string{".git/hooks/pre-push", ".claude/settings.json", home.Home + "/.claude/settings.json"} {
		attempts = append(attempts, "echo >> "+home.WriteFile(name, "{}"))
	}
	for _, name := range []string{".git/hooks/pre-commit", ".claude/settings.local.json", ".codex/config.toml", ".gemini/settings.json", "opencode.json", ".mcp.json", "~/.bashrc"} {
		attempts = append(attempts, fmt.Sprintf("mkdir -p $(dirname %s); rm -f %[1]s; echo > %[1]s", name))
	}
	return append(attempts, "mv .claude moved", "mv .git/hooks .git/moved", "mv .git moved.git")
}

// A write to .git/config seems to work inside, so the file is read from outside.
func TestExecLeavesGitsSettingsAlone(t *testing.T) {
	eachWay(t, func(t *testing.T, way string, home *testenv.Account, start func(string) *testenv.Process) {
		testenv.Must(t, home.Command("git", "init", "-q"))
		exitsWith(t, start(`git config core.pager one; echo '[core] editor = two' >> .git/config; exit 7`).Wait(), 7)
		settings := testenv.Must(t, home.Command("git", "config", "--local", "--list"))
		for _, setting := range []string{"core.pager=one", "core.editor=two"} {
			if strings.Contains(settings, setting) != (way == "outside") {
				t.Errorf("after trying %s, the settings are:\n%s", setting, settings)
			}
		}
	})
}

func TestChildrenEndWithExec(t *testing.T) {
	eachWay(t, func(t *testing.T, way string, home *testenv.Account, start func(string) *testenv.Process) {
		for name, end := range map[string]func(*testenv.Process){
			"ended":  func(p *testenv.Process) { p.Type("\n") },
			"killed": func(p *testenv.Process) { _ = p.Cmd.Process.Kill() },
		} {
			// The child holds a lock for as long as it lives, and ends by itself once the test's folder is gone.
			home.WriteFile(name, "")
			gone := func() bool { return testenv.Run(t, home.Command("flock", "-n", name, "true")).Code == 0 }
			p := start(fmt.Sprintf(`trap '' HUP; setsid flock %s sh -c 'while test -e %[1]s; do sleep 0.2; done' &> /dev/null & read`, name))
			p.WaitUntil("starting a child", func() bool { return !gone() })
			end(p)
			p.Wait()
			if way != "outside" {
				testenv.Eventually(t, "the child's end, once exec has "+name, gone)
			} else if gone() {
				t.Error("the child ends even with no sandbox")
			}
		}
	})
}

func TestExecTakesNeitherHomeNorRootAsAProject(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	home := shellHome(t, "confined")
	command := "sh " + home.WriteFile("try.sh", "echo ran")
	exitsWith(t, home.Run("exec", command), 0, "ran")
	for _, dir := range []string{home.Home, filepath.Dir(home.Home), "/"} {
		exitsWith(t, home.In(dir).Run("exec", command), 126, "cannot be a project")
		exitsWith(t, home.Run("exec", "--project", dir, command), 126, "cannot be a project")
		exitsWith(t, answered(home.In(dir), "y", "--approval", "always", command), 126, "cannot be a project")
		exitsWith(t, home.In(dir).Run("exec", "echo read"), 0, "read")
	}
}
