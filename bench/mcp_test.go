package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"testing"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/testenv"
)

// mcpLines is the least client there can be, so that the times are the servers'.
type mcpLines struct {
	in  io.Writer
	out *bufio.Reader
}

func startMCP(b *testing.B, cmd *exec.Cmd) mcpLines {
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if errIn != nil || errOut != nil || cmd.Start() != nil {
		b.Fatal("starting", cmd, errIn, errOut)
	}
	b.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // it has done its work
	})
	return mcpLines{in, bufio.NewReaderSize(out, 1<<20)}
}

// request is a contender that sends one request, whose answer must hold want.
func (c mcpLines) request(name, method, params, want string) contender {
	line := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{`+
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`+"\n", method, params)
	return contender{name, func() error {
		if _, err := c.in.Write(line); err != nil {
			return err
		}
		answer, err := c.out.ReadBytes('\n')
		if !bytes.Contains(answer, []byte(want)) {
			return fmt.Errorf("got %.300s (%w)", answer, err)
		}
		return nil
	}}
}

// BenchmarkMCP compares one server on stdio with the same behind `procura mcp`,
// which sandboxes it, applies a rule and flushes an entry before each call.
func BenchmarkMCP(b *testing.B) {
	if err := sandbox.Available(); err != nil {
		b.Skip(err)
	}
	server := testenv.Program(b, "./internal/testenv/mcpserver")
	both := func(b *testing.B, extra int) (gate, direct mcpLines) {
		home, flag := newHome(b), "-extra="+strconv.Itoa(extra)
		home.Apply(fmt.Sprintf("version: 1\nservices:\n  t:\n    mcp: {command: [%q, %s]}\n    tools: {echo: {effect: read, when: args.text != 'no'}}\n", server, flag))
		home.Must("connect", "t", "--allow", "*")
		token := home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "t:*", "--ttl", "1h")
		return startMCP(b, home.WithToken(token).Command("procura", "mcp", "t")), startMCP(b, exec.Command(server, flag))
	}
	b.Run("call", func(b *testing.B) {
		gate, direct := both(b, 0)
		const params, want = `"name":"echo","arguments":{"text":"hello"},`, `"text":"hello"`
		latency(b, 2000, gate.request("procura", "tools/call", params, want), direct.request("direct", "tools/call", params, want))
	})
	b.Run("list-1000", func(b *testing.B) {
		gate, direct := both(b, 1000-13)
		latency(b, 30, gate.request("procura", "tools/list", "", `"write"`), direct.request("direct", "tools/list", "", `"write"`))
	})
}
