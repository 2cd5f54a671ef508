package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// Freeze pauses the actions that f matches, running ones too. One that could
// match nothing is refused: in an incident, a typo must not pass for a stop.
func (a Admin) Freeze(f grant.Freeze) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		p, err := tx.Policy()
		if err != nil {
			return err
		}
		if err := checkFreeze(p, f); err != nil {
			return err
		}
		freezes, err := tx.Freezes()
		if err != nil || slices.Contains(freezes, f) {
			return err
		}
		if err := tx.SetFreezes(append(slices.Clip(freezes), f)); err != nil {
			return err
		}
		return a.recordFreeze(tx, "frozen", f)
	})
}

func checkFreeze(p *policy.Policy, f grant.Freeze) error {
	if f.Service == action.Shell || f.Service == "" && f.Tool == "" && (f.Scope == "" || policy.Intersect(grant.Patterns{f.Scope}, grant.Patterns{action.Shell + "*"}) != nil) {
		return nil
	}
	if f.Service != "" {
		if _, problem := p.Service(f.Service); problem != nil {
			return fmt.Errorf("nothing was frozen: %s", problem.Detail)
		}
	}
	if f.Tool == "" && f.Scope == "" {
		return nil
	}
	var names []string
	for _, name := range p.ServiceNames() {
		s, problem := p.Service(name)
		if problem != nil {
			return problem
		}
		for _, t := range s.Tools() {
			if f.Stops(name, t.Name, t.Scope, action.Write) {
				return nil
			}
			names = append(names, t.Name, t.Scope)
		}
	}
	return fmt.Errorf("nothing was frozen: no tool in the policy is among %s%s", f, policy.Suggest(cmp.Or(f.Tool, f.Scope), names))
}

// Unfreeze lifts the freeze that equals f, or with all every one. It returns
// those that it lifted, and those that still hold.
func (a Admin) Unfreeze(f grant.Freeze, all bool) (lifted, left []grant.Freeze, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		freezes, err := tx.Freezes()
		if err != nil {
			return err
		}
		for _, old := range freezes {
			if !all && old != f {
				left = append(left, old)
				continue
			}
			lifted = append(lifted, old)
			if err := a.recordFreeze(tx, "unfrozen", old); err != nil {
				return err
			}
		}
		return tx.SetFreezes(left)
	})
	return lifted, left, err
}

func (a Admin) recordFreeze(tx *store.Tx, event string, f grant.Freeze) error {
	leaf := audit.Leaf{Kind: audit.KindFreeze, Event: event, By: a.By, Audience: f.Service, Tool: f.Tool, Scope: f.Scope}
	return audit.Record(tx, leaf, fmt.Sprintf("%s %s by %s", f, event, a.By), f)
}
