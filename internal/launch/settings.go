package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// A settingsCopy is a JSON file of the client's that holds keys and commands.
// The client gets a copy, which ends with the sandbox.
type settingsCopy struct {
	From place
	To   string // in the profile's folder
	// Without are the members to leave out, at any depth.
	Without []string
}

type object = map[string]any

func (f *Fitting) copySettings(spec *sandbox.Spec) error {
	if f.Copy == nil {
		return nil
	}
	from := f.path(f.Copy.From)
	settings, err := readSettings(from)
	if err != nil {
		return fmt.Errorf("reading the settings in %s: %w", from, err)
	}
	strip(settings, f.Copy.Without)
	var merged any = settings
	for _, s := range f.starts() {
		merged = f.merge(merged, s.Settings)
	}
	text, err := json.Marshal(merged)
	if err != nil {
		return err
	}
	to := f.inFolder(f.Copy.To)[0]
	addFile(spec, to, string(text))
	spec.MaskKeys(to)
	return nil
}

// readSettings takes a missing file for an empty one.
func readSettings(file string) (object, error) {
	settings := object{}
	text, err := os.ReadFile(file)
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
		return settings, nil
	} else if err != nil {
		return nil, err
	}
	if filepath.Ext(file) == ".toml" {
		err = toml.Unmarshal(text, &settings)
	} else if text, err = hujson.Standardize(text); err == nil {
		err = json.Unmarshal(text, &settings, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	return settings, err
}

// strip removes the named members, and variables that look secret, at any depth.
func strip(value any, without []string) (changed bool) {
	list, _ := value.([]any)
	for _, item := range list {
		changed = strip(item, without) || changed
	}
	settings, _ := value.(object)
	for name, value := range settings {
		_, text := value.(string)
		switch inner, _ := value.(object); {
		case inner[hook.PassedVariable] == hook.PassedValue: // `procura mcp` needs it for its token
			settings[name], changed = object{hook.PassedVariable: hook.PassedValue}, true
		case slices.Contains(without, name), text && name == strings.ToUpper(name) && shell.SecretVariable(name):
			delete(settings, name)
			changed = true
		default:
			changed = strip(value, without) || changed
		}
	}
	return changed
}

func (f *Fitting) merge(old, added any) any {
	switch added := added.(type) {
	case string:
		text, _ := f.expand(added)
		return text
	case []any:
		var list []any
		for _, item := range added {
			list = append(list, f.merge(nil, item))
		}
		return list
	case object:
		merged, _ := old.(object)
		if merged == nil {
			merged = object{}
		}
		for name, value := range added {
			name, _ = f.expand(name)
			merged[name] = f.merge(merged[name], value)
		}
		return merged
	}
	return added
}
