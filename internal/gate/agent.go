package gate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// Identify is step 1 for what is not an action, such as listing tools. It
// returns the policy in force and the caller's chain, which is alive.
func (g *Gate) Identify(c Caller) (*policy.Policy, grant.Chain, error) {
	if err := g.Store.Sync(); err != nil {
		return nil, nil, err
	}
	credential, err := g.identify(c)
	if err != nil {
		return nil, nil, err
	}
	if credential == "" {
		return nil, nil, g.refusedTo(nil, audit.KindSignIn, errUnknownToken())
	}
	s, err := readStanding(&g.Store.View, credential)
	if err != nil {
		return nil, nil, err
	}
	if problem := s.chain.Check(g.Store.Now()); problem != nil {
		return nil, nil, g.refusedTo(s.chain, audit.KindSignIn, problem)
	}
	return s.policy, s.chain, nil
}

// Instructions returns the block for an agent's prompt: the tools of a service,
// or of all, that its token could use. The owner, who has no token, sees every tool.
func (g *Gate) Instructions(c Caller, service string) (string, error) {
	if c.LocalUser != "" {
		p, err := g.Store.Policy()
		if err != nil {
			return "", err
		}
		return p.Instructions(service, func(string, *policy.Tool) bool { return true })
	}
	p, chain, err := g.Identify(c)
	if err != nil {
		return "", err
	}
	return p.Instructions(service, func(service string, t *policy.Tool) bool { return chain.Holds(service, t.Scope) })
}

// asAgent runs what an agent does that is not an action, under the lock on the
// log's head and while its chain is alive. A refusal is logged under kind.
func (g *Gate) asAgent(c Caller, kind action.Kind, fn func(*store.Tx, *standing) error) error {
	_, chain, err := g.Identify(c)
	if err != nil {
		return err
	}
	err = g.Store.Update(func(tx *store.Tx) error {
		s, err := readStanding(&tx.View, chain[0].ID)
		if err != nil {
			return err
		}
		if p := cmp.Or(s.chain.Check(tx.Now), g.tooFast(&s, tx.Now)); p != nil {
			return p
		}
		return fn(tx, &s)
	})
	return g.refusedTo(chain, kind, err)
}

// Delegate makes a grant for a sub-agent, under the caller's own. What the spec
// leaves out is inherited; anything wider is refused, not trimmed.
func (g *Gate) Delegate(c Caller, spec grant.Spec) (issued Issued, err error) {
	err = g.asAgent(c, audit.KindGrant, func(tx *store.Tx, s *standing) error {
		if err := spec.Check(); err != nil {
			return action.Problemf(action.InvalidRequest, "%v", err)
		}
		if loggedName(spec.Agent) != spec.Agent || loggedName(spec.Instance) != spec.Instance || spec.Agent == grant.LocalAgent {
			return action.Problemf(action.InvalidRequest, "a sub-agent's name is one short word, other than %q", grant.LocalAgent)
		}
		spec.Purpose = loggedText(spec.Purpose)
		child, err := s.child(spec, tx.Now)
		if err != nil {
			return action.Problemf(action.OutOfScope, "%v", err)
		}
		issued, err = Issue(tx, child, s.chain[0].ID)
		return err
	})
	return issued, err
}

func (s *standing) child(spec grant.Spec, now time.Time) (*grant.Grant, error) {
	child, err := s.chain[0].Child(spec, now)
	if err != nil {
		return nil, err
	}
	for _, g := range s.chain {
		if g.Uses > 0 && max(spec.Uses, 1) > g.Uses-g.Used {
			return nil, fmt.Errorf("the grant %s has only %d uses left", g.ID, g.Uses-g.Used)
		}
	}
	if ceiling, listed := s.policy.Agents[child.Agent]; listed {
		if len(spec.Services) == 0 {
			child.Services = policy.Intersect(child.Services, ceiling.Services)
		}
		if len(spec.Scopes) == 0 {
			child.Scopes = policy.Intersect(child.Scopes, ceiling.Scopes)
		}
		if len(child.Services) == 0 || len(child.Scopes) == 0 {
			return nil, fmt.Errorf("the agent %s may hold nothing of the parent grant", child.Agent)
		}
	}
	return child, s.policy.MayHold(child, now)
}

// RevokeOwn ends the caller's grant or one delegated from it, with the
// descendants of that, and returns the ids of those that were in force.
func (g *Gate) RevokeOwn(c Caller, id string) (ended []string, err error) {
	err = g.asAgent(c, audit.KindRevocation, func(tx *store.Tx, s *standing) error {
		chain, err := tx.Chain(id)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		own := s.chain[0].ID
		if !slices.ContainsFunc(chain, func(g *grant.Grant) bool { return g.ID == own }) {
			return action.Problemf(action.OutOfScope, "%.100q was not delegated from this grant", id)
		}
		revoked, err := Revoke(tx, store.Selector{ID: id}, own)
		for _, g := range revoked {
			ended = append(ended, g.ID)
		}
		return err
	})
	return ended, err
}
