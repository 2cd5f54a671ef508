package testenv

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// nobody is the user and group that stand in for an ordinary user under root.
const nobody = 65534

func isRoot() bool { return os.Geteuid() == 0 }

// Unprivileged makes cmd run as an ordinary user even when the suite is root.
// Such a command may be unable to read the checkout or t.TempDir, so give it a
// [TempDir]; one is made its working folder if it has none.
func Unprivileged(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if cmd.Dir == "" {
		cmd.Dir = TempDir(t)
	}
	dropRoot(cmd)
}

// TempDir returns a throwaway folder that belongs to the [Unprivileged] user.
// Its path is short enough for a socket and has no symbolic link in it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir := tempDir(t)
	Give(t, dir)
	return dir
}

// Give hands a file, or a folder and all in it, to the [Unprivileged] user.
func Give(t testing.TB, path string) {
	t.Helper()
	if !isRoot() {
		return
	}
	check(t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	}))
}

func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(sharedTemp, "procura-")
	check(t, err)
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Logf("leaving files behind: %v", err)
		}
	})
	resolved, err := filepath.EvalSymlinks(dir)
	check(t, err)
	return resolved
}
