//go:build unix

package testenv

import (
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

func sysAttr(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	return cmd.SysProcAttr
}

func dropRoot(cmd *exec.Cmd) {
	if isRoot() {
		sysAttr(cmd).Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

// detach gives cmd a session of its own: it cannot prompt on the developer's
// terminal, and killGroup reaches its children.
func detach(cmd *exec.Cmd) {
	sysAttr(cmd).Setsid = true
	dieWithParent(cmd.SysProcAttr)
}

func ownTerminal(cmd *exec.Cmd) { sysAttr(cmd).Setctty = true }

func killGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }

func ours(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
