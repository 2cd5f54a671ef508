package launch

import (
	"fmt"
	"os"
	"os/exec"
)

// RevokeOnDeath has `procura revoke` end a grant if this process dies, in whatever
// way, before it calls release. A shell does the waiting, on a pipe that only this
// process holds, and in a session of its own, out of reach of a signal to the job.
func RevokeOnDeath(credential string) (release func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	watcher := exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read line || exec "$0" revoke "$1"`, self, credential)
	detach(watcher)
	lifeline, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the process that revokes the grant after a crash: %w", err)
	}
	return func() {
		_, _ = lifeline.Write([]byte("\n")) // if it has gone, so much the better
		_ = watcher.Wait()
	}, nil
}
