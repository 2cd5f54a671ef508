package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/testenv"
)

func TestImportMovesMCPServersAndTheirKeys(t *testing.T) {
	t.Parallel()
	needShellSandbox(t)
	remote := testenv.Start(t, exec.Command(mcpTestServer(t), "-http")).WaitFor(`listening on (\S+)\n`)
	config := fmt.Sprintf(`{
  "theme": "dark", // kept
  "mcpServers": {
    "github": {"command": %q, "env": {"API_KEY": %q, "OTHER": "${FROM_SHELL}", "LEVEL": 3, "DOOR": "hunter2", "AWS_REGION": "eu-central-1"}, "timeout": 5},
    "far away": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer far-away-secret"}}
  }
}
`, mcpTestServer(t), mcpKey, remote)
	var policy string
	for form, text := range asSaved(config) {
		home := testenv.Home(t).With("FROM_SHELL=from-the-shell")
		file := home.WriteFile(".mcp.json", text)
		exitsWith(t, home.Run("connect", "--from", file), 0, "+ secret of github", "far-away offers these", "echo  Repeats the text.", "is unchanged")
		fileHolds(t, home, ".mcp.json", text)
		if got := home.Must("policy"); policy == "" {
			policy = got
		} else if got != policy {
			t.Errorf("as %s, the file gives\n%s\nand not\n%s", form, got, policy)
		}
	}

	home := testenv.Home(t).With("FROM_SHELL=from-the-shell")
	file := home.WriteFile(".mcp.json", config)
	connect := home.Terminal("connect", "--from", file)
	connect.Answer("may run without an approval?", "surroundings")
	connect.Answer("may run after an approval?", "")
	connect.Answer("Hosts that github needs", "")
	connect.WaitFor("github offers these")
	connect.Answer("may run without an approval?", "surroundings")
	connect.Answer("may run after an approval?", "ech*")
	connect.Answer("take the keys out of it?", "y")
	exitsWith(t, connect.Wait(), 0, ".mcp.json.before-procura")
	back, _ := os.ReadFile(file + ".before-procura")
	textHas(t, string(back), mcpTestServer(t), `"API_KEY": "${API_KEY}"`, `"DOOR": "${DOOR}"`, "Bearer ${FAR_AWAY_KEY}", remote)
	now, _ := os.ReadFile(file)
	textHas(t, string(now), `"theme": "dark", // kept`, `"timeout": 5`, `"far away"`)
	exitsWith(t, home.Run("connect", "--from", file, "--rewrite"), 0, "Nothing was moved")

	// The client starts what the file now says, and finds the tools under their old names.
	var rewritten struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	if err := json.Unmarshal(append([]byte("{"), now[len("{\n  \"theme\": \"dark\", // kept"):]...), &rewritten); err != nil {
		t.Fatal(err)
	}
	entry := rewritten.MCPServers["github"]
	c := mcpConnect(t, &sdk.CommandTransport{Command: home.Command(entry.Command, entry.Args...)}, "")
	mcpSame(t, c.tools(), "echo surroundings")
	textHas(t, c.must("surroundings", nil), "API_KEY=[redacted]", "OTHER=[redacted]", "DOOR=[redacted]", "LEVEL=3", "AWS_REGION=eu-central-1")
	exitsWith(t, home.Run("call", "far-away", "surroundings"), 0, "Bearer [redacted]")
	keptNowhere(t, home, mcpKey, "far-away-secret", "from-the-shell", "hunter2")
}

func TestImportLeavesAnMCPServerThatItCannotMove(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	const key = "ghp_" + "0123456789abcdefghijklmnopqrstuvwxyzAB"
	for config, says := range map[string]string{
		`{"mcpServers": {"a": {"command": "x", "args": ["--token", "` + key + `"]}}}`:  "seems to hold a key",
		`{"mcpServers": {"a": {"url": "https://localhost/` + key + `/mcp"}}}`:          "a key in its path",
		`{"mcpServers": {"a": {"type": "sse", "url": "https://localhost/sse"}}}`:       "old SSE transport",
		`{"mcpServers": {"a": {"command": "x", "env": {"API_KEY": "${NOT_SET}"}}}}`:    "NOT_SET, which is not set",
		`{"mcpServers": {"a": {"command": "x", "args": "` + key + `"}}}`:               "/mcpServers/a/args",
		`{"mcpServers": {"a": {"command": "x", "command": "y"}}}`:                      "given twice",
		`{"mcpServers": {"a": {"command": "x", "env": {"API_KEY": ` + key + `}}}}`:     "not valid JSON",
		`{"mcpServers": {"a": {"command": "not-installed", "env": {"LEVEL": "low"}}}}`: "install it",
		`{"servers": {}}`: "no servers",
	} {
		r := home.Run("connect", "--from", home.WriteFile("config.json", config), "--rewrite")
		exitsWith(t, r, 1, says)
		mcpLacks(t, r.Stderr+home.Must("policy"), key, "not-installed]")
		fileHolds(t, home, "config.json", config)
	}
}
