package admin

import (
	"cmp"
	"fmt"
	"maps"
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
		if err := CheckFreeze(p, f); err != nil {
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

// CheckFreeze returns an error for a freeze that no action could match.
func CheckFreeze(p *policy.Policy, f grant.Freeze) error {
	tools := map[string][]*policy.Tool{action.Tunnels: {{Name: action.ToolConnect, Scope: action.Tunnels + ":" + action.ToolConnect}}}
	for _, name := range []string{action.ToolExec, action.ToolRead, action.ToolWrite} {
		tools[action.Shell] = append(tools[action.Shell], &policy.Tool{Name: name, Scope: action.Shell + ":" + name})
	}
	for _, s := range p.Services() {
		tools[s.Name] = append(s.Tools(), &policy.Tool{}) // which only a freeze of the whole service matches
	}
	var known []string
	for _, service := range slices.Sorted(maps.Keys(tools)) {
		known = append(known, service)
		for _, t := range tools[service] {
			if f.Stops(service, t.Name, t.Scope, action.Write) {
				return nil
			}
			if t.Name != "" && f.Tool+f.Scope != "" {
				known = append(known, t.Name, t.Scope)
			}
		}
	}
	return fmt.Errorf("nothing was frozen: no tool is among %s%s", f, policy.Suggest(cmp.Or(f.Tool, f.Scope, f.Service), known))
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
