package store

import (
	"database/sql"
	"errors"
	"time"
)

// UpdateGently is Update for one step of long work. It then rests for as long
// as the step took, so that other processes get the lock.
func (s *Store) UpdateGently(fn func(*Tx) error) error {
	start := time.Now()
	err := s.Update(fn)
	time.Sleep(time.Since(start))
	return err
}

// EraseDetails removes the details of entries. The erasure must be logged already.
func (tx *Tx) EraseDetails(seqs []int64) error {
	for _, seq := range seqs {
		if err := tx.write(`UPDATE entries SET details = NULL WHERE seq = $1`, seq); err != nil {
			return err
		}
	}
	return nil
}

// EraseCopies deletes the approvals and session histories, which repeat what
// the log's details say: one user's, or everyone's if user is "", from before a
// time. It leaves those that a grant in force still depends on.
func (s *Store) EraseCopies(user string, before time.Time) error {
	for more := true; more; {
		err := s.UpdateGently(func(tx *Tx) error {
			args := []any{user, before.UnixMicro(), tx.Now.UnixMicro()}
			approvals, err := tx.exec(`DELETE FROM approvals WHERE id IN (
				SELECT a.id FROM approvals a WHERE ($1 = '' OR a.user_id = $1) AND a.created < $2 AND NOT EXISTS (
					SELECT 1 FROM grants g WHERE g.id = a.credential_id AND g.revoked = 0 AND a.expires > $3) LIMIT 256)`, args...)
			if err != nil {
				return err
			}
			histories, err := list(&tx.View, scanHistoryKey, `DELETE FROM histories WHERE (session_id, user_id) IN (
				SELECT h.session_id, h.user_id FROM histories h WHERE ($1 = '' OR h.user_id = $1) AND h.updated < $2 AND NOT EXISTS (
					SELECT 1 FROM grants g WHERE g.session_id = h.session_id AND g.user_id = h.user_id AND g.revoked = 0 AND g.expires > $3) LIMIT 256)
				RETURNING session_id, user_id`, args...)
			for _, key := range histories {
				tx.touch(key)
			}
			more = approvals > 0 || len(histories) > 0
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func scanHistoryKey(rows *sql.Rows) (string, error) {
	var session, user string
	err := rows.Scan(&session, &user)
	return historyKey(session, user), err
}

// Scrub leaves no copy of what was erased in the database's files, where the
// database lets a client see to that.
func (s *Store) Scrub() error {
	if s.pool.dialect.scrub == nil {
		return nil
	}
	return s.pool.use(new(bool), s.pool.dialect.scrub)
}

// sqliteScrub empties the write-ahead log, which holds pages as they were.
func sqliteScrub(c *conn) error {
	var busy, frames, moved int64
	err := c.run(statement{q: `PRAGMA wal_checkpoint(TRUNCATE)`, dest: []any{&busy, &frames, &moved}})
	if err == nil && busy != 0 {
		return errors.New("the details are erased, but another program is reading the database and keeps old copies alive: close it, and run this again")
	}
	return err
}
