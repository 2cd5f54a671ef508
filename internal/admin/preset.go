package admin

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/preset"
)

// IsPreset reports whether a new connection gets the preset of its name. An
// owner who says what to allow, or how to sign in, gets only that.
func (c Connection) IsPreset() bool {
	p, _ := preset.Get(c.Name, preset.Options{})
	return p != nil && len(c.Allow) == 0 && c.Auth == "" && c.MCP == nil
}

// usesPreset is IsPreset, except for a service that the owner wrote under a
// preset's name, which is known by lacking the preset's first tool.
func (c Connection) usesPreset(current *policy.Policy) bool {
	old, missing := current.Service(c.Name)
	if !c.IsPreset() || missing != nil {
		return c.IsPreset()
	}
	p, _ := preset.Get(c.Name, preset.Options{})
	return old.Tool(p.Services[c.Name].Tools.Content[0].Value) != nil
}

// sharing returns name, and then the services of the policy that its preset
// adds beside it. They all take one secret.
func sharing(p *policy.Policy, name string) []string {
	names := []string{name}
	for _, other := range []string{name + "-git", name + "-graphql"} {
		if _, missing := p.Service(other); missing == nil && (Connection{Name: name}).usesPreset(p) {
			names = append(names, other)
		}
	}
	return names
}

// editPreset adds the connection's preset to the policy. Connecting again keeps
// the owner's edits: a new URL moves the services, and only Repos replaces their tools.
func (c Connection) editPreset(e *policy.Editor, current *policy.Policy) error {
	old, _ := current.Service(c.Name)
	p, err := c.preset(old)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.Services)) {
		service := p.Services[name]
		switch _, missing := current.Service(name); {
		case missing != nil && (old == nil || len(c.Repos) > 0):
			e.Set(service, "services", name)
			if old != nil && old.CA != "" {
				e.Set(old.CA, "services", name, "ca")
			}
		case missing != nil:
			continue
		case old == nil:
			return fmt.Errorf("the preset %s adds a service %s, and the policy has one already; disconnect that first", c.Name, name)
		case len(c.Repos) > 0:
			e.Set(&service.Tools, "services", name, "tools")
		}
		if c.URL != "" {
			e.Set(service.URL, "services", name, "url")
		}
		if c.CA != "" {
			e.Set(c.CA, "services", name, "ca")
		}
	}
	return nil
}

// preset fills in the connection's preset. old is the service as it is, or nil.
func (c Connection) preset(old *policy.Service) (*preset.Preset, error) {
	o := preset.Options{URL: c.URL, Repos: c.Repos}
	p, err := preset.Get(c.Name, o)
	switch {
	case err != nil:
		return nil, err
	case len(c.Repos) > 0 && !p.Repos:
		return nil, errRepos
	case c.URL != "":
	case old == nil && p.NeedsURL:
		return nil, fmt.Errorf("%s needs --url, such as https://git.example.com", c.Name)
	case old != nil && old.URL != p.Services[c.Name].URL:
		o.URL = old.URL
		return preset.Get(c.Name, o)
	}
	return p, nil
}

var errRepos = errors.New("--repo limits the preset github or gitea; it cannot go with --allow or --auth, or on a service of your own")
