package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/agents"
)

func TestSetupGivesEachClientTheMCPTools(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	for _, client := range agents.Clients() {
		t.Run(string(client), func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, string(client))
			home := mcpHome(t, mcpEcho)
			home.Must("setup", string(client))
			exitsWith(t, home.Run("setup", string(client)), 0, "Nothing had to change")
			model := agents.NewModel(t, agents.MCP("procura", "t__echo", mcpArgs{"text": "through the gate"}))
			agent := agents.New(t, client, home.WithToken(mcpToken(home, "ana", "t:echo", "shell:*")), model.URL)
			if client == agents.Claude {
				agent.Flags = []string{"--allowedTools", "mcp__procura"}
			}
			agent.Run()
			textHas(t, model.Results()[0], "through the gate")
			mcpLacks(t, fmt.Sprint(model.Tools()), "t__order") // the token reached the door, and it holds only echo
			if !slices.ContainsFunc(home.Audit(), func(line map[string]any) bool { return line["tool"] == "echo" && line["user_id"] == "ana" }) {
				t.Errorf("no call of ana's is in %s", home.Must("audit"))
			}
			if client == agents.Gemini { // its way to pass a token on must not make one of none
				model = agents.NewModel(t, agents.MCP("procura", "t__order", mcpArgs{"text": "1"}))
				agents.New(t, client, home, model.URL).Run()
				textHas(t, model.Results()[0], "Lamp")
			}
			home.Must("setup", string(client), "--remove")
			for _, name := range []string{".claude.json", ".codex/config.toml", ".gemini/settings.json", ".config/opencode/opencode.json"} {
				text, _ := os.ReadFile(filepath.Join(home.Home, name))
				mcpLacks(t, string(text), testenv.Binary(t))
			}
		})
	}
}

func TestGeminiKeepsItsMCPToolsInsideRun(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	testenv.Need(t, string(agents.Gemini))
	const host = "generativelanguage.googleapis.com"
	model := agents.NewModel(t, agents.MCP("procura", "t__echo", mcpArgs{"text": "from inside"}))
	home := runOnline(t, mcpHome(t, mcpEcho), model, host)
	home.WithStdin(runSecret).Must("connect", "gemini")
	home.Must("setup", "gemini")
	agents.New(t, agents.Gemini, home, "https://"+host).Run("procura", "run", "--")
	textHas(t, model.Results()[0], "from inside")
}

func TestAClientWaitsThroughAnApprovalOverHTTP(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	home := mcpHome(t, mcpEcho)
	url, _ := home.Serve()
	model := agents.NewModel(t, agents.MCP("gate", "t__arguments", mcpArgs{"text": "once approved"}))
	agent := agents.New(t, agents.Claude, testenv.BareHome(t), model.URL)
	agent.MCP["gate"] = agents.Server{URL: url + "/mcp", Token: mcpToken(home, "ana", "t:*")}
	running, id := agent.Start(), ""
	running.WaitUntil("the call to wait", func() bool {
		id = approvalIn(home.Must("audit", "-n", "1"))
		return id != ""
	})
	home.Approve(id)
	exitsWith(t, running.Wait(), 0)
	mcpSame(t, model.Results()[0], `{"text":"once approved"}`)
}

func TestTheInspectorListsAndCallsMCPTools(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "mcp-inspector")
	home := mcpHome(t, mcpEcho)
	url, _ := home.Serve()
	inspect := func(args string) testenv.Result {
		return testenv.Run(t, home.Command("mcp-inspector", append([]string{"--cli", url + "/mcp", "--transport", "http",
			"--header", "Authorization: Bearer " + mcpToken(home, "ana", "t:*")}, strings.Fields(args)...)...))
	}
	exitsWith(t, inspect("--method tools/list"), 0, "t__echo", "Repeats the text.")
	exitsWith(t, inspect("--method tools/call --tool-name t__echo --tool-arg text=inspected"), 0, `"text": "inspected"`)
}
