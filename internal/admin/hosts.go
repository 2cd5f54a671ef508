package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// AddHost lets an application mint grants for its agents, and returns its key.
// The users of a host that is the only one are the owner's own.
func (a Admin) AddHost(h *store.Host) (key string, err error) {
	if h.Name == "" || len(h.Name) > 48 || strings.Trim(strings.ToLower(h.Name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return "", errors.New("a host's name is up to 48 letters, digits, dots, dashes and underscores")
	}
	key = grant.NewToken("prh")
	return key, a.Gate.Store.Update(func(tx *store.Tx) error {
		p, err := tx.Policy()
		if err != nil {
			return err
		}
		if err := checkAgents(p, h.Agents); err != nil {
			return err
		}
		others, err := tx.Hosts()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(others, func(o *store.Host) bool { return o.Name == h.Name }) {
			return fmt.Errorf("the host %s exists; to replace it, first run `procura host remove %[1]s`", h.Name)
		}
		h.SameUsers = h.SameUsers || len(others) == 0
		if err := tx.AddHost(h, grant.HashToken(key)); err != nil {
			return err
		}
		return a.record(tx, audit.Leaf{Kind: audit.KindHost, Event: "added", Host: h.Name}, h)
	})
}

func checkAgents(p *policy.Policy, agents []string) error {
	if len(agents) == 0 {
		return errors.New("a host needs at least one agent")
	}
	for _, name := range agents {
		if name == "" || name == grant.LocalAgent {
			return fmt.Errorf("%q cannot be a host's agent", name)
		}
		if _, listed := p.Agents[name]; !listed && p.Agents != nil {
			return fmt.Errorf("the policy has no agent %q; add it under `agents`", name)
		}
	}
	return nil
}

// RemoveHost ends a host's key and the grants that it minted, which it returns.
func (a Admin) RemoveHost(name string) (revoked []*grant.Grant, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		if _, err := tx.Host(name); errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("there is no host %q; `procura host list` shows them", name)
		}
		if err := tx.DeleteHost(name); err != nil {
			return err
		}
		live, err := tx.Grants(store.Selector{}, tx.Now)
		if err != nil {
			return err
		}
		live = slices.DeleteFunc(live, func(g *grant.Grant) bool { return g.Host != name || g.Parent != "" })
		if revoked, err = revokeEach(tx, live, a.By); err != nil {
			return err
		}
		return a.record(tx, audit.Leaf{Kind: audit.KindHost, Event: "removed", Host: name}, nil)
	})
	return revoked, err
}

func revokeEach(tx *store.Tx, roots []*grant.Grant, by string) (revoked []*grant.Grant, err error) {
	for _, g := range roots {
		if g.Revoked {
			continue
		}
		ended, err := gate.Revoke(tx, store.Selector{ID: g.ID}, by)
		if err != nil {
			return nil, err
		}
		revoked = append(revoked, ended...)
	}
	return revoked, nil
}
