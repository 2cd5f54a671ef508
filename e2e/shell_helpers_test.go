package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/testenv"
)

// shellHome is an ordinary user's account in which mkdir stands in for what must never run.
func shellHome(t *testing.T, approval string) *testenv.Account {
	home := testenv.UnprivilegedHome(t)
	home.Apply("version: 1\nshell: {approval: " + approval + ", blocked: [mkdir]}\n")
	return home
}

func needShellSandbox(t *testing.T) {
	if err := sandbox.Available(); err != nil {
		testenv.Skip(t, err.Error())
	}
}

// shellLines returns the log's lines about commands and files.
func shellLines(home *testenv.Account) []map[string]any {
	return slices.DeleteFunc(home.Audit(), func(line map[string]any) bool { return line["kind"] != "command" && line["kind"] != "file" })
}

func lastShellLine(home *testenv.Account) map[string]any {
	lines := shellLines(home)
	return lines[len(lines)-1]
}

// shellLineHas takes names and values in turn.
func shellLineHas(t *testing.T, line map[string]any, pairs ...any) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if name, _ := pair[0].(string); line[name] != pair[1] {
			t.Errorf("%s is %v, want %v, in %v", name, line[name], pair[1], line)
		}
	}
}

func textHas(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

func filesAbsent(t *testing.T, home *testenv.Account, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(home.Dir, name)); err == nil {
			t.Errorf("%s exists", name)
		}
	}
}

func fileHolds(t *testing.T, home *testenv.Account, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(home.Dir, name)); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}
