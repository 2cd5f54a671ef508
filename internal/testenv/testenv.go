// Package testenv gives tests the real parts that they run against: the built
// binary in a throwaway home, gitea, PostgreSQL and a certificate authority.
//
// A test that needs a program which is not installed is skipped, so the suite
// passes on a machine with only Go. With CI=true it fails instead, so that CI
// cannot pass by testing nothing. .ci/install installs every such program.
package testenv

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because it only ends a test that has
// already failed, and a loaded machine must not be mistaken for that.
const Patience = 3 * time.Minute

// codingClients are never taken from PATH: a developer's own install is of an
// unknown version, and may be a wrapper that brings their account with it.
var codingClients = [...]string{"claude", "codex", "gemini", "opencode"}

// Skip skips the test for want of a real part, or fails it when CI=true.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot be skipped when CI=true: %s", reason)
	}
	t.Skip(reason)
}

// Need returns the path of a program, and skips the test if it is missing.
// Run programs from npm with [Path] as their PATH, which has the right Node.js.
func Need(t testing.TB, program string) string {
	t.Helper()
	dirs := filepath.SplitList(Path())
	if slices.Contains(codingClients[:], program) {
		dirs = []string{filepath.Join(toolsDir(), "bin")}
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	Skip(t, program+" is not installed; run .ci/install")
	return ""
}

// NodeModules returns the node_modules folder that holds a library from npm,
// such as "jose", and skips the test if it is missing.
func NodeModules(t testing.TB, library string) string {
	t.Helper()
	dir := filepath.Join(toolsDir(), "npm", filepath.Base(library), "node_modules")
	if _, err := os.Stat(filepath.Join(dir, library)); err != nil {
		Skip(t, library+" is not installed; run .ci/install")
	}
	return dir
}

// Path returns a PATH with the tools folder first. Folders in the user's home
// come last, because a test that runs as another user cannot read them.
func Path() string {
	dirs := []string{filepath.Join(toolsDir(), "bin")}
	var private []string
	home, _ := os.UserHomeDir()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if strings.HasPrefix(dir, home+string(filepath.Separator)) {
			private = append(private, dir)
		} else if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	// Debian keeps PostgreSQL's server programs off PATH.
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	return strings.Join(slices.Concat(dirs, postgres, private), string(filepath.ListSeparator))
}

func toolsDir() string {
	return cmp.Or(os.Getenv("PROCURA_TEST_TOOLS"), "/opt/procura-ci")
}

// Eventually waits until done reports true, and fails the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// FreePort returns a loopback port for a program that cannot pick its own.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
