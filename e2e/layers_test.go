package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/procura/procura"

// layers lists the packages from the bottom up. One may import only those before it.
var layers = []string{
	"startup", "action",
	"redact", "pktline", "preset", "grant", "shell", "policy", // pure
	"store",
	"upstream", "sandbox", "vault", "audit", // effects
	"gate", "admin",
	"signin", "review", "replay",
	"hook", "mcp", "console", "server", "proxy", "launch", // doors
	"policytest", "demo", "chat",
	"cli",
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	layerOf := func(path string) (name string, internal bool) {
		name, internal = strings.CutPrefix(path, module+"/internal/")
		name, _, _ = strings.Cut(name, "/")
		return name, internal
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		name, _ := layerOf(paths[0])
		height := slices.Index(layers, name)
		if name == "testenv" {
			continue
		}
		if height < 0 {
			t.Errorf("%s has no place among the layers", name)
		}
		for _, path := range paths[1:] {
			other, internal := layerOf(path)
			switch pure := height <= slices.Index(layers, "policy"); {
			case internal && !slices.Contains(layers[:height+1], other):
				t.Errorf("%s imports %s, which is not below it", name, other)
			case name == "action" && strings.Contains(strings.Split(path, "/")[0], "."):
				t.Errorf("action imports %s, which is not in the standard library", path)
			case pure && (path == "os/exec" || path == "database/sql"):
				t.Errorf("%s is pure, but imports %s", name, path)
			}
		}
	}
}
