package hook

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/shell"
)

// clientPatience is how many seconds a client is told to wait. The hook gives up sooner.
const clientPatience = 30

// Failed is what an agent is told when the hook could not decide.
const Failed = "Procura could not check this call, so it was not run. Stop and tell the user."

//go:embed opencode.js
var openCodePlugin string

// A Setup is Procura's part in one client's settings.
type Setup struct {
	Client Client
	// Home is the user's home folder, and Binary the path of this program.
	Home, Binary string
	// Remove takes that part out, where otherwise it is put in.
	Remove bool
}

// Dir returns the folder of the client's settings.
func (s Setup) Dir() string {
	switch s.Client {
	case Claude:
		return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(s.Home, ".claude"))
	case Codex:
		return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(s.Home, ".codex"))
	case Gemini:
		return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), s.Home), ".gemini")
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config")), "opencode")
}

// Apply edits the settings, and returns the files that changed. If any of them
// cannot be understood, none is written.
func (s Setup) Apply() ([]string, error) {
	var d draft
	for _, step := range []func(*draft) error{
		s.editServer,
		s.editHook,
	} {
		if err := step(&d); err != nil {
			return nil, err
		}
	}
	return d.save()
}

// hookFile returns the file that names the hook.
func (s Setup) hookFile() string {
	switch s.Client {
	case Codex:
		return filepath.Join(s.Dir(), "hooks.json")
	case OpenCode:
		return filepath.Join(s.Dir(), "plugins", "procura.js")
	}
	return filepath.Join(s.Dir(), "settings.json")
}

// mark tells Procura's hook from others, wherever the program was when it was installed.
func (s Setup) mark() string { return " hook " + string(s.Client) + " || { echo " }

// command turns a crash, or a program that has gone, into the one failure that every client obeys.
func (s Setup) command() string {
	return shell.Quote(s.Binary) + s.mark() + shell.Quote(Failed) + " >&2; exit 2; }"
}

// A group is an entry in a client's list of hooks.
type group struct {
	Matcher string    `json:"matcher"`
	Hooks   []handler `json:"hooks"`
}

type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int    `json:"timeout"`
	OnFailure string `json:"onFailure,omitempty"`
}

func (s Setup) editHook(d *draft) error {
	if s.Client == OpenCode {
		return d.edit(s.hookFile(), s.editPlugin)
	}
	event, ours := "PreToolUse", group{"*", []handler{{"command", s.command(), clientPatience, "block"}}}
	if s.Client == Gemini {
		event, ours = "BeforeTool", group{".*", []handler{{"command", s.command(), clientPatience * 1000, ""}}}
	}
	var at position
	err := d.edit(s.hookFile(), func(text []byte) (_ []byte, err error) {
		return editJSON(text, func(doc *document) error {
			at, err = s.editGroups(doc, event, ours)
			return err
		})
	})
	if err != nil || s.Client != Codex || at.group < 0 {
		return err
	}
	return d.edit(s.codexConfig(), func(text []byte) ([]byte, error) { return s.editTrust(text, at, ours) })
}

const pluginMark = "`procura setup opencode`"

func (s Setup) editPlugin(text []byte) ([]byte, error) {
	if len(text) > 0 && !bytes.Contains(text, []byte(pluginMark)) {
		return nil, errors.New("it was not written by Procura; move it away first")
	}
	if s.Remove {
		return nil, nil
	}
	binary, err := jsontext.AppendQuote(nil, s.Binary)
	return []byte(strings.NewReplacer(`"PROCURA"`, string(binary), "FAILED", Failed).Replace(openCodePlugin)), err
}

// Check reports whether the hook is installed. If it is, an error says why the
// client, started in project, would not run it.
func (s Setup) Check(project string) (installed bool, err error) {
	text, err := readSettings(s.hookFile())
	if err != nil || !bytes.Contains(text, []byte(s.mark())) && !bytes.Contains(text, []byte(pluginMark)) {
		return false, err
	}
	var d draft
	if err := s.editHook(&d); err != nil {
		return true, err
	}
	if changed := d.changed(); len(changed) > 0 {
		return true, fmt.Errorf("%s is out of date, or names another program: procura setup %s", changed[0].path, s.Client)
	}
	return true, s.switchedOff(project)
}

// switches are the settings with which a client runs no hooks, or not this one.
type switches struct {
	DisableAllHooks bool `json:"disableAllHooks"`
	OnlyManaged     bool `json:"allowManagedHooksOnly"`
	HooksConfig     struct {
		Enabled  *bool    `json:"enabled"`
		Disabled []string `json:"disabled"`
	} `json:"hooksConfig"`
}

func (s Setup) switchedOff(project string) error {
	var files []string
	switch s.Client {
	case Codex:
		return codexSwitchedOff(s.codexConfig(), filepath.Join(project, ".codex", "config.toml"))
	case Claude:
		files = []string{
			s.hookFile(), filepath.Join(project, ".claude", "settings.json"), filepath.Join(project, ".claude", "settings.local.json"),
			"/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json",
		}
	case Gemini:
		files = []string{s.hookFile(), filepath.Join(project, ".gemini", "settings.json")}
	}
	for _, file := range files {
		var off switches
		if err := decodeSettings(file, &off); err != nil {
			return err
		}
		switch c := off.HooksConfig; {
		case off.DisableAllHooks || off.OnlyManaged:
			return fmt.Errorf("%s switches hooks off: remove disableAllHooks or allowManagedHooksOnly from it", file)
		case c.Enabled != nil && !*c.Enabled || strings.Contains(strings.Join(c.Disabled, "\n"), s.mark()):
			return fmt.Errorf("%s switches the hook off: correct hooksConfig in it", file)
		}
	}
	return nil
}
