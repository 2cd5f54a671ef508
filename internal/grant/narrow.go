package grant

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
)

// Limits on what a Spec may hold.
const (
	maxPatterns   = 1000
	maxText       = 1024
	maxAttributes = 64 << 10
)

// A Spec asks for a grant. What it leaves out is inherited from the parent, or
// takes its default.
type Spec struct {
	User                              User
	Agent, Instance, Session, Purpose string
	Services, Scopes, Resources       Patterns
	SignIn                            string
	Life                              time.Duration
	Uses                              int64
}

// Check returns an error if the spec is malformed or past a limit.
func (s Spec) Check() error {
	if s.Life < 0 || s.Uses < 0 {
		return errors.New("a grant's life and uses cannot be negative")
	}
	if len(s.User.Attributes) > maxAttributes {
		return fmt.Errorf("a user's attributes may take up to %d bytes", maxAttributes)
	}
	texts := []string{s.User.ID, s.Agent, s.Instance, s.Session, s.Purpose}
	for _, ps := range []Patterns{s.Services, s.Scopes, s.Resources} {
		if len(ps) > maxPatterns {
			return fmt.Errorf("a grant may list up to %d patterns of a kind", maxPatterns)
		}
		if err := ps.Check(); err != nil {
			return err
		}
		texts = append(texts, ps...)
	}
	for _, text := range texts {
		if strings.ContainsRune(text, 0) {
			return errors.New("a name, purpose or pattern cannot hold a NUL")
		}
		if len(text) > maxText {
			return fmt.Errorf("a name, purpose or pattern may take up to %d bytes", maxText)
		}
	}
	return nil
}

// Root returns the first grant of a chain.
func Root(s Spec, now time.Time) *Grant {
	return &Grant{
		ID:        action.NewID("cred"),
		Session:   cmp.Or(s.Session, action.NewID("ses")),
		User:      s.User,
		Agent:     s.Agent,
		Instance:  cmp.Or(s.Instance, action.NewID("inst")),
		Purpose:   s.Purpose,
		SignIn:    s.SignIn,
		Services:  orElse(s.Services, All()),
		Scopes:    orElse(s.Scopes, All()),
		Resources: orElse(s.Resources, All()),
		Created:   now,
		Expires:   now.Add(cmp.Or(s.Life, DefaultLife)),
		Uses:      s.Uses,
	}
}

// Child returns a grant under g. A spec that asks for anything wider than g is
// refused, not trimmed.
func (g *Grant) Child(s Spec, now time.Time) (*Grant, error) {
	c := *g
	c.ID, c.Parent, c.Depth = action.NewID("cred"), g.ID, g.Depth+1
	c.Agent = cmp.Or(s.Agent, g.Agent)
	c.Instance = cmp.Or(s.Instance, action.NewID("inst"))
	c.Purpose = cmp.Or(s.Purpose, g.Purpose)
	c.Services = orElse(s.Services, g.Services)
	c.Scopes = orElse(s.Scopes, g.Scopes)
	c.Resources = orElse(s.Resources, g.Resources)
	c.Created, c.Uses, c.Used = now, cmp.Or(s.Uses, g.Uses), 0
	if s.Life > 0 {
		c.Expires = now.Add(s.Life)
	}

	wider := cmp.Or(c.Services.Beyond(g.Services), c.Scopes.Beyond(g.Scopes), c.Resources.Beyond(g.Resources))
	switch {
	case s.User.ID != "" && s.User.ID != g.User.ID || len(s.User.Attributes) > 0:
		return nil, errors.New("a sub-agent acts for its parent's user, with the same attributes")
	case s.Session != "" && s.Session != g.Session:
		return nil, errors.New("a sub-agent stays in its parent's session")
	case wider != "":
		return nil, fmt.Errorf("%s is wider than the parent grant", wider)
	case c.Expires.After(g.Expires):
		return nil, fmt.Errorf("the parent grant has only %s left", g.Expires.Sub(now).Round(time.Second))
	case g.Uses > 0 && s.Uses > g.Uses-g.Used:
		return nil, fmt.Errorf("the parent grant has only %d uses left", g.Uses-g.Used)
	}
	return &c, nil
}

func orElse(ps, fallback Patterns) Patterns {
	if len(ps) == 0 {
		return fallback
	}
	return ps
}
