package cli

import (
	"syscall"
	"time"
)

// relaxTimers lets the kernel wake this process's threads up to 1 ms late. While
// flushes follow each other, the Go runtime's monitor would wake every 70 µs, and
// take a tenth of a busy server's time.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0) // not in a build with cgo
}
