package store

import (
	"cmp"
	"time"
)

// clockSlack is how far the clock may be corrected before it counts as set back.
const clockSlack = 2 * time.Second

// reading is the time at which st was read, by the database's clock.
func (s *Store) reading(st *state) int64 { return cmp.Or(st.clock, s.Now().UnixMicro()) }

// setBack returns how far, in microseconds, the clock is behind the last commit, or 0.
func (s *Store) setBack(st *state) int64 {
	if by := st.seen - s.reading(st); by > clockSlack.Microseconds() && !s.throwaway {
		return by
	}
	return 0
}

// followClock moves every deadline back with a clock that was set back, so each
// is as far off as it was at the last commit. What had expired stays expired,
// and what began while the clock was ahead lives no longer than it was meant to.
// Holding the time at its highest reading instead would stop all expiry for as
// long as the clock had been wrong.
func (s *Store) followClock(tx *Tx) {
	by := s.setBack(&tx.locked)
	tx.locked.seen = max(tx.locked.seen-by, s.reading(&tx.locked))
	if by == 0 {
		return
	}
	for _, q := range []string{
		`UPDATE grants SET expires = expires - $1`,
		`UPDATE approvals SET expires = expires - $1`,
		`UPDATE sign_ins SET expires = expires - $1`,
		`UPDATE histories SET updated = updated - $1`,
		`UPDATE secrets SET lease = lease - $1 WHERE lease > 0`,
	} {
		tx.conn.add(statement{q: q, args: []any{by}})
	}
	tx.touch(everything)
	tx.locked.sweepDue, tx.setBack = 0, time.Duration(by)*time.Microsecond
}
