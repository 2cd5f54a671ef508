package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// mcpProject returns an account whose policy has an MCP server that must get no request.
func mcpProject(t *testing.T, tests string) *testenv.Account {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("the MCP server was reached")
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(server.Close)
	home := testenv.Home(t)
	home.WriteFile("policy.yaml", `version: 1
services:
  notes:
    mcp: {url: "`+server.URL+`"}
    auth: none
    tools:
      info: {effect: read}
      read: {effect: read, lookup: "info?id={id}", when: record.owner == user.id, mask: [pin]}
    prompts:
      plan: {when: user.id == "ana"}
    resources:
      index: {uri: "notes://index", when: user.id == "ana"}
    pins:
      info: '{"name":"info","inputSchema":{"type":"object","properties":{"id":{"type":"string"}}}}'
`)
	home.WriteFile("tests/t.yaml", "defaults: {user: ana}\n"+tests)
	return home
}

func TestRecordsStandInForAnMCPServer(t *testing.T) {
	t.Parallel()
	report := policyReport(t, mcpProject(t, `
records:
  notes GET /info?id=1: {owner: ana}
  notes POST /read: {structuredContent: {pin: 1234}}
cases:
  - {tool: read, args: {id: 1}, expect: allow, reply: {structuredContent.pin: "***"}, pairs: {user: ben}}
  - {tool: "prompt:plan", expect: allow, pairs: {user: ben}}
  - {tool: "resource:index", expect: allow, pairs: {user: ben}}`), 0, "--mutate")
	if len(report.Mutants) != 4 {
		t.Errorf("%+v", report.Mutants)
	}
}

func TestALiveScenarioReachesNoMCPServer(t *testing.T) {
	t.Parallel()
	home := mcpProject(t, "scenarios: {name: x, live: true, steps: {tool: info, expect: allow}}")
	if got := policyReport(t, home, 1, "--live").Tests[0]; !strings.Contains(got.Failure, "never starts or reaches") {
		t.Errorf("%+v", got)
	}
}

func TestAnAgentListsMCPToolsFromTheirPins(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "sh")
	home := mcpProject(t, `scenarios:
  name: x
  steps:
    run: [sh, agent.sh]
    log: [{tool: info, decision: allow}]`)
	// Its input stays open until the listing has come.
	home.WriteFile("agent.sh", `: > answers
{ echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}'
  echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
  echo '{"jsonrpc":"2.0","id":2,"method":"tools/list"}'
  until grep -q '"id":2' answers; do sleep 0.1; done
} | procura mcp >> answers
grep -q notes__info answers && procura call notes info
`)
	policyReport(t, home, 0)
}
