package sandbox

import (
	"context"
	"os/exec"
	"time"
)

// StartUnconfined starts a command with no sandbox at all. Of the Spec it heeds only the arguments, variables, folder,
// streams and Foreground.
func StartUnconfined(ctx context.Context, spec Spec) (*Process, error) {
	p := new(Process)
	if err := p.feed(&spec); err != nil {
		return nil, err
	}
	p.cmd = exec.CommandContext(ctx, spec.Args[0], spec.Args[1:]...)
	p.cmd.Env, p.cmd.Dir, p.cmd.WaitDelay = spec.Env, spec.Dir, time.Second
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = spec.Stdin, spec.Stdout, spec.Stderr
	if err := p.startUnconfined(spec); err != nil {
		p.finish()
		return nil, err
	}
	return p, nil
}
