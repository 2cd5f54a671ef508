package hook

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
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
	if err := s.editServer(&d); err != nil {
		return nil, err
	}
	if err := s.editHook(&d); err != nil {
		return nil, err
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
