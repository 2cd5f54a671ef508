package testenv

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

var (
	root   = sync.OnceValues(findRoot)
	binary = sync.OnceValues(func() (string, error) { return build("./cmd/procura") })
)

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	check(t, err)
	return dir
}

// Binary returns the path of procura, built from this checkout as a release is:
// without cgo. Any user can run it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	check(t, err)
	return path
}

// Program is Binary for any main package that go.mod can provide.
func Program(t testing.TB, pkg string) string {
	t.Helper()
	built, _ := programs.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	path, err := built.(func() (string, error))()
	check(t, err)
	return path
}

var programs sync.Map

// startDir is read before any test can change it.
var startDir, _ = os.Getwd()

func findRoot() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod above %s", startDir)
}

// startEnv is read before any test can point HOME, and so Go's caches, elsewhere.
var startEnv = os.Environ()

// sharedTemp is the same in every test process, whatever a test sets TMPDIR to.
var sharedTemp = os.TempDir()

// build writes to one place for each user and checkout. The go command leaves
// an up-to-date binary alone, so only the first test process pays for linking.
func build(pkg string) (string, error) {
	top, err := root()
	if err != nil {
		return "", err
	}
	id := sha256.Sum256([]byte(top))
	dir := filepath.Join(sharedTemp, fmt.Sprintf("procura-test-%d-%x", os.Getuid(), id[:6]))
	if err := makePublicDir(dir); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, filepath.Base(pkg))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, pkg)
	cmd.Dir = top
	cmd.Env = append([]string{}, startEnv...)
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	if err := os.Chmod(path, 0o755); err != nil {
		return "", err
	}
	return path, noteSources(top)
}

// makePublicDir makes a folder that all can read. Its name is predictable, so
// one that somebody else made is refused.
func makePublicDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || !ours(info) {
		return fmt.Errorf("%s belongs to another user; set TMPDIR", dir)
	}
	return os.Chmod(dir, 0o755)
}

// noteSources lists every folder of the checkout. go test notes what a test
// lists, and would otherwise reuse a cached result after the binary changed.
func noteSources(top string) error {
	return filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != top && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
