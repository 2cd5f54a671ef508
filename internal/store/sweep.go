package store

import (
	"database/sql"
	"time"
)

const (
	// keepGrants is how long after its expiry a token is refused as expired,
	// rather than as unknown.
	keepGrants = 24 * time.Hour
	// keepMemory is how long a confirmation can say that the same action already
	// ran, and how long a session that has no grant keeps its history.
	keepMemory = 7 * 24 * time.Hour

	sweepEvery = 10 * time.Minute
	// sweepRows bounds a sweep's time under the lock. One that leaves rows
	// behind is due again after sweepPause.
	sweepRows  = 256
	sweepPause = 20 * time.Millisecond
)

// sweepIfDue removes what has long expired. It rides with whichever commit comes
// when it is due, so it needs no server. The log keeps the record of all of it.
func (tx *Tx) sweepIfDue() error {
	if tx.Now.UnixMicro() < tx.locked.sweepDue {
		return nil
	}
	wait := sweepEvery
	err := tx.runJob(&job{run: func(tx *Tx) error {
		more, err := tx.sweep()
		if more {
			wait = sweepPause
		}
		return err
	}})
	tx.conn.add(statement{q: `UPDATE head SET sweep_due = $1`, args: []any{tx.Now.Add(wait).UnixMicro()}})
	return err
}

func (tx *Tx) sweep() (more bool, err error) {
	// Each statement returns two columns, from which evict knows the cache's keys.
	for _, s := range []struct {
		q     string
		keep  time.Duration
		evict func(a, b string)
	}{
		// A grant stays while it has a descendant, an open approval, or a setting
		// that names it. The last is what keeps a local grant revoked.
		{`DELETE FROM grants WHERE id IN (SELECT id FROM grants g WHERE expires < $1
			AND NOT EXISTS (SELECT 1 FROM grants c WHERE c.session_id = g.session_id AND c.parent = g.id)
			AND NOT EXISTS (SELECT 1 FROM approvals a WHERE a.credential_id = g.id AND a.expires > $1)
			AND id NOT IN (SELECT value FROM settings) ORDER BY expires LIMIT $2) RETURNING id, token_hash`,
			keepGrants, func(id, hash string) { tx.touch("grant " + id); tx.touch("token " + hash) }},
		{`DELETE FROM approvals WHERE id IN (SELECT id FROM approvals WHERE expires < $1 ORDER BY expires LIMIT $2) RETURNING id, status`,
			keepMemory, func(_, _ string) {}},
		{`DELETE FROM sign_ins WHERE token_hash IN (SELECT token_hash FROM sign_ins WHERE expires < $1 LIMIT $2) RETURNING token_hash, user_id`,
			0, func(_, _ string) {}},
		{`DELETE FROM histories WHERE (session_id, user_id) IN (SELECT session_id, user_id FROM histories h WHERE updated < $1
			AND NOT EXISTS (SELECT 1 FROM grants g WHERE g.session_id = h.session_id) ORDER BY updated LIMIT $2) RETURNING session_id, user_id`,
			keepMemory, func(session, user string) { tx.touch(historyKey(session, user)) }},
	} {
		if err := tx.save(); err != nil {
			return false, err
		}
		removed := 0
		err := tx.conn.query(s.q, []any{tx.Now.Add(-s.keep).UnixMicro(), sweepRows}, func(rows *sql.Rows) error {
			var a, b string
			err := rows.Scan(&a, &b)
			s.evict(a, b)
			removed++
			return err
		})
		if err != nil {
			return false, err
		}
		more = more || removed == sweepRows
	}
	return more, nil
}
