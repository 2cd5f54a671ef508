package testenv

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// A Result is what a finished program left. Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// A Process is a running program. It is killed when the test ends.
type Process struct {
	Cmd *exec.Cmd

	t              testing.TB
	stdout, stderr output
	terminal       *os.File
	done           chan struct{}
}

// Run runs any command to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return Start(t, cmd).Wait()
}

// Must runs any command, fails the test unless it succeeds, and returns its
// standard output without the white space around it.
func Must(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	r := Run(t, cmd)
	if r.Code != 0 {
		t.Fatalf("%s: %s", cmd, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Start starts any command in the background, with no terminal, and collects
// whichever of its outputs the caller has not sent elsewhere.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	p.start(func() {})
	return p
}

// StartOnTerminal starts any command on a pseudo-terminal, as a person would.
// All that the terminal shows counts as standard output.
func StartOnTerminal(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	terminal, tty, err := pty.Open()
	if errors.Is(err, pty.ErrUnsupported) {
		Skip(t, "this system has no pseudo-terminals")
	}
	check(t, err)
	defer tty.Close()
	t.Cleanup(func() { terminal.Close() })
	check(t, pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 200}))
	Give(t, tty.Name())

	p := &Process{Cmd: cmd, t: t, terminal: terminal, done: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	ownTerminal(cmd)
	// Reading fails once the last program has let go of the terminal.
	p.start(func() { _, _ = io.Copy(&p.stdout, terminal) })
	return p
}

func (p *Process) start(drain func()) {
	p.t.Helper()
	detach(p.Cmd)
	p.Cmd.WaitDelay = 10 * time.Second // a child left running may hold the pipes
	check(p.t, p.Cmd.Start())
	go func() {
		defer close(p.done)
		drain()
		_ = p.Cmd.Wait() // Result reports the exit code
	}()
	p.t.Cleanup(func() {
		if p.Running() {
			p.Kill()
		}
	})
}

// Stdout returns what the program has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the program has printed on standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the program has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the program to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		killGroup(p.Cmd.Process)
		p.t.Fatalf("%s did not end\nstdout: %s\nstderr: %s", p.Cmd, p.Stdout(), p.Stderr())
	}
	return Result{p.Stdout(), p.Stderr(), p.Cmd.ProcessState.ExitCode()}
}

// Stop asks the program to end, as a service manager would, and waits.
func (p *Process) Stop() Result {
	p.t.Helper()
	if err := p.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return p.Kill() // Windows has no such signal
	}
	return p.Wait()
}

// Kill ends the program and its children at once, as kill -9 does.
func (p *Process) Kill() Result {
	p.t.Helper()
	if p.Running() {
		killGroup(p.Cmd.Process)
	}
	return p.Wait()
}

// WaitFor waits until either output matches a regular expression, and returns
// the match, or its last group if it has any.
func (p *Process) WaitFor(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	p.WaitUntil("printing "+pattern, func() bool {
		if match = re.FindStringSubmatch(p.Stdout()); match == nil {
			match = re.FindStringSubmatch(p.Stderr())
		}
		return match != nil
	})
	return match[len(match)-1]
}

// WaitUntil is [Eventually] for something that the program is to bring about:
// it fails as soon as the program ends without it, and shows its output.
func (p *Process) WaitUntil(what string, done func() bool) {
	p.t.Helper()
	var ok bool
	poll(func() bool {
		running := p.Running()
		ok = done()
		return ok || !running
	})
	if !ok {
		p.t.Fatalf("%s never got to %s: %s", p.Cmd, what, p.Kill())
	}
}

// Answer waits for the terminal to show prompt, then types a line.
func (p *Process) Answer(prompt, line string) {
	p.t.Helper()
	p.WaitFor(regexp.QuoteMeta(prompt))
	p.Type(line + "\n")
}

// Type sends keys to the program's terminal.
func (p *Process) Type(keys string) {
	p.t.Helper()
	_, err := io.WriteString(p.terminal, keys)
	check(p.t, err)
}

// output is text that can be read while it is being written.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
