package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// An Account is a throwaway stand-in for a person's login: a home folder, a
// project folder and an environment that takes only PATH from the real one.
// The methods named With… and In return a changed copy over the same folders.
type Account struct {
	Home    string   // HOME
	Dir     string   // the working folder, beside HOME
	State   string   // PROCURA_HOME, which procura creates
	KeyFile string   // PROCURA_KEY_FILE, which procura creates
	Env     []string // the whole environment; the last value of a name wins

	t            testing.TB
	top          string
	stdin        string
	unprivileged bool
}

// Home returns a new account with an empty Procura home and procura on its PATH.
func Home(t testing.TB) *Account {
	t.Helper()
	return BareHome(t).With("PATH=" + filepath.Dir(Binary(t)) + string(filepath.ListSeparator) + Path())
}

// UnprivilegedHome is [Home] for an account that is never root.
func UnprivilegedHome(t testing.TB) *Account {
	t.Helper()
	return Home(t).DropRoot()
}

// BareHome is [Home] without procura on PATH, for tests that need not build it.
func BareHome(t testing.TB) *Account {
	t.Helper()
	top := tempDir(t)
	a := &Account{t: t, top: top, Home: filepath.Join(top, "home"), Dir: filepath.Join(top, "project")}
	a.State = filepath.Join(a.Home, "procura")
	a.KeyFile = filepath.Join(a.Home, "procura.key")
	temp := filepath.Join(top, "tmp")
	for _, dir := range []string{a.Home, a.Dir, temp} {
		check(t, os.Mkdir(dir, 0o700))
	}
	a.Env = []string{
		"HOME=" + a.Home, "TMPDIR=" + temp, "PATH=" + Path(), "LANG=C.UTF-8",
		"PROCURA_HOME=" + a.State, "PROCURA_KEY_FILE=" + a.KeyFile,
	}
	if runtime.GOOS == "windows" {
		a.Env = append(a.Env, "USERPROFILE="+a.Home, "APPDATA="+a.Home, "LOCALAPPDATA="+a.Home, "TMP="+temp)
	}
	return a
}

// DropRoot hands the account's files to the [Unprivileged] user, and returns a
// copy that runs programs as that user.
func (a *Account) DropRoot() *Account {
	a.t.Helper()
	Give(a.t, a.top)
	b := *a
	b.unprivileged = true
	return &b
}

// With adds variables, each as NAME=value.
func (a *Account) With(env ...string) *Account {
	b := *a
	b.Env = slices.Concat(a.Env, env)
	return &b
}

// Without removes a variable.
func (a *Account) Without(name string) *Account {
	b := *a
	b.Env = slices.DeleteFunc(slices.Clone(a.Env), func(v string) bool { return strings.HasPrefix(v, name+"=") })
	return &b
}

// WithToken makes commands run as the agent that holds token.
func (a *Account) WithToken(token string) *Account { return a.With("PROCURA_TOKEN=" + token) }

// WithStdin gives commands text to read, in place of the null device.
func (a *Account) WithStdin(text string) *Account {
	b := *a
	b.stdin = text
	return &b
}

// WithT reports failures to t, as a subtest must.
func (a *Account) WithT(t testing.TB) *Account {
	b := *a
	b.t = t
	return &b
}

// In changes the working folder. A relative dir starts from the current one.
func (a *Account) In(dir string) *Account {
	b := *a
	b.Dir = a.abs(dir)
	return &b
}

func (a *Account) abs(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(a.Dir, name)
}

// WriteFile writes a file that the account owns, making its folders, and
// returns its path. A relative name starts from the working folder.
func (a *Account) WriteFile(name, content string) string {
	a.t.Helper()
	path := a.abs(name)
	check(a.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(a.t, os.WriteFile(path, []byte(content), 0o644))
	if a.unprivileged && isRoot() {
		for p := path; strings.HasPrefix(p, a.top); p = filepath.Dir(p) {
			check(a.t, os.Lchown(p, nobody, nobody))
		}
	}
	return path
}

// Command prepares any program to run in the account: a path, "procura", or a
// name to be found by [Need]. Pass it to [Run], [Must] or [Start].
func (a *Account) Command(program string, args ...string) *exec.Cmd {
	a.t.Helper()
	if program == "procura" {
		program = Binary(a.t)
	} else if program == filepath.Base(program) {
		program = Need(a.t, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = a.Dir, slices.Clone(a.Env)
	if a.stdin != "" {
		cmd.Stdin = strings.NewReader(a.stdin)
	}
	if a.unprivileged {
		Unprivileged(a.t, cmd)
	}
	return cmd
}

// Run runs procura to its end.
func (a *Account) Run(args ...string) Result {
	a.t.Helper()
	return Run(a.t, a.Command("procura", args...))
}

// Must runs procura, requires success, and returns its trimmed standard output.
func (a *Account) Must(args ...string) string {
	a.t.Helper()
	return Must(a.t, a.Command("procura", args...))
}

// Start starts procura in the background.
func (a *Account) Start(args ...string) *Process {
	a.t.Helper()
	return Start(a.t, a.Command("procura", args...))
}

// Terminal starts procura on a pseudo-terminal.
func (a *Account) Terminal(args ...string) *Process {
	a.t.Helper()
	return StartOnTerminal(a.t, a.Command("procura", args...))
}

// Serve starts procura serve on a free loopback port, and returns its URL.
func (a *Account) Serve(flags ...string) (string, *Process) {
	a.t.Helper()
	p := a.Start(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	return p.WaitFor(`listening on (\S+)\s`), p
}

// Apply puts a policy in force.
func (a *Account) Apply(policy string) {
	a.t.Helper()
	a.owner().Must("apply", a.WriteFile(filepath.Join(a.Home, "policy.yaml"), policy))
}

// Approve says yes to a waiting action, and returns what the person was shown.
func (a *Account) Approve(id string) string {
	a.t.Helper()
	p := a.owner().Terminal("approve", id)
	p.Answer("[y/N]", "y")
	r := p.Wait()
	if r.Code != 0 {
		a.t.Fatalf("approving %s: %s", id, r)
	}
	return r.Stdout
}

// Audit returns the lines of procura audit, oldest first. Numbers are float64.
func (a *Account) Audit(flags ...string) []map[string]any {
	a.t.Helper()
	var entries []map[string]any
	for line := range strings.Lines(a.owner().Must(append([]string{"audit"}, flags...)...)) {
		var entry map[string]any
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			a.t.Fatalf("procura audit printed %q: %v", line, err)
		}
		entries = append(entries, entry)
	}
	return entries
}

// owner is the account as the person uses it, whatever an agent was given.
func (a *Account) owner() *Account {
	return a.Without("PROCURA_TOKEN").Without("PROCURA_URL")
}
