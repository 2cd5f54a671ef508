// Package agents runs real coding clients against a scripted model, offline.
//
//	if !testenv.Isolate(t) {
//		return
//	}
//	home := testenv.UnprivilegedHome(t)
//	home.Must("setup", "codex")
//	model := agents.NewModel(t, agents.Shell("ls"))
//	agents.New(t, agents.Codex, home, model.URL).Run()
//	listing := model.Results()[0]
//
// A client is configured as it starts, in ways that keep whatever procura setup
// has written to its settings.
package agents

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/testenv"
)

// A Client is a coding agent, by the name of its program.
type Client string

// The clients that .ci/install installs.
const (
	Claude   Client = "claude"
	Codex    Client = "codex"
	Gemini   Client = "gemini"
	OpenCode Client = "opencode"
)

// Clients returns all four.
func Clients() []Client { return []Client{Claude, Codex, Gemini, OpenCode} }

// An Agent is a client that is ready to start. Change its fields before it does.
type Agent struct {
	Client   Client
	Account  *testenv.Account
	ModelURL string // without /v1
	Key      string // the model's key; if empty, the key's variable is left unset
	// Flags start out letting the client use its tools without asking, so that
	// a step which does not run was stopped by Procura.
	Flags []string
	MCP   map[string]Server // by name

	t testing.TB
}

// A Server is an MCP server: either a command, or a URL with a bearer token.
type Server struct {
	Command    []string
	Env        map[string]string // clients pass few of their own variables on
	URL, Token string
}

// New prepares a client to run in account. The test must be isolated, so that
// the client can reach nothing but loopback.
func New(t testing.TB, client Client, account *testenv.Account, modelURL string) *Agent {
	t.Helper()
	if !testenv.Isolated() {
		t.Fatal("a test that runs a coding client must begin with testenv.Isolate")
	}
	testenv.Need(t, string(client))
	flags := map[Client][]string{
		Claude: {"--permission-mode", "default", "--allowedTools", "Bash,Read,Write,Edit"},
		Codex:  {"--sandbox", "workspace-write"},
		Gemini: {"--approval-mode", "yolo"},
	}
	return &Agent{
		Client: client, Account: account.WithT(t), ModelURL: modelURL, Key: "dummy",
		Flags: flags[client], MCP: map[string]Server{}, t: t,
	}
}

// Run runs the client until the script ends, and requires it to succeed. Any
// wrapper goes in front of its command line: Run("procura", "run", "--").
func (a *Agent) Run(wrapper ...string) testenv.Result {
	a.t.Helper()
	r := testenv.Run(a.t, a.Command(wrapper...))
	if r.Code != 0 {
		a.t.Fatalf("%s: %s", a.Client, r)
	}
	return r
}

// Start is Run in the background.
func (a *Agent) Start(wrapper ...string) *testenv.Process {
	a.t.Helper()
	return testenv.Start(a.t, a.Command(wrapper...))
}

// Command returns what Run would run.
func (a *Agent) Command(wrapper ...string) *exec.Cmd {
	a.t.Helper()
	configure := map[Client]func() launch{Claude: a.claude, Codex: a.codex, Gemini: a.gemini, OpenCode: a.opencode}
	l := configure[a.Client]()
	if a.Key != "" {
		l.env = append(l.env, l.keyVar+"="+a.Key)
	}
	line := slices.Concat(wrapper, []string{testenv.Need(a.t, string(a.Client))}, l.args, a.Flags)
	return a.Account.WithStdin("").With(l.env...).Command(line[0], line[1:]...)
}

// A launch is how to point one client at the model, with all else that it
// would fetch turned off.
type launch struct {
	args, env []string
	keyVar    string
}

func (s Server) headers() map[string]string {
	if s.Token == "" {
		return nil
	}
	return map[string]string{"Authorization": "Bearer " + s.Token}
}

func (a *Agent) claude() launch {
	args := []string{"-p", "go", "--output-format", "json"}
	for name, s := range a.MCP {
		server := object{"type": "http", "url": s.URL, "headers": s.headers()}
		if s.URL == "" {
			server = object{"command": s.Command[0], "args": s.Command[1:], "env": s.Env}
		}
		args = append(args, "--allowedTools", "mcp__"+name, "--mcp-config", encode(object{"mcpServers": object{name: server}}))
	}
	return launch{args: args, keyVar: "ANTHROPIC_API_KEY", env: []string{
		"ANTHROPIC_BASE_URL=" + a.ModelURL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1", "CLAUDE_CODE_MAX_RETRIES=1", "ENABLE_TOOL_SEARCH=false",
		"MCP_TIMEOUT=120000", "MCP_CONNECTION_NONBLOCKING=false", "MCP_CONNECT_TIMEOUT_MS=120000",
	}}
}

func (a *Agent) codex() launch {
	l := launch{args: []string{"exec", "go", "--skip-git-repo-check"}, keyVar: "OPENAI_API_KEY"}
	set := func(key string, value any) { l.args = append(l.args, "-c", key+"="+encode(value)) }
	set("model", "gpt-5.5") // a model that it does not know gets no apply_patch
	set("model_provider", "scripted")
	set("model_providers.scripted.name", "scripted")
	set("model_providers.scripted.base_url", a.ModelURL+"/v1")
	set("model_providers.scripted.wire_api", "responses")
	set("model_providers.scripted.env_key", l.keyVar)
	for _, key := range []string{"analytics.enabled", "check_for_update_on_startup", "features.plugins", "features.apps"} {
		set(key, false)
	}
	for name, s := range a.MCP {
		server := "mcp_servers." + name + "."
		set(server+"required", true)
		set(server+"startup_timeout_sec", 120)
		set(server+"default_tools_approval_mode", "approve")
		if s.URL != "" {
			set(server+"url", s.URL)
		} else {
			set(server+"command", s.Command[0])
			set(server+"args", s.Command[1:])
		}
		for key, value := range s.Env {
			set(server+"env."+key, value)
		}
		for key, value := range s.headers() {
			set(server+"http_headers."+key, value)
		}
	}
	return l
}

// gemini has no flag for these settings, so they join those that it has.
func (a *Agent) gemini() launch {
	path := filepath.Join(a.Account.Home, ".gemini", "settings.json")
	var settings struct {
		Servers object `json:"mcpServers"`
		Rest    object `json:",embed"`
	}
	settings.Servers, settings.Rest = object{}, object{}
	if text, err := os.ReadFile(path); err == nil {
		if err := json.Unmarshal(text, &settings); err != nil {
			a.t.Fatalf("reading %s: %v", path, err)
		}
	}
	settings.Rest["security"] = object{"auth": object{"selectedType": "gemini-api-key"}}
	settings.Rest["privacy"] = object{"usageStatisticsEnabled": false}
	settings.Rest["general"] = object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
	for name, s := range a.MCP {
		settings.Servers[name] = object{"httpUrl": s.URL, "headers": s.headers()}
		if s.URL == "" {
			settings.Servers[name] = object{"command": s.Command[0], "args": s.Command[1:], "env": s.Env}
		}
	}
	a.Account.WriteFile(path, encode(settings))
	return launch{args: []string{"-m", "gemini-2.5-flash", "-p", "go"}, keyVar: "GEMINI_API_KEY", env: []string{
		"GOOGLE_GEMINI_BASE_URL=" + a.ModelURL, "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true",
	}}
}

func (a *Agent) opencode() launch {
	servers := object{}
	for name, s := range a.MCP {
		servers[name] = object{"type": "remote", "url": s.URL, "headers": s.headers(), "oauth": false}
		if s.URL == "" {
			servers[name] = object{"type": "local", "command": s.Command, "environment": s.Env}
		}
	}
	config := object{
		"model": "scripted/model", "permission": "allow", "mcp": servers,
		"provider": object{"scripted": object{
			"npm":     "@ai-sdk/openai-compatible",
			"options": object{"baseURL": a.ModelURL + "/v1", "apiKey": "{env:OPENAI_API_KEY}"},
			"models":  object{"model": object{}},
		}},
	}
	env := []string{"OPENCODE_CONFIG_CONTENT=" + encode(config), "npm_config_offline=true"}
	for _, feature := range []string{"AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"} {
		env = append(env, fmt.Sprintf("OPENCODE_DISABLE_%s=1", feature))
	}
	return launch{args: []string{"run", "go"}, keyVar: "OPENAI_API_KEY", env: env}
}
