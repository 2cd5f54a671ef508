// Package sandbox runs a command that can read most of the machine, write only the folders it is given, and reach
// no network, socket or process outside. It knows nothing of the gate.
//
//	spec, err := sandbox.Project{Dir: project, Home: home, State: state, Writable: true}.Spec(os.Environ())
//	spec.Args, spec.Stdout, spec.Foreground = []string{"sh", "-c", command}, os.Stdout, true
//	process, err := sandbox.Start(ctx, spec)
//	code, err := process.Wait()
//
// [Project] holds the standard choices; [Spec] is the mechanism. On Linux that is namespaces, Landlock and seccomp
// (see package inside), and on macOS Seatbelt. docs/sandbox.md lists the guarantees and their limits.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	// Private is a read-only folder for [Spec.Files]. A variable's value may start with it.
	Private = "/dev/.procura"
	// OwnLoopback says that a sandbox's loopback is not the host's.
	OwnLoopback = runtime.GOOS == "linux"
)

// A Spec describes one confined command. Paths are absolute. Whatever is not named is readable and read-only, except
// for a private temporary folder, which TMPDIR names.
type Spec struct {
	Args []string // the program, looked up in Env's PATH, and its arguments
	Env  []string // the whole environment; the last of a name wins
	Dir  string   // default: the current folder

	// As in os/exec. An *os.File is handed over as it is, so a terminal stays one. Wait does not wait for Stdin.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Write    []string // writable folders or files; missing ones are skipped
	Scratch  []string // folders that take writes, which nobody else sees and which end with the sandbox (Linux only)
	ReadOnly []string // paths that stay read-only inside writable folders, even if missing, and inside scratch ones
	Hide     []string // files and folders that look empty, whatever else is said of them
	Lock     []string // hidden files that keep their size and age and cannot be opened, so git sees no change
	Mask     []Mask   // files that are read-only, and shown with a text replaced (Linux only)
	// GitConfig is a file among ReadOnly that git can write all the same. Only new upstreams reach the real one
	// (Linux only).
	GitConfig string
	// Files are text files that only the command sees, by path: in [Private] or, on Linux, in a Scratch folder.
	Files map[string]string

	// Listen, if set, is called once before the command starts, with a loopback listener that the command can reach:
	// its only way out. It must not block, and returns more variables. Wait closes the listener.
	Listen func(net.Listener) (env []string)
	// Loopback are further addresses inside whose connections come out of that listener, if [OwnLoopback].
	Loopback []netip.AddrPort
	// Ports are ports inside that are offered under the same numbers on the host's loopback.
	Ports []int

	// Foreground makes this process stand in for the command until Wait returns: it survives Ctrl-C, and passes
	// SIGINT, SIGQUIT, SIGTERM and SIGHUP on. Give Start a context that those signals do not cancel.
	Foreground bool

	revealed []string // [Project.Reveal], which is not masked
	// The project, if it is writable, then its folders that may hold a repository. New ones are disarmed (Linux only).
	repositories []string
}

// A Mask shows New in place of Old in a file, which keeps its age. If Old is empty, New is added at the end.
type Mask struct{ File, Old, New string }

// A Process is a running sandbox.
type Process struct {
	cmd     *exec.Cmd
	signal  func(os.Signal) error
	cleanup []func() // run in reverse once the command has ended
}

// Start starts the command. When ctx ends, or this process does, everything in the sandbox is killed. If the program
// does not exist, the error matches fs.ErrNotExist.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	p := new(Process)
	err := spec.normalize()
	if err == nil {
		err = p.feed(&spec)
	}
	if err == nil {
		err = p.start(ctx, spec)
	}
	if err != nil {
		p.finish()
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	return p, nil
}

// Wait waits until the command, and all that it started, has ended. It returns the exit code, or 128 plus the signal
// that killed it (137 after the context ended). The error is about copying output, never about the code.
func (p *Process) Wait() (int, error) {
	err := p.cmd.Wait()
	p.finish()
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return exitCode(p.cmd.ProcessState), err
}

func (p *Process) atEnd(f func()) { p.cleanup = append(p.cleanup, f) }

func (p *Process) finish() {
	for _, f := range slices.Backward(p.cleanup) {
		f()
	}
	p.cleanup = nil
}

// feed copies a reader to the command through a pipe. Unlike os/exec, it does not make Wait wait for the reader.
func (p *Process) feed(spec *Spec) error {
	source := spec.Stdin
	if _, isFile := source.(*os.File); isFile || source == nil {
		return nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	spec.Stdin = r
	p.atEnd(func() { r.Close() })
	go func() {
		defer w.Close()
		_, _ = io.Copy(w, source) // a command need not read all of its input
	}()
	return nil
}

// normalize checks the paths and resolves links in those that grant something.
func (s *Spec) normalize() (err error) {
	if len(s.Args) == 0 {
		return errors.New("no command given")
	}
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	if s.Dir, err = filepath.EvalSymlinks(s.Dir); err != nil {
		return err
	}
	for _, list := range []*[]string{&s.Write, &s.Scratch, &s.ReadOnly, &s.Hide, &s.Lock} {
		*list = slices.Clone(*list)
		for i, name := range *list {
			if !filepath.IsAbs(name) {
				return fmt.Errorf("%q is not an absolute path", name)
			}
			(*list)[i] = filepath.Clean(name)
		}
	}
	s.Write, s.Scratch = outermost(s.Write, nil), outermost(s.Scratch, s.Write)
	for name := range s.Files {
		if dir := resolve(filepath.Dir(name)); within(dir, s.Write...) { // the real file would be replaced
			return fmt.Errorf("%s must stay as it is, but lies in a writable folder; work on it from outside the sandbox", dir)
		}
	}
	if slices.Contains(s.Write, "/") {
		return errors.New("the root folder cannot be writable; name the folders that the command needs")
	}
	return nil
}

// outermost resolves the names that exist, leaving out those inside another or inside write. It never follows a link
// that lies in one of them, since an earlier command may have planted it there.
func outermost(names, write []string) (resolved []string) {
	slices.SortStableFunc(names, func(a, b string) int { return len(a) - len(b) })
	taken := slices.Clone(write)
	for _, name := range names {
		if within(name, taken...) {
			continue
		}
		if real, err := filepath.EvalSymlinks(name); err == nil && !within(real, taken...) {
			resolved, taken = append(resolved, real), append(taken, name, real)
		}
	}
	return resolved
}

// within reports whether the clean path name is one of dirs or lies below one.
func within(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, ok := strings.CutPrefix(name, strings.TrimSuffix(dir, string(filepath.Separator)))
		return ok && (rest == "" || rest[0] == filepath.Separator)
	})
}

// temporaryFolder stands, in a variable's value, for a folder that has no name until the sandbox starts.
const temporaryFolder = "/procura-temporary-folder"

// environ returns the command's variables, given its temporary folder.
func (s *Spec) environ(temp string) []string {
	env := environ(s.Env, []string{"TMPDIR=" + temp, "PWD=" + s.Dir})
	for i, variable := range env {
		env[i] = strings.Replace(variable, "="+temporaryFolder, "="+temp, 1)
	}
	return env
}

// Writes reports whether a file lies in one of the writable folders.
func (s *Spec) Writes(name string) bool { return within(resolve(filepath.Dir(name)), s.Write...) }

// Getenv returns the value that the command would get for a variable.
func (s *Spec) Getenv(name string) string { return lookup(s.Env, name) }

// Given returns the value with which the command of the sandbox around this process was started, if that sandbox has
// a listener. Programs often keep variables from their children.
func Given(name string) string {
	text, _ := os.ReadFile(Private + "/environ") // there is none outside
	return lookup(strings.Split(string(text), "\x00"), name)
}

// environ keeps the last of each variable.
func environ(lists ...[]string) []string {
	return (&exec.Cmd{Env: append([]string{}, slices.Concat(lists...)...)}).Environ()
}
