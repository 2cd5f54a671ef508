package launch

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/sandbox"
)

//go:embed profiles.yaml
var profiles []byte

var loadProfiles = sync.OnceValues(func() (all map[string]profile, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(profiles))
	decoder.KnownFields(true)
	err = decoder.Decode(&all)
	return all, err
})

// Warm reads the profiles ahead of their use, which reports a failure.
func Warm() { _, _ = loadProfiles() }

// A profile is what one coding agent needs. Its values may name the user's
// variables, and FOLDER, PROJECT, QUOTED_PROJECT, PLACEHOLDER and URL.
type profile struct {
	// Models are the services that can hold its model's key.
	Models []string
	// Folder is its state. It takes writes, which end with the sandbox, so that
	// nothing planted there runs later. Scratch are more such folders.
	Folder  place
	Scratch []place
	// Keep is the part of Folder that is really written; a folder ends in a slash.
	Keep     []string
	ReadOnly []string `yaml:"read_only"`
	Hide     []string
	Copy     *settingsCopy
	Keys     typedKeys
	Hosts    []string
	// Files are added to Scratch folders. Needless is for [Fitting.DropNeedless].
	Files []struct {
		At   place
		Text string
	}
	Needless string
	// Start always applies, and Connected when one of Models is connected, at URL.
	Start     start `yaml:",inline"`
	Connected start
	// Login applies when none is.
	Login struct {
		File     string // in Folder
		Keep     bool   // the client renews it, and the old one then stops working
		Variable string
		Hosts    []string
	}
}

// A place is a path, by the first of its spellings whose variables are set.
type place []string

// A start is how to start a client. Its Args go before the person's own, and its
// Settings are merged into the profile's Copy.
type start struct {
	Args, Env []string
	Settings  object
}

// A Fitting is a profile applied to one run. With no profile it only withholds keys.
type Fitting struct {
	profile
	// Note is what the person should be told, if anything.
	Note string

	program string
	all     map[string]profile
	values  map[string]string
	login   bool // the client uses its own login
}

// Fit returns the fitting for a program in a project.
func Fit(program, project string, s *gate.Surroundings) (*Fitting, error) {
	all, err := loadProfiles()
	if err != nil {
		return nil, fmt.Errorf("reading the profiles: %w", err)
	}
	f := &Fitting{profile: all[program], program: program, all: all}
	f.values = map[string]string{"PROJECT": project, "QUOTED_PROJECT": strconv.Quote(project), "PLACEHOLDER": placeholder}
	if f.Folder == nil {
		return f, nil
	}
	f.values["FOLDER"] = f.path(f.Folder)
	for _, model := range slices.Backward(f.Models) {
		if at := find(s, model); at != "" {
			f.values["URL"] = at
		}
	}
	if f.values["URL"] != "" {
		return f, nil
	}
	_, err = os.Stat(f.inFolder(f.Login.File)[0])
	if f.login = err == nil || os.Getenv(f.Login.Variable) != ""; f.login {
		f.Hosts = slices.Concat(f.Hosts, f.Login.Hosts)
		f.Note = fmt.Sprintf("%s uses its own login, which it can read. After `procura connect %s` it would hold none.", program, f.Models[0])
	} else {
		f.Note = fmt.Sprintf("%s has no key for its model: run `procura connect %s`, or sign in to it once outside.", program, f.Models[0])
	}
	return f, nil
}

// expand reports whether every variable in text has a value.
func (f *Fitting) expand(text string) (expanded string, complete bool) {
	complete = true
	return os.Expand(text, func(name string) string {
		value, own := f.values[name]
		if !own {
			value = os.Getenv(name)
		}
		complete = complete && value != ""
		return value
	}), complete
}

func (f *Fitting) path(p place) string {
	for _, spelling := range p {
		if name, complete := f.expand(spelling); complete && filepath.IsAbs(name) {
			return filepath.Clean(name)
		}
	}
	return ""
}

func (f *Fitting) inFolder(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(f.values["FOLDER"], name))
	}
	return paths
}

// Spec returns the project's sandbox for a command line, fitted to the client.
func (f *Fitting) Spec(project sandbox.Project, args []string) (sandbox.Spec, error) {
	if f.Folder == nil {
		spec, err := project.Spec(os.Environ())
		if err != nil {
			return spec, err
		}
		spec.Args = args
		err = f.withholdKeys(&spec)
		return spec, err
	}
	scratch, err := f.makeFolders()
	if err != nil {
		return sandbox.Spec{}, fmt.Errorf("making the state folder of %s: %w", args[0], err)
	}
	project.Write = slices.Concat(project.Write, f.inFolder(f.Keep...))
	hidden, login := f.inFolder(f.Hide...), f.inFolder(f.Login.File)
	if !f.login {
		hidden = append(hidden, login...)
	} else if project.Reveal = login; f.Login.Keep {
		project.Write = append(project.Write, login...)
	}
	spec, err := project.Spec(os.Environ())
	if err != nil {
		return spec, err
	}
	spec.Scratch = append(spec.Scratch, scratch...)
	spec.ReadOnly = append(spec.ReadOnly, f.inFolder(f.ReadOnly...)...)
	spec.Hide = append(spec.Hide, hidden...)
	if value := os.Getenv(f.Login.Variable); f.login && value != "" {
		spec.Env = append(spec.Env, f.Login.Variable+"="+value)
	}
	for _, file := range f.Files {
		addFile(&spec, f.path(file.At), file.Text)
	}
	f.start(&spec, args)
	if err = f.withholdKeys(&spec); err == nil {
		err = f.copySettings(&spec)
	}
	return spec, err
}

func (f *Fitting) start(spec *sandbox.Spec, args []string) {
	expanded := func(texts []string) (all []string) {
		for _, text := range texts {
			text, _ = f.expand(text)
			all = append(all, text)
		}
		return all
	}
	spec.Args = []string{args[0]}
	for _, s := range f.starts() {
		spec.Args, spec.Env = append(spec.Args, expanded(s.Args)...), append(spec.Env, expanded(s.Env)...)
	}
	spec.Args = append(spec.Args, args[1:]...)
}

func (f *Fitting) starts() []start {
	if f.values["URL"] == "" {
		return []start{f.Start}
	}
	return []start{f.Start, f.Connected}
}

// makeFolders makes what is missing, since only what exists can be mounted, and
// returns the scratch folders.
func (f *Fitting) makeFolders() (scratch []string, err error) {
	for _, p := range append(f.Scratch, f.Folder) {
		scratch = append(scratch, f.path(p))
		if err := os.MkdirAll(f.path(p), 0o700); err != nil {
			return nil, err
		}
	}
	for i, name := range f.inFolder(f.Keep...) {
		if strings.HasSuffix(f.Keep[i], "/") {
			err = os.Mkdir(name, 0o700)
		} else if file, failed := os.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o600); failed != nil {
			err = failed
		} else {
			err = file.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return scratch, nil
}
