// Package store keeps Procura's state in SQL: the log, grants, approvals,
// sealed secrets and the policy's versions.
//
// Every write goes through [Store.Update], which holds the lock on the log's
// head. So all processes agree on one order, and what a transaction read still
// holds when its entry is committed.
package store

import (
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrNotFound is returned for a row that does not exist.
var ErrNotFound = errors.New("not found")

// Options say where a store is.
type Options struct {
	// Dir is the home folder, which holds the SQLite database.
	Dir string
	// Now replaces the clock.
	Now func() time.Time
	// Throwaway skips flushing, for a store that is deleted after use.
	Throwaway bool
}

// A Store is safe for concurrent use. Reads through its View may lag behind
// other processes until the next Sync or Update.
type Store struct {
	View
	pool    *pool
	dialect dialect
	now     func() time.Time

	mu      sync.Mutex
	idle    sync.Cond // signalled when busy turns false
	queue   []*job
	awaited bool // somebody waits for a job in the queue
	busy    bool // a batch is being committed
	timer   *time.Timer
	lost    error // why a job from Later failed
}

// A dialect is what differs between databases.
type dialect struct {
	// rebind rewrites the $1 placeholders that queries are written with.
	rebind func(query string) string
	// begin opens a transaction that holds the head's lock.
	begin string
}

// Open opens the store, and creates or migrates it if need be.
func Open(o Options) (*Store, error) {
	s, err := openSQLite(o)
	if err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", o.Dir, err)
	}
	return s, nil
}

func newStore(db *sql.DB, d dialect, o Options) *Store {
	s := &Store{pool: newPool(db, d.rebind), dialect: d, now: o.Now}
	if s.now == nil {
		s.now = time.Now
	}
	s.View = View{db: s.pool, cache: newCache()}
	s.idle.L = &s.mu
	s.timer = time.AfterFunc(time.Hour, s.Flush)
	s.timer.Stop()
	return s
}

// Now returns the time by the store's clock, as precisely as it is stored.
func (s *Store) Now() time.Time { return s.now().UTC().Truncate(time.Microsecond) }

// Sync brings reads up to date with what other processes have committed.
func (s *Store) Sync() error {
	var schema, epoch int64
	if err := s.get(`SELECT schema_version, epoch FROM head`, nil, &schema, &epoch); err != nil {
		return err
	}
	return s.catchUp(schema, epoch)
}

// Close commits what is queued and closes the database.
func (s *Store) Close() error {
	s.Flush()
	s.timer.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.lost, s.pool.close())
}
