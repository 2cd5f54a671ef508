package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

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
	if err := s.passedOver(text); err != nil {
		return true, fmt.Errorf("%s skips all of %s, and so the hook: %w", s.Client, s.hookFile(), err)
	}
	return true, s.switchedOff(project)
}

// passedOver reads the hook's file as strictly as the clients that carry on without
// one that they cannot read. Gemini CLI refuses to start instead.
func (s Setup) passedOver(text []byte) error {
	if s.Client != Claude && s.Client != Codex {
		return nil
	}
	parsed, err := hujson.Parse(text)
	if err != nil {
		return err
	}
	if !parsed.IsStandard() {
		return errors.New("take out its comments, and any comma before a } or ]")
	}
	if s.Client == Claude {
		return nil
	}
	if saved, err := os.ReadFile(s.hookFile()); err != nil || !bytes.Equal(saved, text) {
		return cmp.Or(err, errors.New("save it as UTF-8 with no byte order mark"))
	}
	var known struct {
		Description any `json:"description"`
		Hooks       any `json:"hooks"`
	}
	if err := json.Unmarshal(text, &known, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf(`it may hold only "description" and "hooks", and no name twice: %w`, err)
	}
	return nil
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

// decodeSettings reads a file of settings, if there is one.
func decodeSettings(path string, into any) error {
	text, err := readSettings(path)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	if text, err = hujson.Standardize(text); err == nil {
		err = json.Unmarshal(text, into, jsontext.AllowDuplicateNames(true))
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

func codexSwitchedOff(files ...string) error {
	for _, file := range files {
		var settings codexSettings
		text, err := readSettings(file)
		if err == nil {
			err = toml.Unmarshal(text, &settings)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", file, err)
		}
		if settings.Features["hooks"] == false || settings.Features["codex_hooks"] == false {
			return fmt.Errorf("%s switches hooks off: remove `hooks = false` from its [features]", file)
		}
	}
	return nil
}
