//go:build linux || darwin

package sandbox

import (
	"os"
	"syscall"
)

// startUnconfined gives a command with no terminal a process group of its own, so that its children are cut with it.
func (p *Process) startUnconfined(spec Spec) error {
	tty, _ := spec.terminal()
	p.signal = func(sig os.Signal) error { return p.cmd.Process.Signal(sig) }
	if tty == nil {
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		p.signal = func(sig os.Signal) error {
			number, _ := sig.(syscall.Signal)
			return syscall.Kill(-p.cmd.Process.Pid, number)
		}
	}
	p.cmd.Cancel = func() error { return p.signal(syscall.SIGKILL) }
	if err := p.cmd.Start(); err != nil || !spec.Foreground {
		return err
	}
	go func(signals <-chan os.Signal) {
		for sig := range signals {
			if tty == nil || sig != syscall.SIGINT && sig != syscall.SIGQUIT { // a terminal has sent those itself
				_ = p.signal(sig) // fails only when the command has gone
			}
		}
	}(p.catchSignals())
	return nil
}
