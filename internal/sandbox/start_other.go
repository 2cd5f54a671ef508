//go:build !linux && !darwin

package sandbox

import (
	"context"
	"fmt"
	"os"
	"runtime"
)

// Init does nothing on this system.
func Init() {}

// Inside reports whether this process runs in a sandbox.
func Inside() bool { return false }

// Available says that this system has no sandbox.
func Available() error {
	return fmt.Errorf("there is no sandbox on %s; use Linux (WSL 2 on Windows) or macOS", runtime.GOOS)
}

func (p *Process) start(context.Context, Spec) error { return Available() }

func exitCode(state *os.ProcessState) int { return state.ExitCode() }

func (p *Process) startUnconfined(Spec) error {
	return p.cmd.Start()
}
