// Package store keeps Procura's state in SQL: the log, grants, approvals,
// sealed secrets and the policy's versions.
//
// Every write goes through [Store.Update], which holds the lock on the log's
// head. So all processes agree on one order, and what a transaction read still
// holds when its entry is committed.
package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// ErrNotFound is returned for a row that does not exist.
var ErrNotFound = errors.New("not found")

// defaultTimeout is long for a database, and short for a caller that waits.
const defaultTimeout = 15 * time.Second

// Options say where a store is.
type Options struct {
	// Dir is the home folder, which holds the SQLite database.
	Dir string
	// URL, if set, names a PostgreSQL database to use instead.
	URL string
	// Timeout replaces the limit on each wait for a connection or for PostgreSQL.
	Timeout time.Duration
	// Now replaces the clock.
	Now func() time.Time
	// Throwaway skips flushing, for a SQLite store that is deleted after
	// use, and leaves deadlines alone when its clock is set back.
	Throwaway bool
	// Brief says that this is one of many short processes, and ends after Close.
	// It leaves SQLite's write-ahead log to the next: a flush that writes over an
	// old log takes a third of the time of one that extends a new one.
	Brief bool
}

// A Store is safe for concurrent use. Reads through its View may lag behind
// other processes until the next Sync or Update.
type Store struct {
	View
	pool      *pool
	dialect   *dialect
	now       func() time.Time
	throwaway bool
	leaveOpen bool         // the database is closed by the end of the process
	skew      atomic.Int64 // how far the database's clock is ahead of this machine's
	onCommit  atomic.Pointer[func(Commit)]
	batcher
}

// A dialect is what differs between databases. Queries are written once, with
// $1 placeholders.
type dialect struct {
	// where names the database for people. It holds no password.
	where string
	// role is who PostgreSQL takes this process for. SQLite has none.
	role string
	// types replaces the schema's names for column types.
	types *strings.Replacer
	// lock opens a transaction that holds the head's lock, and snapshot one
	// that reads a single state and blocks nobody.
	lock     []statement
	snapshot string
	// clock is the database's time in microseconds, or 0 if it has no clock but
	// this machine's.
	clock string
	// insert returns statements that add entries to the log.
	insert func(entries []Row) []statement
	// query starts a query, and send runs statements until one fails.
	query func(c *conn, q string, args []any) (*sql.Rows, error)
	send  func(c *conn, statements []statement) error
	// scrub, if set, removes old copies of rows from the database's files.
	scrub func(c *conn) error
	// explain, if set, adds the likely cause and the next step to an error.
	explain func(error) error
}

// Open opens the store, and creates or migrates it if need be.
func Open(o Options) (s *Store, err error) {
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	if o.URL != "" {
		s, err = openPostgres(o)
	} else if s, err = openSQLite(o); err != nil {
		err = fmt.Errorf("opening the store in %s: %w", o.Dir, err)
	}
	if err != nil {
		return nil, err
	}
	if err = s.Sync(); errors.Is(err, errOlder) {
		err = s.migrate()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the store in %s: %w", s, err), s.Close())
	}
	return s, nil
}

func newStore(db *sql.DB, d *dialect, o Options) *Store {
	s := &Store{dialect: d, now: o.Now, throwaway: o.Throwaway}
	if s.now == nil {
		s.now = func() time.Time { return time.Now().Add(time.Duration(s.skew.Load())) }
	}
	s.cache = newCache()
	s.pool = newPool(db, d, o.Timeout, s.cache.reset)
	s.db = s.pool
	s.patience, s.delay = gatherDelay, laterDelay
	s.idle.L, s.gathered.L = &s.mu, &s.mu
	s.timer = time.AfterFunc(time.Hour, s.tick)
	s.timer.Stop()
	return s
}

// String says where the store is.
func (s *Store) String() string { return s.dialect.where }

// Now returns the time by the database's clock, as precisely as it is stored.
func (s *Store) Now() time.Time { return s.now().UTC().Truncate(time.Microsecond) }

// Sync brings reads up to date with what other processes have committed. It
// is not for use inside a transaction.
func (s *Store) Sync() error {
	var st state
	if err := s.get(`SELECT schema_version, epoch, seen, `+s.dialect.clock+` FROM head WHERE id = 1`, nil, &st.schema, &st.epoch, &st.seen, &st.clock); err != nil {
		return err
	}
	s.setClock(st.clock)
	if err := s.catchUp(st.schema, st.epoch); err != nil || s.setBack(&st) == 0 {
		return err
	}
	return s.Update(func(*Tx) error { return nil }) // which follows the clock
}

// setClock takes a reading of the database's clock, if it has its own.
func (s *Store) setClock(micros int64) {
	if micros != 0 {
		s.skew.Store(int64(time.Until(time.UnixMicro(micros))))
	}
}

// Close commits what is queued and closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.busy {
		s.idle.Wait()
	}
	s.timer.Stop()
	if s.leaveOpen {
		return s.lost
	}
	return errors.Join(s.lost, s.pool.close())
}
