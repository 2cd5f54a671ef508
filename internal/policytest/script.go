package policytest

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/policy"
)

// A script completes and checks a scenario's steps, in order.
type script struct {
	*loader
	live    bool
	inForce *policy.Policy
	// given is the scenario's situation, and latest that of its latest action.
	given, latest Given
	asserts       bool
}

// events lists the keys with which a step does something other than one action.
func (s *Step) events() (keys []string) {
	for key, given := range map[string]bool{
		"answer": s.Answer != "" && s.Run == nil, "revoke": s.Revoke != "", "wait": s.Wait != 0, "policy": s.Policy != "",
		"note": s.Note != "", "together": s.Together != nil, "check": s.Check != "", "run": s.Run != nil,
	} {
		if given {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// aboutAction reports whether w wants something that only an action has.
func (w *Want) aboutAction() bool {
	return w.Expect != "" || w.Code != "" || w.Rule != "" || w.Entry != nil || w.Shows != nil
}

func (c *script) complete(s Step) Step {
	events, acts := s.events(), s.Again || s.action() != "" || s.Args != nil || s.Body != nil
	c.asserts = c.asserts || s.aboutAction() || s.Reply != nil || s.Sent != nil || s.Log != nil
	switch {
	case len(events) > 1 || len(events) == 1 && acts:
		c.fail(s.Line, "a step does one thing; give `%s` a step of its own", events[0])
	case len(events) == 0 && (acts || s.aboutAction() || s.Reply != nil):
		c.completeAction(&s)
		c.needExpect(&s)
	case s.aboutAction() || s.Fault != "" || s.Check == "" && (s.Reply != nil || s.Save != nil):
		c.fail(s.Line, "`%s` is no action and has no decision; check what came of it with `sent`, `log` or a later step", strings.Join(events, ""))
	case len(events) == 0 && s.Sent == nil && s.Log == nil && s.At.IsZero():
		c.fail(s.Line, "this step does nothing; give it a `tool`, a `request` or a `command`")
	default:
		c.completeEvent(&s)
	}
	return s
}

func (c *script) completeAction(s *Step) {
	base := c.given
	if s.Again {
		base = c.latest
	}
	s.Given = base.with(s.Given)
	c.checkAction(s, c.inForce)
	c.latest, c.latest.At = s.Given, time.Time{}
	if c.live && s.Records != nil {
		c.fail(s.Line, "a live scenario reads the real records; remove `records` or `live`")
	}
}

func (c *script) completeEvent(s *Step) {
	base := c.latest
	if s.Run != nil {
		base = c.given
	}
	s.Given = base.with(s.Given).who()
	c.checkWant(s)
	switch {
	case s.Revoke != "" || s.Note != "" || len(s.Run) > 0:
		c.checkWho(s, c.inForce)
		if s.Revoke == "parent" && len(s.Via) == 0 {
			c.fail(s.Line, "only a sub-agent has a parent; give it `via`")
		}
	case s.Run != nil:
		c.fail(s.Line, "`run` needs a command, such as [sh, agent.sh]")
	case s.Policy != "":
		c.switchPolicy(s)
	case s.Check != "":
		if method := c.checkRequest(s.Line, s.Check, c.inForce); !c.live || method != http.MethodGet {
			c.fail(s.Line, "`check` reads a real service: it takes SERVICE GET /path, in a scenario with `live: true`")
		}
	}
	s.Together = slices.Clone(s.Together)
	for i := range s.Together {
		inner := &s.Together[i]
		if len(inner.events()) > 0 || !inner.At.IsZero() || inner.Sent != nil || inner.Log != nil {
			c.fail(inner.Line, "only actions can run together; put the rest beside `together`")
		}
		c.completeAction(inner)
		c.asserts = c.asserts || inner.aboutAction()
		if s.Sent == nil && s.Log == nil {
			c.needExpect(inner)
		}
	}
}

func (c *script) switchPolicy(s *Step) {
	if !filepath.IsAbs(s.Policy) {
		s.Policy = filepath.Join(c.dir, s.Policy)
	}
	p, err := c.readPolicy(s.Policy)
	if err != nil {
		c.fail(s.Line, "%v", err)
		return
	}
	c.switched[s.Policy], c.inForce = p, p
}
