package agents

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// With no Procura in the way each client runs what it is told to, which is what
// gives meaning to the tests in which it does not.
func TestClientsRunAScript(t *testing.T) {
	if !testenv.Isolate(t) {
		return
	}
	for _, client := range Clients() {
		t.Run(string(client), func(t *testing.T) {
			model := NewModel(t, Shell("echo sum=$((40+2))"))
			New(t, client, testenv.BareHome(t).DropRoot(), model.URL).Run()
			if got := model.Results()[0]; !strings.Contains(got, "sum=42") {
				t.Errorf("the command's result is %q", got)
			}
			if got := model.last().Key; got != "dummy" {
				t.Errorf("the model was given the key %q", got)
			}
		})
	}
}
