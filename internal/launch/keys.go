package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"

	"github.com/procura/procura/internal/sandbox"
)

// typedKeys says where people type keys into a client's settings.
type typedKeys struct {
	In      []place
	Without []string // as in [settingsCopy]
	// Project are its settings in a project. Git may track those, so they keep their size: keys are starred out.
	Project []string
}

// WithholdKeys keeps the keys in coding agents' settings from a command that has no profile.
func WithholdKeys(spec *sandbox.Spec) error {
	f, err := Fit("", "", nil)
	if err != nil {
		return err
	}
	return f.withholdKeys(spec)
}

// withholdKeys replaces each client's settings file that holds a key by a copy
// without it, whichever program runs. spec.Dir is the project. Only Linux can show a file in another's place.
func (f *Fitting) withholdKeys(spec *sandbox.Spec) error {
	if runtime.GOOS != "linux" {
		return nil
	}
	var inProject []string
	for client, p := range f.all {
		of := &Fitting{values: map[string]string{}}
		of.values["FOLDER"] = of.path(p.Folder)
		inProject = append(inProject, p.Keys.Project...)
		for _, at := range p.Keys.In {
			file := of.path(at)
			switch text, err := withoutKeys(file, p.Keys.Without); {
			case err != nil && client == f.program:
				return fmt.Errorf("reading the settings in %s: %w", file, err)
			case err != nil, text != nil && spec.Writes(file): // no copy can stand in a writable folder
				spec.Lock = append(spec.Lock, file)
			case text != nil:
				replace(spec, file, string(text))
			}
			spec.MaskKeys(file) // those in a command or an address
		}
	}
	spec.MaskProjectKeys(inProject)
	return nil
}

// withoutKeys returns nil if the file has nothing to leave out.
func withoutKeys(file string, without []string) ([]byte, error) {
	settings, err := readSettings(file)
	if err != nil || !strip(settings, without) {
		return nil, err
	}
	if filepath.Ext(file) == ".toml" {
		return toml.Marshal(settings)
	}
	return json.Marshal(settings)
}

func replace(spec *sandbox.Spec, file, text string) {
	addFile(spec, file, text)
	spec.Scratch, spec.ReadOnly = append(spec.Scratch, filepath.Dir(file)), append(spec.ReadOnly, file)
	if _, err := os.Readlink(file); err == nil { // the copy takes the place of the link alone
		if target, err := filepath.EvalSymlinks(file); err == nil {
			spec.Lock = append(spec.Lock, target)
		}
	}
}
