package cli

import (
	"syscall"
	"time"
)

// relaxTimers lets the kernel wake this process's threads a little late. While
// flushes follow each other, the Go runtime's monitor would wake every 70 µs, and
// take a tenth of a busy server's time.
func relaxTimers() {
	const slack = 400 * time.Microsecond
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(slack), 0) // not in a build with cgo
}
