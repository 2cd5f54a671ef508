package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// Grant starts a chain. Services and scopes that the spec leaves out are all
// that the user and the agent may hold; asking for more is refused. host names
// the application that asks, if one does.
func (a Admin) Grant(spec grant.Spec, host string) (issued gate.Issued, err error) {
	if spec.User.ID == "" || spec.Agent == "" {
		return issued, noGrant(action.InvalidRequest, "a grant needs a user and an agent")
	}
	if err := spec.Check(); err != nil {
		return issued, noGrant(action.InvalidRequest, "%v", err)
	}
	spec.User.Issuer = cmp.Or(spec.User.Issuer, grant.OwnerIssuer)
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		issued, err = a.issue(tx, spec, host)
		return err
	})
	return issued, err
}

func (a Admin) issue(tx *store.Tx, spec grant.Spec, host string) (none gate.Issued, err error) {
	p, err := tx.Policy()
	if err != nil {
		return none, err
	}
	services, scopes, err := p.Ceiling(spec.User, spec.Agent, tx.Now)
	if err != nil {
		return none, noGrant(action.OutOfScope, "%v", err)
	}
	g := grant.Root(spec, tx.Now)
	g.Host = host
	if len(spec.Services) == 0 {
		g.Services = services
	}
	if len(spec.Scopes) == 0 {
		g.Scopes = scopes
	}
	if err := p.MayHold(g, tx.Now); err != nil {
		return none, noGrant(action.OutOfScope, "%v", err)
	}
	return gate.Issue(tx, g, a.By)
}

// noGrant refuses the owner or a host, whom the advice for agents would not help.
func noGrant(code action.Code, format string, args ...any) error {
	p := action.Problemf(code, format, args...)
	p.Next = "Correct what is asked for; `procura policy` and `procura host list` show what may be granted."
	return p
}

// Grants returns the selected grants that are in force, or else all of them.
func (a Admin) Grants(sel store.Selector, all bool) ([]*grant.Grant, error) {
	after := a.Gate.Store.Now()
	if all {
		after = time.Time{}
	}
	grants, err := a.Gate.Store.Grants(sel, after)
	return slices.DeleteFunc(grants, func(g *grant.Grant) bool { return g.Revoked && !all }), err
}

// Renew moves a grant's expiry to life from now, unless it was revoked.
func (a Admin) Renew(id string, life time.Duration) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		chain, err := tx.Chain(id)
		if err != nil {
			return err
		}
		return renew(tx, chain[0], life)
	})
}

func renew(tx *store.Tx, g *grant.Grant, life time.Duration) error {
	if g.Revoked {
		return errStopped("the grant " + g.ID + " was revoked")
	}
	return gate.Renew(tx, g, life)
}

// Revoke ends the selected grants and their descendants, and returns those that
// were in force. A session that is selected whole takes no new grants, and a
// user who is loses their sign-ins.
func (a Admin) Revoke(sel store.Selector) (revoked []*grant.Grant, err error) {
	if sel == (store.Selector{}) {
		return nil, errors.New("say what to revoke: a grant, a session, a user or an agent")
	}
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		if _, err := tx.Chain(sel.ID); errors.Is(err, store.ErrNotFound) {
			return action.Problemf(action.NotFound, "there is no grant %s; `procura grants` lists them", sel.ID)
		}
		if sel == (store.Selector{Session: sel.Session}) {
			if err := tx.CloseSession(sel.Session); err != nil {
				return err
			}
		}
		if sel == (store.Selector{User: sel.User}) {
			if err := stopPerson(tx, sel.User); err != nil {
				return err
			}
		}
		revoked, err = gate.Revoke(tx, sel, a.By)
		return err
	})
	return revoked, err
}

// RestoreLocal lets an OS user's calls without a token work again after their
// grant was revoked. They get a new grant, in a new session.
func (a Admin) RestoreLocal(user string) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		id, err := tx.Setting(gate.LocalSetting(user))
		if err != nil || id == "" {
			return err
		}
		chain, err := tx.Chain(id)
		if err != nil || !chain[0].Revoked {
			return err
		}
		if err := tx.Set(gate.LocalSetting(user), ""); err != nil {
			return err
		}
		leaf := audit.Leaf{Kind: audit.KindGrant, Event: "restored", By: a.By, User: user, Agent: grant.LocalAgent}
		return audit.Record(tx, leaf, fmt.Sprintf("calls without a token allowed again by %s", a.By), nil)
	})
}
