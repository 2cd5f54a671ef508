package bench

import (
	"os/exec"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// BenchmarkRun times `procura run -- true` with a service connected, from the
// grant to its revocation, beside the bare command.
func BenchmarkRun(b *testing.B) {
	home, ca := newHome(b), testenv.NewCA(b)
	connect(home, ca, ca.Serve(replying(1<<10)).URL, 10, "")
	latency(b, 50,
		process("procura", func() *exec.Cmd { return home.Command("procura", "run", "--", "true") }),
		process("bare", func() *exec.Cmd { return home.Command("true") }))
}
