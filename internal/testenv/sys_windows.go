package testenv

import (
	"io/fs"
	"os"
	"os/exec"
)

func dropRoot(*exec.Cmd) {}

func detach(*exec.Cmd) {}

func ownTerminal(*exec.Cmd) {}

func killGroup(p *os.Process) { _ = p.Kill() }

// ours is true because each Windows user has a temporary folder of their own.
func ours(fs.FileInfo) bool { return true }
