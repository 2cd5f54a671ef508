package gate

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// Issued is a new grant as its maker sees it. The token is never seen again.
type Issued struct {
	Token      string    `json:"token"`
	Credential string    `json:"credential_id"`
	Session    string    `json:"session_id"`
	Expires    time.Time `json:"expires_at"`
}

// Issue stores and logs a new grant, whose limits the caller has checked.
func Issue(tx *store.Tx, g *grant.Grant, by string) (Issued, error) {
	closed, err := tx.SessionClosed(g.Session)
	if err != nil {
		return Issued{}, err
	}
	if closed {
		p := action.Problemf(action.GrantRevoked, "the session %s was revoked and takes no new grants", g.Session)
		p.Status, p.Next = http.StatusForbidden, "Start a new session." // the caller's own key is good
		return Issued{}, p
	}
	token := grant.NewToken("pra")
	if err := tx.AddGrant(g, grant.HashToken(token)); err != nil {
		return Issued{}, err
	}
	leaf := audit.About(audit.KindGrant, g)
	leaf.Event, leaf.By = "created", by
	return Issued{token, g.ID, g.Session, g.Expires}, audit.Record(tx, leaf, "granted by "+by, g)
}

// Renew moves a grant's expiry to life from now. The id stays.
func Renew(tx *store.Tx, g *grant.Grant, life time.Duration) error {
	renewed := *g
	renewed.Expires = tx.Now.Add(life)
	return tx.UpdateGrant(&renewed)
}

// Revoke ends the selected grants and their descendants, and logs each one that
// was still in force. It returns those.
func Revoke(tx *store.Tx, sel store.Selector, by string) ([]*grant.Grant, error) {
	all, err := tx.RevokeGrants(sel)
	if err != nil {
		return nil, err
	}
	var live []*grant.Grant
	for _, g := range all {
		if !g.Expires.After(tx.Now) && g.ID != sel.ID {
			continue
		}
		live = append(live, g)
		leaf := audit.About(audit.KindRevocation, g)
		leaf.Event, leaf.By = "revoked", by
		if err := audit.Record(tx, leaf, "revoked by "+by, sel); err != nil {
			return nil, err
		}
	}
	if len(live) > 0 {
		return live, nil
	}
	leaf := audit.Leaf{Kind: audit.KindRevocation, Event: "revoked", By: by, Credential: sel.ID, Session: sel.Session, User: sel.User, Agent: sel.Agent}
	return nil, audit.Record(tx, leaf, fmt.Sprintf("revoked by %s; no grant was in force", by), sel)
}

// Sustain keeps a grant in force, life at a time, until ctx ends or renew is
// refused. It goes by the wall clock, so that it catches up after a suspend.
func Sustain(ctx context.Context, expires time.Time, life time.Duration, renew func() error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(min(life/8, time.Second), time.Millisecond)):
		}
		now := time.Now().Round(0)
		if expires.Sub(now) > life*2/3 {
			continue
		}
		if err := renew(); err == nil {
			expires = now.Add(life)
		} else if action.AsProblem(err).Code != action.Unavailable {
			return // the agent's next call is told why
		}
	}
}
