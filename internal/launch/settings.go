package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/sandbox"
)

// A settingsCopy is a JSON file that the client must write, and that also holds
// keys and commands. The client gets a copy, which ends with the sandbox.
type settingsCopy struct {
	From place
	To   string // in the profile's folder
	// Without are the members to leave out, at any depth, and With are merged in.
	Without []string
	With    object
}

type object = map[string]any

func (f *Fitting) copySettings(spec *sandbox.Spec) error {
	if f.Copy == nil {
		return nil
	}
	from, settings := f.path(f.Copy.From), object{}
	text, err := os.ReadFile(from)
	if len(text) > 0 {
		err = json.Unmarshal(text, &settings, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading %s (start its program once outside, which repairs it): %w", from, err)
	}
	f.strip(settings)
	if text, err = json.Marshal(f.merge(settings, f.Copy.With)); err != nil {
		return err
	}
	addFile(spec, f.inFolder(f.Copy.To)[0], string(text))
	return nil
}

func (f *Fitting) strip(settings object) {
	for name, value := range settings {
		if slices.Contains(f.Copy.Without, name) {
			delete(settings, name)
		} else if inner, ok := value.(object); ok {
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
