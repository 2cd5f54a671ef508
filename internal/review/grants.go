package review

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// grants are those of one session. They are read from the log, since the store
// forgets a grant some time after it ends.
type grants struct {
	inOrder []*grant.Grant // each after its parent
	byID    map[string]*grant.Grant
	madeBy  map[string]string
}

// add reads an entry that is not an action.
func (all *grants) add(m *audit.Match) {
	switch g := all.byID[m.Credential]; {
	case m.Kind == audit.KindGrant && m.Event == "created":
		g = loggedGrant(m)
		all.inOrder, all.byID[g.ID], all.madeBy[g.ID] = append(all.inOrder, g), g, m.By
	case g == nil:
	case m.Kind == audit.KindGrant && m.Event == "widened":
		*g = *loggedGrant(m)
	case m.Kind == audit.KindRevocation && m.Event == "revoked":
		g.Revoked = true
	}
}

// refresh takes from the store what the log does not tell: renewals and uses.
func (all *grants) refresh(s *store.Store, session string) error {
	stored, err := s.Grants(store.Selector{Session: session}, time.Time{})
	for _, g := range stored {
		if logged := all.byID[g.ID]; logged != nil {
			*logged = *g
		}
	}
	return err
}

// loggedGrant returns the grant of an entry, or as much as an erased one tells.
func loggedGrant(m *audit.Match) *grant.Grant {
	g := &grant.Grant{
		ID: m.Credential, Parent: m.DelegatedBy, Depth: m.Depth, Session: m.Session, User: grant.User{Issuer: m.Issuer, ID: m.User},
		Agent: m.Agent, Host: m.Host, Scopes: m.DelegationScope, Created: m.Time, Expires: m.Expires,
	}
	if m.Details != nil {
		_ = json.Unmarshal(m.Details.Data, g) // the leaf's account stands
	}
	return g
}

func (all *grants) chain(id string) (chain grant.Chain) {
	for g := all.byID[id]; g != nil && len(chain) < len(all.byID); g = all.byID[g.Parent] {
		chain = append(chain, g)
	}
	return chain
}
