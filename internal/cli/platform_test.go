package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestWindowsHasEverythingButTheShellGate(t *testing.T) {
	var refused []string
	for _, cmd := range Commands().Commands() {
		if err := availableOn("linux", cmd.Name()); err != nil {
			t.Error(err)
		}
		if err := availableOn("windows", cmd.Name()); err != nil && strings.Contains(err.Error(), "not available on Windows") {
			refused = append(refused, cmd.Name())
		}
	}
	if slices.Sort(refused); !slices.Equal(refused, []string{"chat", "check", "exec", "hook", "run"}) {
		t.Errorf("refused on Windows: %q", refused)
	}
}
