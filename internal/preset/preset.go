// Package preset holds ready-made services for `procura connect NAME`. Each is
// one file here: a template of a policy's `services`, which all take the same
// secret: NAME, and perhaps NAME-git and NAME-graphql. To add a preset, add a file.
package preset

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

//go:embed *.yaml git.tmpl
var files embed.FS

// A Preset is one file, filled in.
type Preset struct {
	Name  string `yaml:"-"`
	About string `yaml:"about"`
	// NeedsURL says that there is no usual place, and Repos that it can be
	// limited to repositories.
	NeedsURL bool `yaml:"needs_url"`
	Repos    bool `yaml:"repos"`
	// Services holds each service by its name, as the policy writes it.
	Services map[string]Service `yaml:"services"`
}

// A Service holds the keys of one service, in the order that the policy gets them.
type Service struct {
	URL     string    `yaml:"url"`
	Auth    string    `yaml:"auth"`
	Headers []string  `yaml:"headers,flow,omitempty"`
	Tools   yaml.Node `yaml:"tools"`
}

// Options are what the owner chooses, and what a template sees.
type Options struct {
	// URL replaces the usual one.
	URL string
	// Repos, as OWNER/NAME, are the only repositories to be reached.
	Repos []string
}

// All returns the presets, in order of name.
func All() (all []*Preset) {
	names, _ := fs.Glob(files, "*.yaml") // the pattern is valid
	for _, name := range names {
		if p, err := Get(strings.TrimSuffix(name, ".yaml"), Options{}); err == nil {
			all = append(all, p)
		}
	}
	return all
}

// Get returns a preset, or nil if none has that name.
func Get(name string, o Options) (*Preset, error) {
	file := name + ".yaml"
	if _, err := fs.Stat(files, file); err != nil {
		return nil, nil //nolint:nilerr // most services are no preset
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	t, err := template.New(file).Delims("<<", ">>").Funcs(template.FuncMap{
		"trimSuffix": strings.TrimSuffix, "hasSuffix": strings.HasSuffix, "words": strings.Fields, "lower": strings.ToLower,
	}).ParseFS(files, file, "git.tmpl")
	var text bytes.Buffer
	if err == nil {
		err = t.Execute(&text, &o)
	}
	p := &Preset{Name: name}
	if err == nil {
		err = yaml.Unmarshal(text.Bytes(), p)
	}
	return p, err
}

// check lets nothing through that could be more than text in a template.
func (o *Options) check() error {
	only := func(text, marks string) bool {
		return strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789"+marks) == ""
	}
	o.URL = strings.TrimRight(o.URL, "/")
	if u, err := url.Parse(o.URL); err != nil || !only(o.URL, "-._~%:/[]") || o.URL != "" && u.Host == "" {
		return errors.New("--url takes a URL such as https://example.com/api, with no user, password or query")
	}
	for _, repo := range o.Repos {
		owner, name, _ := strings.Cut(repo, "/")
		if owner == "" || name == "" || !only(owner+name, "-._") {
			return fmt.Errorf("--repo takes OWNER/NAME, not %.100q", repo)
		}
	}
	return nil
}

// Origin returns the scheme and host of the URL, or else usual.
func (o *Options) Origin(usual string) string {
	u, _ := url.Parse(cmp.Or(o.URL, usual)) // check has parsed it
	return u.Scheme + "://" + u.Host
}

// InRepos returns the condition that args.owner and args.repo name one of the
// repositories, with or without the suffix. Forges ignore letter case there.
func (o *Options) InRepos(suffix string) string {
	var names []string
	for _, repo := range o.Repos {
		repo = strings.TrimSuffix(strings.ToLower(repo), ".git")
		if names = append(names, `"`+repo+`"`); suffix != "" {
			names = append(names, `"`+repo+suffix+`"`)
		}
	}
	return `(args.owner + "/" + args.repo).lowerAscii() in [` + strings.Join(names, ", ") + "]"
}
