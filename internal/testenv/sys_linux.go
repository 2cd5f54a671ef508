package testenv

import "syscall"

// dieWithParent keeps a suite that was interrupted from leaving servers behind.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
