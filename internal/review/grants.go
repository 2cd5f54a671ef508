package review

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// grants are those of one session.
type grants struct {
	inOrder []*grant.Grant // each after its parent
	byID    map[string]*grant.Grant
	madeBy  map[string]string
}

// sessionGrants starts from the log, since the store forgets a grant some time
// after it ends, and then takes from the store what has changed since.
func sessionGrants(ctx context.Context, s *store.Store, session string) (*grants, error) {
	all := &grants{byID: map[string]*grant.Grant{}, madeBy: map[string]string{}}
	for m, err := range audit.Search(ctx, s, audit.Query{Session: session, Kinds: []action.Kind{audit.KindGrant, audit.KindRevocation}}) {
		if err != nil {
			return nil, err
		}
		switch g := all.byID[m.Credential]; {
		case m.Event == "created":
			g = loggedGrant(m)
			all.inOrder, all.byID[g.ID], all.madeBy[g.ID] = append(all.inOrder, g), g, m.By
		case g == nil:
		case m.Event == "widened":
			*g = *loggedGrant(m)
		case m.Event == "revoked":
			g.Revoked = true
		}
	}
	stored, err := s.Grants(store.Selector{Session: session}, time.Time{})
	for _, g := range stored {
		if logged := all.byID[g.ID]; logged != nil {
			*logged = *g
		}
	}
	return all, err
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
