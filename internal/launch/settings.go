package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/sandbox"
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
	from, settings := f.path(f.Copy.From), object{}
	text, err := os.ReadFile(from)
	if len(text) > 0 {
		err = decodeSettings(text, &settings)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the settings in %s: %w", from, err)
	}
	f.strip(settings)
	var merged any = settings
	for _, s := range f.starts() {
		merged = f.merge(merged, s.Settings)
	}
	if text, err = json.Marshal(merged); err != nil {
		return err
	}
	addFile(spec, f.inFolder(f.Copy.To)[0], string(text))
	return nil
}

func decodeSettings(text []byte, into *object) error {
	text, err := hujson.Standardize(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func (f *Fitting) strip(settings object) {
	for name, value := range settings {
		switch inner, _ := value.(object); {
		case inner[hook.PassedVariable] == hook.PassedValue: // `procura mcp` needs it for its token
			settings[name] = object{hook.PassedVariable: hook.PassedValue}
		case slices.Contains(f.Copy.Without, name):
			delete(settings, name)
		default:
			f.strip(inner)
		}
	}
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
