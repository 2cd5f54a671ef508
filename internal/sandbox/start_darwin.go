package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// Init does nothing on this system.
func Init() {}

// Inside reports whether this process runs in a sandbox that another can be started in. Seatbelt does not nest.
func Inside() bool { return false }

// Available returns nil if commands can be confined here, and otherwise says why not.
func Available() error { return available() }

var available = sync.OnceValue(func() error {
	if err := exec.Command(sandboxExec, "-p", "(version 1)(allow default)", "/usr/bin/true").Run(); err != nil {
		return fmt.Errorf("%s does not work (it cannot inside another sandbox; leave that first): %w", sandboxExec, err)
	}
	return nil
})

func (p *Process) start(ctx context.Context, spec Spec) error {
	temp, err := os.MkdirTemp("", "procura-")
	if err != nil {
		return err
	}
	p.atEnd(func() { _ = os.RemoveAll(temp) })
	spec.Write = append(spec.Write, resolve(temp))
	for name, text := range spec.Files {
		if rest, private := strings.CutPrefix(name, Private); private {
			if err := os.WriteFile(temp+rest, []byte(text), 0o400); err != nil {
				return err
			}
		}
	}
	env, gate := spec.environ(temp), 0
	for i, variable := range env {
		env[i] = strings.Replace(variable, "="+Private, "="+temp, 1)
	}
	if spec.Listen != nil {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return err
		}
		p.atEnd(func() { listener.Close() })
		env, gate = environ(env, spec.Listen(listener)), listener.Addr().(*net.TCPAddr).Port
	}
	tty, foreground := spec.terminal()
	attr, device := &syscall.SysProcAttr{Setsid: true}, ""
	if foreground {
		attr, device = &syscall.SysProcAttr{Foreground: true, Ctty: int(tty.Fd())}, deviceOf(tty)
		p.atEnd(func() { reclaim(tty) })
	}
	p.cmd = exec.Command(sandboxExec, append([]string{"-p", seatbeltProfile(spec, gate, device), "--"}, spec.Args...)...)
	p.cmd.Env, p.cmd.Dir, p.cmd.SysProcAttr, p.cmd.WaitDelay = env, spec.Dir, attr, 10*time.Second // a child may hold the output open
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = spec.Stdin, spec.Stdout, spec.Stderr
	if err := p.cmd.Start(); err != nil {
		return err
	}
	p.signal = p.cmd.Process.Signal
	if spec.Foreground {
		go func(signals <-chan os.Signal) {
			for sig := range signals {
				_ = p.signal(sig) // fails only when the command has gone
			}
		}(p.catchSignals())
	}
	if err := p.watch(ctx); err != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
		return err
	}
	return nil
}

// watch starts a shell that kills the command's process group when its input closes: when the command or ctx has
// ended, or this process has died.
func (p *Process) watch(ctx context.Context) error {
	watcher := exec.Command("/bin/sh", "-c", `read line; kill -s KILL -- "-$0"`, strconv.Itoa(p.cmd.Process.Pid))
	watcher.Env, watcher.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	lifeline, err := watcher.StdinPipe()
	if err != nil {
		return err
	}
	if err := watcher.Start(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { lifeline.Close() })
	p.atEnd(func() {
		stop()
		lifeline.Close()
		_ = watcher.Wait() // kill fails when nothing was left
	})
	return nil
}

func deviceOf(tty *os.File) string {
	own, err := tty.Stat()
	if err != nil {
		return ""
	}
	names, _ := filepath.Glob("/dev/ttys*")
	for _, name := range names {
		if info, err := os.Stat(name); err == nil && os.SameFile(own, info) {
			return name
		}
	}
	return ""
}
