//go:build linux || darwin

package sandbox

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// terminal returns the controlling terminal if the command is given it, and whether this process is in its foreground.
func (s *Spec) terminal() (tty *os.File, foreground bool) {
	for _, stream := range []any{s.Stdin, s.Stdout, s.Stderr} {
		file, ok := stream.(*os.File)
		if !ok {
			continue
		}
		if group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP); err == nil {
			return file, group == syscall.Getpgrp()
		}
	}
	return nil, false
}

// reclaim takes the terminal's foreground back from a command, such as a shell, that took it and has gone.
func reclaim(tty *os.File) {
	if group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP); err != nil || group <= 0 || unix.Kill(-group, 0) == nil {
		return
	}
	signal.Ignore(syscall.SIGTTOU)
	defer signal.Reset(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, syscall.Getpgrp()) // the terminal may have hung up
}

// catchSignals collects the signals that would end this process, until the command has ended.
func (p *Process) catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	p.atEnd(func() {
		signal.Stop(signals)
		close(signals)
	})
	return signals
}

func exitCode(state *os.ProcessState) int {
	if state != nil {
		if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return 128 + int(status.Signal())
		}
	}
	return state.ExitCode()
}
