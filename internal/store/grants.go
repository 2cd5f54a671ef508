package store

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

const selectGrants = `SELECT doc, expires, used, revoked FROM grants `

func scanGrant(rows *sql.Rows) (*grant.Grant, error) {
	var doc []byte
	var expires, used, revoked int64
	if err := rows.Scan(&doc, &expires, &used, &revoked); err != nil {
		return nil, err
	}
	var g grant.Grant
	if err := json.Unmarshal(doc, &g); err != nil {
		return nil, fmt.Errorf("reading a grant: %w", err)
	}
	g.Expires, g.Used, g.Revoked = time.UnixMicro(expires).UTC(), used, revoked != 0
	return &g, nil
}

// GrantID returns the grant that a token's hash belongs to.
func (v *View) GrantID(tokenHash string) (string, error) {
	return cached(v, "token "+tokenHash, func() (string, error) {
		return first(v, scanString, `SELECT id FROM grants WHERE token_hash = $1`, tokenHash)
	})
}

// Chain returns a grant and its ancestors.
func (v *View) Chain(id string) (chain grant.Chain, err error) {
	for id != "" {
		g, err := cached(v, "grant "+id, func() (*grant.Grant, error) {
			return first(v, scanGrant, selectGrants+`WHERE id = $1`, id)
		})
		if err != nil {
			return nil, err
		}
		chain, id = append(chain, g), g.Parent
	}
	return chain, nil
}

// A Selector picks the grants that match all of its fields that are set.
type Selector struct {
	ID      string `json:"credential_id,omitempty"`
	Session string `json:"session_id,omitempty"`
	User    string `json:"user_id,omitempty"`
	Agent   string `json:"agent_id,omitempty"`
}

func (sel Selector) where() (clause string, args []any) {
	terms := []string{"TRUE"}
	for _, f := range [][2]string{{"id", sel.ID}, {"session_id", sel.Session}, {"user_id", sel.User}, {"agent", sel.Agent}} {
		if f[1] != "" {
			args = append(args, f[1])
			terms = append(terms, fmt.Sprintf("%s = $%d", f[0], len(args)))
		}
	}
	return strings.Join(terms, " AND "), args
}

// Grants returns the selected grants that expire after the given time, the
// soonest to expire first.
func (v *View) Grants(sel Selector, after time.Time) ([]*grant.Grant, error) {
	where, args := sel.where()
	return list(v, scanGrant, selectGrants+fmt.Sprintf(`WHERE %s AND expires > $%d ORDER BY expires, id`, where, len(args)+1),
		append(args, after.UnixMicro())...)
}

// AddGrant stores a new grant.
func (tx *Tx) AddGrant(g *grant.Grant, tokenHash string) error {
	doc, err := json.Marshal(g)
	if err != nil {
		return err
	}
	// Reads within this transaction must not cache what may yet be rolled back.
	tx.touch("grant " + g.ID)
	return tx.write(`INSERT INTO grants (id, token_hash, parent, session_id, user_id, agent, expires, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		g.ID, tokenHash, g.Parent, g.Session, g.User.ID, g.Agent, g.Expires.UnixMicro(), doc)
}

// UpdateGrant stores a grant's new expiry or patterns. It cannot undo a
// revocation or give back a use.
func (tx *Tx) UpdateGrant(g *grant.Grant) error {
	doc, err := json.Marshal(g)
	if err != nil {
		return err
	}
	tx.touch("grant " + g.ID)
	return tx.write(`UPDATE grants SET expires = $1, doc = $2 WHERE id = $3`, g.Expires.UnixMicro(), doc, g.ID)
}

// UseGrant counts one use.
func (tx *Tx) UseGrant(id string) error {
	tx.touch("grant " + id)
	return tx.write(`UPDATE grants SET used = used + 1 WHERE id = $1`, id)
}

// RevokeGrants revokes the selected grants with their descendants, and returns
// those that were not revoked before.
func (tx *Tx) RevokeGrants(sel Selector) ([]*grant.Grant, error) {
	if err := tx.save(); err != nil {
		return nil, err
	}
	where, args := sel.where()
	revoked, err := list(&tx.View, scanGrant, `
		WITH RECURSIVE ended (id, session_id) AS (
			SELECT id, session_id FROM grants WHERE `+where+`
			UNION SELECT g.id, g.session_id FROM grants g JOIN ended e ON g.session_id = e.session_id AND g.parent = e.id)
		UPDATE grants SET revoked = 1 WHERE revoked = 0 AND id IN (SELECT id FROM ended)
		RETURNING doc, expires, used, revoked`, args...)
	if err != nil {
		return nil, err
	}
	for _, g := range revoked {
		tx.touch("grant " + g.ID)
	}
	return revoked, nil
}

// CloseSession marks a session as taking no new grants.
func (tx *Tx) CloseSession(id string) error {
	return tx.write(`INSERT INTO closed_sessions (id) VALUES ($1) ON CONFLICT DO NOTHING`, id)
}

// SessionClosed reports whether a session was revoked.
func (v *View) SessionClosed(id string) (bool, error) {
	ids, err := list(v, scanString, `SELECT id FROM closed_sessions WHERE id = $1`, id)
	return len(ids) > 0, err
}

func historyKey(session, user string) string { return "history " + session + "\x00" + user }

// History returns what was done in a grant's session for its user. Speakers
// who share a session do not share a history.
func (v *View) History(g *grant.Grant) (*action.History, error) {
	return cached(v, historyKey(g.Session, g.User.ID), func() (*action.History, error) {
		var doc []byte
		var h action.History
		if err := v.get(`SELECT doc FROM histories WHERE session_id = $1 AND user_id = $2`, []any{g.Session, g.User.ID}, &doc); err != nil {
			return &h, orZero(err)
		}
		return &h, json.Unmarshal(doc, &h)
	})
}

// SetHistory replaces what History returns.
func (tx *Tx) SetHistory(g *grant.Grant, h *action.History) error {
	doc, err := json.Marshal(h, lenient)
	if err != nil {
		return err
	}
	tx.touch(historyKey(g.Session, g.User.ID))
	return tx.write(`INSERT INTO histories (session_id, user_id, updated, doc) VALUES ($1, $2, $3, $4)
		ON CONFLICT (session_id, user_id) DO UPDATE SET updated = excluded.updated, doc = excluded.doc`,
		g.Session, g.User.ID, tx.Now.UnixMicro(), doc)
}
