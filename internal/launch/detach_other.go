//go:build !unix

package launch

import "os/exec"

func detach(*exec.Cmd) {} // there is no sandbox here, so nothing is launched
