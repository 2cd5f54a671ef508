package e2e

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// mcpScript is a server as people write one by hand. It ends at a method that it does
// not know. With an argument it knows only the revision that has no handshake.
const mcpScript = `import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "it ran"}]},
}
if sys.argv[1:]:
    results["initialize"] = None
    results["server/discover"] = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
for line in sys.stdin:
    m = json.loads(line)
    if "id" in m:
        result = results[m["method"]]
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **answer}), flush=True)
`

func TestAHandWrittenMCPServerNeedsOnlyApply(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	needShellSandbox(t)
	for _, more := range []string{"", ", newest"} {
		home := testenv.Home(t)
		home.WriteFile("server.py", mcpScript)
		mcpApply(t, home, "mcp: {command: [python3, DIR/server.py"+more+"]}\ntools: {echo: {effect: read}}")
		exitsWith(t, home.Run("call", "t", "echo", `{"text":"hi"}`), 0, "it ran")
	}
}

func TestImportFindsAScriptBesideTheConfig(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	needShellSandbox(t)
	home := testenv.Home(t)
	home.WriteFile("tools/server.py", mcpScript)
	home.Must("connect", "--allow-read", "echo", "--from", home.WriteFile(".mcp.json", `{"mcpServers": {"t": {"command": "python3", "args": ["tools/server.py"]}}}`))
	exitsWith(t, home.Run("call", "t", "echo"), 0, "it ran")
}

func TestAMalformedMCPRequestIsNotSaidToHaveRun(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	answer := home.WithStdin(`{"jsonrpc":"2.0","id":1,"method":"tools/call"}` + "\n").Must("mcp")
	textHas(t, answer, `"code":-32600`, `"id":1`, `"action_id"`)
	if log := home.Must("audit"); strings.Count(log, `"decision":"deny"`) != 1 {
		t.Errorf("want one refusal in the log, got %s", log)
	}
}
