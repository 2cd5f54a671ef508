package sandbox

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/procura/procura/internal/testenv"
)

// The test binary is also two programs, by the name it is run under: "confine" runs a shell string in the standard
// sandbox, and "try" makes the system calls that a shell cannot.
func TestMain(m *testing.M) {
	Init()
	switch filepath.Base(os.Args[0]) {
	case "confine":
		os.Exit(report(confine()))
	case "try":
		os.Exit(report(0, try(os.Args[1], os.Args[2:])))
	}
	dir, err := installPrograms()
	if err != nil {
		os.Exit(report(1, err))
	}
	defer os.RemoveAll(dir)
	programs = dir
	m.Run()
}

var programs string

func installPrograms() (string, error) {
	dir, err := os.MkdirTemp("", "procura-")
	if err != nil {
		return "", err
	}
	self, err := os.ReadFile("/proc/self/exe")
	return dir, errors.Join(err, os.Chmod(dir, 0o755), os.WriteFile(dir+"/confine", self, 0o755), os.Symlink("confine", dir+"/try"))
}

func report(code int, err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 125
	}
	return code
}

func confine() (int, error) {
	flags := flag.NewFlagSet("confine", flag.ExitOnError)
	free, gate := flags.Bool("free", false, ""), flags.Bool("gate", false, "")
	port, version, write := flags.Int("port", 0, ""), flags.Int("landlock", landlock(), ""), flags.String("write", "", "")
	_ = flags.Parse(os.Args[1:])
	landlock = func() int { return *version }
	dir, _ := os.Getwd()
	state := []string{os.Getenv("PROCURA_HOME"), os.Getenv("PROCURA_KEY_FILE")}
	project := Project{Dir: FindProject(dir, os.Getenv("HOME")), Home: os.Getenv("HOME"), State: state, Writable: !*free, Thorough: !*free, Write: strings.Fields(*write)}
	spec, err := project.Spec(os.Environ())
	if err != nil {
		return 0, err
	}
	spec.Args, spec.Dir, spec.Foreground = []string{"sh", "-c", flags.Arg(0)}, dir, true
	spec.Stdin, spec.Stdout, spec.Stderr = os.Stdin, os.Stdout, os.Stderr
	if *port != 0 {
		spec.Ports = []int{*port}
	}
	if *gate {
		spec.Listen = func(l net.Listener) []string {
			go greet(l)
			return []string{"GATE=" + l.Addr().String()}
		}
	}
	process, err := Start(context.Background(), spec)
	if err != nil {
		return 0, err
	}
	return process.Wait()
}

func greet(l net.Listener) {
	_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
}

func fetch(network, address string) error {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, address) }}
	defer transport.CloseIdleConnections()
	reply, err := (&http.Client{Transport: transport}).Get("http://localhost/")
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); string(body) != "hello" {
		return fmt.Errorf("got %q", body)
	}
	return nil
}

func try(what string, args []string) error {
	switch what {
	case "fetch":
		return fetch(args[0], args[1])
	case "serve", "serve-and-fetch":
		l, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		if what == "serve" {
			greet(l)
		}
		go greet(l)
		return fetch(args[0], l.Addr().String())
	case "datagram":
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]})
	case "type":
		key := byte('x')
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key))); errno != 0 {
			return errno
		}
		return nil
	case "keyring":
		_, err := unix.AddKey("user", "test", []byte("x"), unix.KEY_SPEC_PROCESS_KEYRING)
		return err
	case "unmount":
		return unix.Unmount(args[0], unix.MNT_DETACH)
	case "namespace":
		cmd := exec.Command("true")
		cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	case "rename":
		return os.Rename(args[0], args[1])
	}
	return errors.New("unknown attempt")
}

// A rig is an ordinary user with a home folder and a project.
type rig struct {
	*testenv.Account
	t     *testing.T
	flags []string
}

func newRig(t *testing.T, flags ...string) rig {
	t.Helper()
	t.Parallel()
	needSandbox(t)
	account := testenv.BareHome(t).DropRoot().With("PATH=" + programs + ":" + testenv.Path())
	return rig{account, t, flags}
}

func needSandbox(t testing.TB) {
	t.Helper()
	if err := Available(); err != nil {
		testenv.Skip(t, err.Error())
	} else if Inside() {
		testenv.Skip(t, "already in a sandbox")
	}
}

// newRepository is a rig whose project has one commit.
func newRepository(t *testing.T) rig {
	t.Helper()
	testenv.Need(t, "git")
	r := newRig(t)
	r.WriteFile(r.Home+"/.gitconfig", "[user]\nname = T\nemail = t@example.com\n")
	r.outside("git init -q && echo 1 > a && git add a && git commit -qm first")
	return r
}

func (r rig) with(flags ...string) rig {
	r.flags = flags
	return r
}

func (r rig) in(dir string) rig {
	r.Account = r.In(dir)
	return r
}

func (r rig) command(script string) *exec.Cmd {
	return r.Command(programs+"/confine", append(r.flags[:len(r.flags):len(r.flags)], script)...)
}

func (r rig) outside(script string) string {
	r.t.Helper()
	return testenv.Must(r.t, r.Command("sh", "-c", script))
}

func (r rig) works(script string) string {
	r.t.Helper()
	return testenv.Must(r.t, r.command(script))
}

// refuses requires that each script is run and fails.
func (r rig) refuses(scripts ...string) {
	r.t.Helper()
	var all strings.Builder
	for i, script := range scripts {
		fmt.Fprintf(&all, "(%s) >/dev/null 2>&1; case $? in 0|127) echo %d;; esac\n", script, i)
	}
	for _, line := range strings.Fields(r.works(all.String())) {
		i, _ := strconv.Atoi(line)
		r.t.Errorf("not refused (flags %v): %s", r.flags, scripts[i])
	}
}

// background starts a script, and waits until it has printed "ready".
func (r rig) background(script string) (*exec.Cmd, *testenv.Process) {
	r.t.Helper()
	cmd := r.command(script)
	process := testenv.Start(r.t, cmd)
	process.WaitFor("ready")
	return cmd, process
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
