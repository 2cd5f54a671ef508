package admin

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// maxHostLife is the longest grant that a host can mint.
const maxHostLife = 24 * time.Hour

// A Host is an application that has shown its key. Unlike an [Admin], it checks
// its own right to each thing, and what is another's does not exist for it.
type Host struct {
	admin   Admin
	host    *store.Host
	keyHash string
}

// HostOf returns the host that key belongs to.
func HostOf(g *gate.Gate, key string) (Host, error) {
	h := Host{keyHash: grant.HashToken(key)}
	var err error
	if h.host, err = hostOfKey(&g.Store.View, h.keyHash); err != nil {
		return h, g.Refused(audit.Leaf{Kind: audit.KindSignIn, Event: "refused"}, err)
	}
	h.admin = Admin{Gate: g, By: gate.HostPrefix + h.host.Name}
	return h, g.Store.Sync()
}

func hostOfKey(v *store.View, keyHash string) (*store.Host, error) {
	h, err := v.HostOfKey(keyHash)
	if errors.Is(err, store.ErrNotFound) {
		p := action.Problemf(action.InvalidToken, "this route needs a host's key")
		p.Next = "Send the key from `procura host add` as the bearer."
		return nil, p
	}
	return h, err
}

// update runs fn unless the host has been removed, and logs a refusal as leaf.
func (h Host) update(leaf audit.Leaf, fn func(*store.Tx) error) error {
	return h.refused(leaf, h.admin.Gate.Store.Update(func(tx *store.Tx) error {
		if _, err := hostOfKey(&tx.View, h.keyHash); err != nil {
			return err
		}
		return fn(tx)
	}))
}

func (h Host) refused(leaf audit.Leaf, err error) error {
	leaf.By, leaf.Host = h.admin.By, h.host.Name
	return h.admin.Gate.Refused(leaf, err)
}

// owns reports whether a chain's first grant is the host's: one that it minted,
// or one that the owner made for one of its agents, if its users are the owner's.
func (h Host) owns(root *grant.Grant) bool {
	return root.Host == h.host.Name ||
		root.Host == "" && h.host.SameUsers && root.User.Issuer == grant.OwnerIssuer && slices.Contains(h.host.Agents, root.Agent)
}

// ownsGrant is owns for any grant, by its id.
func (h Host) ownsGrant(v *store.View, id string) (bool, error) {
	chain, err := v.Chain(id)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return len(chain) > 0 && h.owns(chain[len(chain)-1]), err
}

// roots returns the host's own first grants in a session, and whether there are others.
func (h Host) roots(v *store.View, session string) (own []*grant.Grant, others bool, err error) {
	grants, err := v.Grants(store.Selector{Session: session}, time.Time{})
	for _, g := range grants {
		switch {
		case g.Parent != "":
		case h.owns(g):
			own = append(own, g)
		default:
			others = true
		}
	}
	return own, others, err
}

func errNoSession(id string) error {
	return action.Problemf(action.NotFound, "this host has no session %.100q", id)
}

// Grant mints a grant for a user whom the host has signed in.
func (h Host) Grant(spec grant.Spec) (issued gate.Issued, err error) {
	spec.User.Issuer, spec.User.Apart = h.admin.By, !h.host.SameUsers
	return h.mint(spec, func(*store.View) error {
		for _, prefix := range []string{gate.HostPrefix, grant.PersonPrefix, action.RolePrefix} {
			if strings.HasPrefix(spec.User.ID, prefix) {
				return noGrant(action.OutOfScope, "a user's id cannot start with %q", prefix)
			}
		}
		return nil
	})
}

// mint makes one of the host's grants, if checkUser lets it.
func (h Host) mint(spec grant.Spec, checkUser func(*store.View) error) (issued gate.Issued, err error) {
	spec.Session = cmp.Or(spec.Session, action.NewID("ses"))
	err = h.update(audit.Leaf{Kind: audit.KindGrant, Event: "refused"}, func(tx *store.Tx) error {
		switch _, others, err := h.roots(&tx.View, spec.Session); {
		case err != nil:
			return err
		case !slices.Contains(h.host.Agents, spec.Agent):
			return noGrant(action.OutOfScope, "the host %s mints only for the agents %q", h.host.Name, h.host.Agents)
		case others:
			return noGrant(action.OutOfScope, "the session %.100q is not this host's; choose another id, or leave it out", spec.Session)
		case spec.Life > maxHostLife:
			return noGrant(action.OutOfScope, "a host's grant lasts at most %s", maxHostLife)
		}
		if err := checkUser(&tx.View); err != nil {
			return err
		}
		issued, err = h.admin.issue(tx, spec, h.host.Name)
		return err
	})
	return issued, err
}

// Revoke ends one of the host's grants, with its descendants.
func (h Host) Revoke(id string) error {
	return h.update(audit.Leaf{Kind: audit.KindRevocation, Event: "refused"}, func(tx *store.Tx) error {
		own, err := h.ownsGrant(&tx.View, id)
		if err != nil {
			return err
		}
		if !own {
			return action.Problemf(action.NotFound, "this host has no grant %.100q", id)
		}
		_, err = gate.Revoke(tx, store.Selector{ID: id}, h.admin.By)
		return err
	})
}

// EndSession ends the host's grants in a session. Unless the owner has put other
// agents in it, the session takes no new ones.
func (h Host) EndSession(id string) error {
	return h.update(audit.Leaf{Kind: audit.KindRevocation, Event: "refused"}, func(tx *store.Tx) error {
		own, others, err := h.roots(&tx.View, id)
		switch {
		case err != nil:
			return err
		case len(own) == 0:
			return errNoSession(id)
		case others:
			_, err = revokeEach(tx, own, h.admin.By)
			return err
		}
		if err := tx.CloseSession(id); err != nil {
			return err
		}
		_, err = gate.Revoke(tx, store.Selector{Session: id}, h.admin.By)
		return err
	})
}

// Approval returns an approval that one of the host's grants asked for.
func (h Host) Approval(id string) (*action.Approval, error) {
	a, err := h.admin.Approval(id)
	if err != nil {
		return nil, err
	}
	own, err := h.ownsGrant(&h.admin.Gate.Store.View, a.Credential)
	if err != nil {
		return nil, err
	}
	if !own {
		return nil, action.Problemf(action.NotFound, "there is no approval %s", id)
	}
	return a, nil
}

// Pending returns the host's approvals that wait in a session, oldest first.
func (h Host) Pending(session string) (pending []*action.Approval, err error) {
	all, err := h.admin.Pending()
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		if a.Session != session {
			continue
		}
		switch a, err := h.Approval(a.ID); {
		case err == nil && a.Status == action.Pending:
			pending = append(pending, a)
		case err != nil && action.AsProblem(err).Code != action.NotFound:
			return nil, err
		}
	}
	return pending, nil
}

// Answer records what user said to the confirmation that was shown under digest.
func (h Host) Answer(id, user, digest string, approve bool) (*action.Approval, error) {
	a, err := h.Approval(id)
	if err != nil {
		return nil, err
	}
	if _, role := a.ApproverRole(); role || user != a.Approver { // a role is answered for in the console
		leaf := audit.Leaf{Kind: audit.KindApproval, Event: "refused", ApprovalID: id, User: a.User, Session: a.Session}
		return nil, h.refused(leaf, action.Problemf(action.NotPermitted, "%.100q is not the approver of %s", user, id))
	}
	return Admin{Gate: h.admin.Gate, By: user}.Answer(id, digest, approve)
}

// Note adds the host's words to the log of a session. user may be empty unless
// the session has several: a note is filed, and erased, under its user.
func (h Host) Note(session, user string, note gate.Note) error {
	note, err := h.admin.Gate.UnwatchedNote(session, note)
	if err != nil {
		return err
	}
	return h.update(audit.Leaf{Kind: audit.KindNote, Event: "refused"}, func(tx *store.Tx) error {
		own, _, err := h.roots(&tx.View, session)
		if err != nil {
			return err
		}
		own = slices.DeleteFunc(own, func(g *grant.Grant) bool { return user != "" && g.User.ID != user })
		if len(own) == 0 {
			return errNoSession(session)
		}
		latest := own[len(own)-1]
		if slices.ContainsFunc(own, func(g *grant.Grant) bool { return g.User.ID != latest.User.ID }) {
			return action.Problemf(action.InvalidRequest, "the session has several users; say which one the note is about")
		}
		return gate.RecordNote(tx, latest, h.admin.By, note)
	})
}

// Name is the name that the owner gave the host.
func (h Host) Name() string { return h.host.Name }
