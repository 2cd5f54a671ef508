package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/testenv"
)

// emptyProgram is the least that any Go program takes to start and end.
// It and Procura both begin on disk.
func emptyProgram(b *testing.B, home *testenv.Account) contender {
	source, binary := home.WriteFile(filepath.Join(home.Home, "empty.go"), "package main\n\nfunc main() {}\n"), filepath.Join(home.Home, "empty")
	testenv.Must(b, exec.Command("go", "build", "-o", binary, source))
	evict(b, binary)
	evict(b, testenv.Binary(b))
	return process("empty-go", func() *exec.Cmd { return home.Command(binary) })
}

// BenchmarkHook times a whole hook process, with its flushed entry. Set
// PROCURA_BENCH_DIPPY to bin/dippy-hook in a checkout of ldayton/Dippy.
func BenchmarkHook(b *testing.B) {
	home := newHome(b)
	call := home.WithStdin(fmt.Sprintf(`{"session_id":"s","cwd":%q,"hook_event_name":"PreToolUse","tool_name":"Bash",`+
		`"tool_input":{"command":"git log --oneline | head -5"}}`, home.Dir))
	allows := func(name, program string, args ...string) contender {
		command := func() *exec.Cmd { return call.Command(program, args...) }
		if answer := testenv.Must(b, command()); !strings.Contains(answer, `"allow"`) {
			b.Fatalf("%s answered %s", name, answer)
		}
		return process(name, command)
	}
	all := []contender{allows("procura", "procura", "hook", "claude"), emptyProgram(b, home)}
	if dippy := os.Getenv("PROCURA_BENCH_DIPPY"); dippy != "" {
		all = append(all, allows("dippy", dippy))
	}
	b.Run("alone", func(b *testing.B) { latency(b, 200, all...) })
	// `procura setup` installs both, and the client keeps the server running. It
	// holds the store open, which spares the hook from rebuilding SQLite's index of its log.
	b.Run("beside-mcp", func(b *testing.B) {
		if err := startMCP(b, home.Command("procura", "mcp")).request("mcp", "tools/list", "", `"tools"`).run(); err != nil {
			b.Fatal(err)
		}
		latency(b, 200, all...)
	})
}

// BenchmarkExecTrue times a whole `procura exec true`: the decision, the sandbox and the outcome.
// For a command that may write, the project is also searched before and after, so that one stands beside find.
func BenchmarkExecTrue(b *testing.B) {
	if err := sandbox.Available(); err != nil {
		b.Skip(err)
	}
	for _, files := range []int{10, 100_000} {
		b.Run(fmt.Sprint(files, "-files"), func(b *testing.B) {
			home := newHome(b)
			for i := range files {
				home.WriteFile(fmt.Sprintf("p%d/d%d/f%d.go", i/5000, i/50, i), "")
			}
			b.Run("free", func(b *testing.B) {
				latency(b, 100, process("procura", func() *exec.Cmd { return home.Command("procura", "exec", "true") }), emptyProgram(b, home))
			})
			b.Run("confined", func(b *testing.B) {
				home.Apply("version: 1\nshell: {approval: confined}\n")
				latency(b, 30, process("procura", func() *exec.Cmd { return home.Command("procura", "exec", "sh /dev/null") }),
					process("find", func() *exec.Cmd { return home.Command("find", ".", "-name", ".env") }))
			})
		})
	}
}
