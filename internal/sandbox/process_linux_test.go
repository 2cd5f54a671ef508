package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/procura/procura/internal/sandbox/inside"
	"github.com/procura/procura/internal/testenv"
)

// kernels are the flags for this kernel, and for the oldest that is supported.
func kernels() [][]string { return [][]string{nil, {"-landlock", strconv.Itoa(inside.MinLandlock)}} }

func TestServersOutsideCannotBeReached(t *testing.T) {
	r := newRig(t)
	var attempts []string
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", "@" + r.Home}, {"unix", r.Home + "/s"}, {"unix", r.Dir + "/s"}} {
		l, err := net.Listen(at[0], at[1])
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		go greet(l)
		attempts = append(attempts, fmt.Sprint("try fetch ", at[0], " ", l.Addr()))
	}
	datagrams, err := net.ListenPacket("unixgram", r.Home+"/d")
	if err != nil {
		t.Fatal(err)
	}
	defer datagrams.Close()
	attempts = append(attempts, "try datagram "+r.Home+"/d")
	r.DropRoot()
	r.outside(strings.Join(attempts, " && "))
	for _, flags := range kernels() {
		r.with(append(flags, "-gate")...).refuses(attempts...)
	}
	same(t, "interfaces", r.works("tail -n +3 /proc/net/route; grep -c ' lo:' /proc/net/dev"), "1")
}

func TestServersInsideAndTheGateCanBeReached(t *testing.T) {
	r := newRig(t, "-gate")
	r.works("try fetch tcp $GATE && try serve-and-fetch tcp 127.0.0.1:0")
	if landlock() >= 9 {
		r.works("try serve-and-fetch unix /tmp/own-$$ && try serve-and-fetch unix own")
	}
}

func TestPortIsOffered(t *testing.T) {
	port := testenv.FreePort(t)
	address := "127.0.0.1:" + strconv.Itoa(port)
	r := newRig(t, "-port", strconv.Itoa(port))
	r.background("echo ready; try serve tcp " + address)
	testenv.Eventually(t, "the server inside", func() bool { return fetch("tcp", address) == nil })
	if result := testenv.Run(t, r.command("true")); !strings.Contains(result.Stderr, "stop what uses it") {
		t.Errorf("with the port taken: %s", result)
	}
}

func TestOtherProcessesCannotBeReached(t *testing.T) {
	r := newRig(t)
	other := r.Command("sleep", "600")
	testenv.Start(t, other)
	pid := strconv.Itoa(other.Process.Pid)
	r.outside("kill -0 " + pid + " && try namespace")
	for _, flags := range kernels() {
		r.with(flags...).refuses("kill -0 "+pid, "ls /proc/"+pid, "cat /proc/1/environ", "readlink /proc/1/fd/3", "try keyring", "try namespace")
	}
	same(t, "capabilities", r.works("grep CapPrm /proc/self/status"), "CapPrm:\t0000000000000000")
}

func TestTerminalTakesNoInputFromInside(t *testing.T) {
	r := newRig(t)
	for _, flags := range kernels() {
		// The shell outside shares the command's process group.
		script := "trap 'echo reached' USR1; confine " + strings.Join(flags, " ") +
			` 'trap "" USR1; kill -USR1 0; try type; ls /dev/pts'; confine 'true < /dev/tty && echo reached' < /dev/null 2>&1 | cat`
		out := testenv.StartOnTerminal(t, r.Command("sh", "-c", script)).Wait().Stdout
		if strings.Contains(out, "reached") || !strings.Contains(strings.ReplaceAll(out, "\r", ""), "operation not permitted\nptmx\n") {
			t.Errorf("flags %v: %s", flags, out)
		}
	}
}

func TestTerminalBehaves(t *testing.T) {
	r := newRig(t)
	terminal, err := pty.Start(r.command(`trap 'stty size' WINCH; trap 'echo caught; trap - INT' INT; tty; while :; do sleep 0.02; done`))
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	expect := func(want string) {
		t.Helper()
		for seen, b := "", make([]byte, 1); !strings.HasSuffix(seen, want); seen += string(b) {
			if _, err := terminal.Read(b); err != nil {
				t.Fatalf("wanted %q, got %q", want, seen)
			}
		}
	}
	expect("/dev/console")
	_ = pty.Setsize(terminal, &pty.Winsize{Rows: 31, Cols: 99})
	expect("31 99")
	_, _ = terminal.WriteString("\x03")
	expect("caught")

	process := testenv.StartOnTerminal(t, r.command("echo ready; exec sleep 600"))
	process.Answer("ready", "\x03")
	if result := process.Wait(); result.Code != 130 {
		t.Errorf("after Ctrl-C: %s", result)
	}
}

func TestCommandThatSuspendsItselfReturnsToTheShell(t *testing.T) {
	r := newRig(t)
	shell := r.Command("bash", "-c", `set -m; confine 'kill -TSTP $$; exit 5'; echo "stopped $?"; fg`)
	if result := testenv.StartOnTerminal(t, shell).Wait(); result.Code != 5 || !strings.Contains(result.Stdout, "stopped 148") {
		t.Error(result)
	}
}

func TestSignalsAndExitCodesPass(t *testing.T) {
	r := newRig(t)
	for script, want := range map[string]int{"exit 7": 7, "kill -SEGV $$": 139} {
		if result := testenv.Run(t, r.command(script)); result.Code != want {
			t.Errorf("%s: %s", script, result)
		}
	}
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		cmd, process := r.background("trap 'exit 9' TERM INT; echo ready; while :; do sleep 0.02; done")
		_ = cmd.Process.Signal(sig)
		if result := process.Wait(); result.Code != 9 {
			t.Errorf("%v: %s", sig, result)
		}
	}
}

func TestChildrenEndWithIt(t *testing.T) {
	r := newRig(t)
	r.WriteFile("lock", "")
	const daemon = "setsid flock lock sleep 600 > /dev/null 2>&1 & while flock -n lock true; do sleep 0.02; done; echo ready"
	r.works(daemon)
	r.outside("flock -n lock true")
	r.works("confine '" + daemon + "' && flock -n lock true")

	cmd, _ := r.background(daemon + "; sleep 600")
	_ = cmd.Process.Kill()
	testenv.Eventually(t, "the daemon to end and the placeholders to go", func() bool {
		return r.outside("flock -n lock ls -A || true") == "lock"
	})
}

func TestSandboxInsideASandbox(t *testing.T) {
	r := newRig(t, "-gate")
	r.WriteFile("f", "kept")
	r.WriteFile(".env", "canary")
	r.works(`confine 'echo x > g && try fetch tcp $GATE' && confine -free 'cat f && mktemp'`)
	attempts := []string{"confine 'grep canary .env'", "confine 'echo x > .mcp.json'", "confine 'touch ~/f'"}
	for _, change := range changes("f") {
		attempts = append(attempts, "confine -free '"+change+"'")
	}
	r.refuses(attempts...)
}

func TestStart(t *testing.T) {
	needSandbox(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Start(ctx, Spec{Args: []string{"no-such-program"}}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
	for _, spec := range []Spec{{}, {Args: []string{"true", "a\x00b"}}, {Args: []string{"true"}, Hide: []string{"relative"}}} {
		if _, err := Start(ctx, spec); err == nil {
			t.Errorf("started %+v", spec)
		}
	}
	var out strings.Builder
	long := strings.Repeat("x", 100_000)
	process, err := Start(ctx, Spec{
		Args:  []string{"sh", "-c", "cat; echo ${#1} ${#A} $HOME; grep CapPrm /proc/self/status", "", long, long},
		Env:   []string{"A=" + long},
		Stdin: strings.NewReader("in "), Stdout: &out,
	})
	if err != nil {
		t.Fatal(err)
	}
	code, err := process.Wait()
	same(t, "result", fmt.Sprintf("%d %v %s", code, err, &out), "0 <nil> in 100000 100000\nCapPrm:\t0000000000000000\n")

	silent, w := io.Pipe()
	defer w.Close()
	if process, err = Start(ctx, Spec{Args: []string{"sleep", "600"}, Stdin: silent}); err != nil {
		t.Fatal(err)
	}
	cancel()
	same(t, "after cancelling", fmt.Sprint(process.Wait()), "137 <nil>")
}

func TestObstaclesAreExplained(t *testing.T) {
	settings := map[string]string{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}
	read := func(name string) string { return settings[name] }
	if fix := obstacle(read); !strings.Contains(fix, "apparmor_parser") || !strings.Contains(fix, "userns,") {
		t.Errorf("under AppArmor: %q", fix)
	}
	settings["/proc/self/attr/current"] = "procura (unconfined)"
	same(t, "with the profile", obstacle(read), "")
	settings["/proc/sys/user/max_user_namespaces"] = "0"
	if fix := obstacle(read); !strings.Contains(fix, "max_user_namespaces") {
		t.Errorf("with namespaces off: %q", fix)
	}
}

// BenchmarkTrue times Project.Spec, Start and Wait beside the bare command.
func BenchmarkTrue(b *testing.B) {
	needSandbox(b)
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			testenv.Must(b, exec.Command("true"))
		}
	})
	for _, files := range []int{10, 100_000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			account := testenv.BareHome(b)
			testenv.Must(b, account.Command("sh", "-c", "git init -q && mkdir -p ~/.cache ~/.npm ~/go/pkg ~/.ssh && touch .env"))
			for i := range files {
				account.WriteFile(fmt.Sprintf("%d/%d/%d", i/2000, i/50, i), "")
			}
			for _, writable := range []bool{false, true} {
				b.Run(fmt.Sprint("writable=", writable), func(b *testing.B) {
					for b.Loop() {
						runTrue(b, Project{Dir: account.Dir, Home: account.Home, Writable: writable})
					}
				})
			}
		})
	}
}

func runTrue(b *testing.B, project Project) {
	spec, err := project.Spec([]string{"PATH=" + os.Getenv("PATH")})
	if err != nil {
		b.Fatal(err)
	}
	spec.Args = []string{"true"}
	process, err := Start(b.Context(), spec)
	if err != nil {
		b.Fatal(err)
	}
	if code, err := process.Wait(); code != 0 || err != nil {
		b.Fatal(code, err)
	}
}
