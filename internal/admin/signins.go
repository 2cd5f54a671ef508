package admin

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// The kinds of sign-in. The token of one never serves as the other: a machine's
// lies where agents run, and so must not be able to approve.
const (
	InBrowser = "browser"
	OnMachine = "machine"
	// ByCode is a browser's sign-in on its way to the console's page: see [Redeem].
	ByCode = "code"
)

const (
	// browserLife is the longest that a browser stays signed in.
	browserLife = 12 * time.Hour
	codeLife    = 2 * time.Minute
)

// A Visitor is a person who has shown the token of a sign-in. Like a [Host], it
// checks its own right to each thing.
type Visitor struct {
	*policy.Person
	SignIn *store.SignIn

	admin     Admin
	tokenHash string
}

func errSignedOut() error {
	p := action.Problemf(action.InvalidToken, "the sign-in has ended, or was never made")
	p.Next = "Stop and tell the user to sign in again: in the console, or with `procura signin`."
	return p
}

// AddSignIn signs in a person who has just come back from the provider.
func AddSignIn(g *gate.Gate, person *policy.Person, kind, machine, tokenHash string) error {
	return g.Store.Update(func(tx *store.Tx) error { return addSignIn(tx, person, kind, machine, tokenHash) })
}

// Redeem spends a sign-in of the kind ByCode, and returns the token of a browser's.
func Redeem(g *gate.Gate, codeHash string) (token string, err error) {
	if _, err := Visit(g, ByCode, codeHash); err != nil { // a stranger gets no turn at the log's lock
		return "", err
	}
	token = grant.NewToken("prc")
	err = g.Store.Update(func(tx *store.Tx) error {
		_, person, err := signedIn(&tx.View, ByCode, codeHash, tx.Now)
		if err != nil {
			return err
		}
		return errors.Join(tx.DeleteSignIn(codeHash), addSignIn(tx, person, InBrowser, "", grant.HashToken(token)))
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

func addSignIn(tx *store.Tx, person *policy.Person, kind, machine, tokenHash string) error {
	p, err := tx.Policy()
	if err != nil || p.SignIn == nil {
		return cmp.Or(err, errSignedOut())
	}
	if _, err := tx.SignInOfToken(tokenHash); !errors.Is(err, store.ErrNotFound) {
		used := action.Problemf(action.Conflict, "this link was used already")
		used.Next = "Run `procura signin` again."
		return cmp.Or[error](err, used)
	}
	life := map[string]time.Duration{OnMachine: p.SignIn.Life, InBrowser: min(p.SignIn.Life, browserLife), ByCode: codeLife}[kind]
	s := &store.SignIn{
		ID: action.NewID("sin"), Kind: kind, User: person.User.ID, Name: person.Name, Machine: machine,
		Created: tx.Now, Expires: tx.Now.Add(life), Issuer: person.User.Issuer, Claims: person.Claims,
	}
	if err := tx.AddSignIn(s, tokenHash); err != nil || kind == ByCode {
		return err
	}
	return errors.Join(resumeMCP(tx, s.User), recordSignIn(tx, "signed_in", s, person.Rank))
}

func recordSignIn(tx *store.Tx, event string, s *store.SignIn, rank string) error {
	leaf := audit.Leaf{Kind: audit.KindSignIn, Event: event, By: s.User, User: s.User, Issuer: s.Issuer, Door: s.Kind, Expires: s.Expires}
	return audit.Record(tx, leaf, s.Kind+" of "+s.Name, map[string]string{"sign_in_id": s.ID, "machine": s.Machine, "rank": rank})
}

// Visit returns whose sign-in a token's hash belongs to, as the policy in force sees them.
func Visit(g *gate.Gate, kind, tokenHash string) (*Visitor, error) {
	if err := g.Store.Sync(); err != nil {
		return nil, err
	}
	s, person, err := signedIn(&g.Store.View, kind, tokenHash, g.Store.Now())
	if err != nil {
		return nil, err
	}
	return &Visitor{Person: person, SignIn: s, admin: Admin{Gate: g, By: s.User}, tokenHash: tokenHash}, nil
}

func signedIn(v *store.View, kind, tokenHash string, now time.Time) (*store.SignIn, *policy.Person, error) {
	s, err := v.SignInOfToken(tokenHash)
	if errors.Is(err, store.ErrNotFound) || err == nil && (s.Kind != kind || !now.Before(s.Expires)) {
		err = errSignedOut()
	}
	if err != nil {
		return nil, nil, err
	}
	p, err := v.Policy()
	if err != nil {
		return nil, nil, err
	}
	person, err := p.PersonOf(s.Issuer, s.Claims, now)
	return s, person, err
}

// update runs fn unless the sign-in has ended meanwhile, and logs a refusal.
func (v *Visitor) update(kind action.Kind, fn func(*store.Tx) error) error {
	g := v.admin.Gate
	return g.Refused(audit.Leaf{Kind: kind, Event: "refused", By: v.User.ID, User: v.User.ID}, g.Store.Update(func(tx *store.Tx) error {
		if _, _, err := signedIn(&tx.View, v.SignIn.Kind, v.tokenHash, tx.Now); err != nil {
			return err
		}
		return fn(tx)
	}))
}

// Grant starts a short chain for an agent on the person's machine, in a new session.
func (v *Visitor) Grant(spec grant.Spec) (issued gate.Issued, err error) {
	err = v.update(audit.KindGrant, func(tx *store.Tx) error {
		hosts, err := tx.Hosts()
		switch {
		case err != nil:
			return err
		case spec.User.ID != "" || spec.User.Attributes != nil || spec.Session != "" || spec.Life > grant.DefaultLife:
			return action.Problemf(action.OutOfScope, "a sign-in's grant is for its own user, in a new session, and lasts at most %s", grant.DefaultLife)
		case slices.ContainsFunc(hosts, func(h *store.Host) bool { return slices.Contains(h.Agents, spec.Agent) }):
			return action.Problemf(action.OutOfScope, "the agent %.100q is an application's; choose another", spec.Agent)
		}
		spec.User, spec.Agent, spec.SignIn = v.User, cmp.Or(spec.Agent, grant.LocalAgent), v.SignIn.ID
		issued, err = v.admin.issue(tx, spec, "")
		return err
	})
	return issued, err
}

// Renew extends a grant that this sign-in started, unless it was revoked.
func (v *Visitor) Renew(token string) error {
	return v.update(audit.KindGrant, func(tx *store.Tx) error {
		id, err := tx.GrantID(grant.HashToken(token))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		g, err := v.started(&tx.View, id)
		if err != nil {
			return err
		}
		return renew(tx, g, grant.DefaultLife)
	})
}

// Revoke ends a grant that this sign-in started, with its descendants.
func (v *Visitor) Revoke(id string) error {
	return v.update(audit.KindRevocation, func(tx *store.Tx) error {
		g, err := v.started(&tx.View, id)
		if err == nil {
			_, err = revokeEach(tx, []*grant.Grant{g}, v.User.ID)
		}
		return err
	})
}

func (v *Visitor) started(view *store.View, id string) (*grant.Grant, error) {
	chain, err := view.Chain(id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if len(chain) != 1 || chain[0].SignIn != v.SignIn.ID {
		return nil, action.Problemf(action.NotFound, "this machine's sign-in started no such grant")
	}
	return chain[0], nil
}

// SignOut ends the sign-in, with the grants that it started.
func (v *Visitor) SignOut() error {
	return v.update(audit.KindSignIn, func(tx *store.Tx) error {
		grants, err := tx.Grants(store.Selector{User: v.User.ID}, tx.Now)
		if err != nil {
			return err
		}
		grants = slices.DeleteFunc(grants, func(g *grant.Grant) bool { return g.Parent != "" || g.SignIn != v.SignIn.ID })
		if _, err := revokeEach(tx, grants, v.User.ID); err != nil {
			return err
		}
		return errors.Join(tx.DeleteSignIn(v.tokenHash), recordSignIn(tx, "signed_out", v.SignIn, v.Rank))
	})
}

// SignIns returns the sign-ins in force, without their claims.
func (a Admin) SignIns() ([]*store.SignIn, error) {
	all, err := a.Gate.Store.SignIns(a.Gate.Store.Now())
	for _, s := range all {
		s.Claims = nil
	}
	return slices.DeleteFunc(all, func(s *store.SignIn) bool { return s.Kind == ByCode }), err
}
