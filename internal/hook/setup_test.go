package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
)

func newSetup(t *testing.T, client Client, files map[string]string) Setup {
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	s := Setup{Client: client, Home: t.TempDir(), Binary: "/opt/it's here/procura"}
	for name, text := range files {
		path := filepath.Join(s.Dir(), name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o640) != nil {
			t.Fatalf("cannot write %s", path)
		}
	}
	return s
}

func (s Setup) text(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.Dir(), name))
	return string(text)
}

func (s Setup) mustApply(t *testing.T, remove bool) []string {
	t.Helper()
	s.Remove = remove
	changed, err := s.Apply()
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

const theirs = `{"matcher": "Bash", "hooks": [{"type": "command", "command": "mine.sh"}]}`

func TestSetupAndRemoveLoseNothing(t *testing.T) {
	for _, c := range []struct {
		client Client
		files  map[string]string
	}{
		{Claude, map[string]string{"settings.json": "{}\n"}},
		{Claude, map[string]string{"settings.json": "{\r\n\t\"n\": 12345678901234567890.0,\r\n\t\"a\": \"\\u00e9\"\r\n}\r\n"}},
		{Claude, map[string]string{"settings.json": "{\n  \"hooks\": {\n    \"Stop\": [],\n    \"PreToolUse\": [\n      " + theirs + "\n    ]\n  }\n}\n"}},
		{Gemini, map[string]string{"settings.json": "// mine\n{\n  /* theme */ \"ui\": {} // why\n}\n"}},
		{Codex, map[string]string{"hooks.json": "{}", "config.toml": "# mine\r\nmodel = 'x' # why\r\n\r\n[tui]\r\nhelp = '''\r\n[a]\r\n'''\r\n"}},
		{OpenCode, map[string]string{"plugins/other.js": "// mine"}},
	} {
		s := newSetup(t, c.client, c.files)
		if changed := s.mustApply(t, true); len(changed) > 0 {
			t.Errorf("removing what is not there changed %v", changed)
		}
		s.mustApply(t, false)
		if installed, err := s.Check(s.Home); !installed || err != nil {
			t.Errorf("%v: after setup: %v, %v", c.files, installed, err)
		}
		if c.client == Claude && !jsontext.Value(s.text("settings.json")).IsValid() {
			t.Errorf("not JSON: %s", s.text("settings.json"))
		}
		if changed := s.mustApply(t, false); len(changed) > 0 {
			t.Errorf("the second setup changed %v", changed)
		}
		s.Binary = "/moved/procura"
		if _, err := s.Check(s.Home); err == nil {
			t.Errorf("%s: a hook that names another program passes for active", c.client)
		}
		s.mustApply(t, false)
		s.mustApply(t, true)
		for name, want := range c.files {
			if got := s.text(name); got != want {
				t.Errorf("%s became\n%q, from\n%q", name, got, want)
			}
		}
		if installed, _ := s.Check(s.Home); installed {
			t.Errorf("%s: the hook is still there", c.client)
		}
	}
}

func TestSetupLeavesWhatItCannotUnderstand(t *testing.T) {
	for _, files := range []map[string]string{
		{"hooks.json": `{"hooks": `}, {"hooks.json": `[]`}, {"hooks.json": `{"hooks": []}`}, {"hooks.json": `{"hooks": {"PreToolUse": {}}}`},
		{"hooks.json": `{}`, "config.toml": "model ="}, {"hooks.json": `{}`, "config.toml": "hooks = {state = {}}"},
	} {
		s := newSetup(t, Codex, files)
		if _, err := s.Apply(); err == nil || s.text("hooks.json") != files["hooks.json"] || s.text("config.toml") != files["config.toml"] {
			t.Errorf("%v: got %v, and %q", files, err, s.text("hooks.json"))
		}
	}
	if _, err := newSetup(t, OpenCode, map[string]string{"plugins/procura.js": "// mine"}).Apply(); err == nil {
		t.Error("another's plugin was replaced")
	}
}

func TestSetupFollowsALinkAndReadsUTF16(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"theme": "é"}`)
	s := newSetup(t, Claude, map[string]string{"dotfiles.json": wide})
	if err := os.Symlink("dotfiles.json", s.hookFile()); err != nil {
		t.Skip(err)
	}
	s.mustApply(t, false)
	if text := s.text("dotfiles.json"); !strings.HasPrefix(text, `{"theme": "é",`) || !strings.Contains(text, s.mark()) {
		t.Errorf("the link's target holds %q", text)
	}
}

func TestRemoveKeepsTheTrustOfLaterCodexHooks(t *testing.T) {
	s := newSetup(t, Codex, nil)
	s.mustApply(t, false)
	more := strings.Replace(s.text("hooks.json"), "\n    ]", ", "+theirs+"\n    ]", 1)
	if err := os.WriteFile(s.hookFile(), []byte(more), 0o600); err != nil {
		t.Fatal(err)
	}
	s.mustApply(t, true)
	var settings struct {
		Hooks map[string][]group `json:"hooks"`
	}
	if err := decodeSettings(s.hookFile(), &settings); err != nil {
		t.Fatal(err)
	}
	if groups := settings.Hooks["PreToolUse"]; len(groups) != 2 || len(groups[0].Hooks) != 0 || groups[1].Matcher != "Bash" {
		t.Errorf("the other hook has moved: %+v", groups)
	}
}

// Each case was tried on the real client, which ran a command unchecked in those that want a fix.
func TestAHookInAFileThatItsClientSkipsIsNotActive(t *testing.T) {
	for _, c := range []struct {
		client        Client
		old, new, fix string
	}{
		{Claude, "{", "// mine\n{", "comments"},
		{Claude, "]", ",]", "comma"},
		{Claude, "{", "\ufeff{", ""},
		{Claude, "{", `{"remarks": "// mine",`, ""},
		{Codex, "{", "// mine\n{", "comments"},
		{Codex, "{", "\ufeff{", "byte order mark"},
		{Codex, "{", `{"$schema": "x",`, "$schema"},
		{Codex, "{", `{"hooks": {},`, "twice"},
		{Codex, "{", `{"description": "mine",`, ""},
		{Gemini, "{", "// mine\n{", ""},
	} {
		s := newSetup(t, c.client, nil)
		s.mustApply(t, false)
		text := strings.Replace(s.text(filepath.Base(s.hookFile())), c.old, c.new, 1)
		if err := os.WriteFile(s.hookFile(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Check(s.Home); (err == nil) != (c.fix == "") || err != nil && !strings.Contains(err.Error(), c.fix) {
			t.Errorf("%s with %q: got %v, want %q", c.client, c.new, err, c.fix)
		}
	}
}

func TestSetupAgainKeepsWhatWasAddedToItsServer(t *testing.T) {
	const inJSON = `"trust": true, "%s": {"PROCURA_TOKEN": "narrow", "PROCURA_HOME": "/old"}`
	for _, c := range []struct {
		client     Client
		file, text string
	}{
		{Gemini, "settings.json", `{"mcpServers": {"procura": {"command": "/old", ` + fmt.Sprintf(inJSON, "env") + `}}}`},
		{OpenCode, "opencode.json", `{"mcp": {"procura": {"command": ["/old"], ` + fmt.Sprintf(inJSON, "environment") + `}}}`},
		{Codex, "config.toml", "[mcp_servers.procura]\ncommand = '/old'\nargs = [\n  '/old',\n]\ndisabled_tools = [\n  'trust',\n]\n\n" +
			"[mcp_servers.procura.env]\nPROCURA_TOKEN = 'narrow'\n"},
	} {
		s := newSetup(t, c.client, map[string]string{c.file: c.text})
		t.Setenv("PROCURA_HOME", "")
		s.mustApply(t, false)
		if text := s.text(c.file); !strings.Contains(text, "trust'") && !strings.Contains(text, `trust"`) || !strings.Contains(text, "narrow") || strings.Contains(text, "/old") {
			t.Errorf("%s after setup:\n%s", c.client, text)
		}
		if changed := s.mustApply(t, false); len(changed) > 0 {
			t.Errorf("the second setup changed %v", changed)
		}
		// Codex does not start with a part of a server.
		if s.mustApply(t, true); strings.Contains(s.text(c.file), "procura") {
			t.Errorf("%s after --remove:\n%s", c.client, s.text(c.file))
		}
	}
}

func TestSetupMixesNoURLIntoItsServer(t *testing.T) {
	for client, c := range map[Client][2]string{
		Gemini: {"settings.json", `{"mcpServers": {"procura": {"url": "http://old"}}}`},
		Codex:  {"config.toml", "[mcp_servers.procura]\nurl = 'http://old'\n"},
	} {
		s := newSetup(t, client, map[string]string{c[0]: c[1]})
		if s.mustApply(t, false); strings.Contains(s.text(c[0]), "http://old") {
			t.Errorf("%s after setup:\n%s", client, s.text(c[0]))
		}
	}
}
