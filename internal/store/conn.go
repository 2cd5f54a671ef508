package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"
)

const (
	// maxConns bounds the connections of one process, besides the one that writes.
	maxConns = 8
	// staleWithin is how soon a connection fails if it broke while it was idle.
	staleWithin = time.Second
)

// A statement is SQL that can travel with others. It returns at most one row.
type statement struct {
	q    string
	args []any
	// dest, if set, receives the row, and changed the count of changed rows.
	dest    []any
	changed *int64
}

// A conn is a connection, and the statements that wait for its next round trip.
type conn struct {
	sql     *sql.Conn
	dialect *dialect
	// queries and sent hold SQLite's prepared statements.
	queries map[string]*sql.Stmt
	sent    map[string]*sqlite3.Stmt
	queued  []statement
	// err is the first failure. Nothing runs after it, since the transaction
	// may be gone and a statement would then commit by itself.
	err error
}

func (c *conn) add(statements ...statement) { c.queued = append(c.queued, statements...) }

// run sends what is queued, followed by more.
func (c *conn) run(more ...statement) error {
	c.add(more...)
	queued := c.queued
	c.queued = c.queued[:0]
	defer clear(queued)
	if c.err != nil || len(queued) == 0 {
		return c.err
	}
	return c.fail(c.dialect.send(c, queued))
}

// script runs several statements that take no arguments.
func (c *conn) script(statements string) error {
	if err := c.run(); err != nil {
		return err
	}
	_, err := c.sql.ExecContext(context.Background(), statements)
	return c.fail(err)
}

func (c *conn) fail(err error) error {
	if err != nil {
		c.err = fmt.Errorf("using the store: %w", c.dialect.explained(err))
	}
	return c.err
}

func (d *dialect) explained(err error) error {
	if d.explain == nil {
		return err
	}
	return d.explain(err)
}

func (c *conn) query(q string, args []any, each func(*sql.Rows) error) error {
	if err := c.run(); err != nil {
		return err
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if unstorable(arg) {
			args[i] = nil // no row holds it, and none equals NULL
		}
	}
	rows, err := c.dialect.query(c, q, args)
	if err != nil {
		return c.fail(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return c.fail(rows.Err())
}

// unstorable reports whether arg is text that would abort a PostgreSQL
// transaction. Neither database is given any, so both hold the same names. An
// agent's own text is kept in columns of bytes.
func unstorable(arg any) bool {
	text, ok := arg.(string)
	return ok && (strings.Contains(text, "\x00") || !utf8.ValidString(text))
}

// discard closes the connection for good, which rolls back its transaction.
func (c *conn) discard() {
	for _, stmt := range c.queries {
		_ = stmt.Close()
	}
	for _, stmt := range c.sent {
		_ = stmt.Close()
	}
	_ = c.sql.Raw(func(any) error { return driver.ErrBadConn })
}

// A pool hands out the connection that was used last. Unlike sql.DB's own, it
// shares prepared statements between reads and transactions without opening a
// second connection, which a short-lived command cannot afford.
type pool struct {
	db      *sql.DB
	dialect *dialect
	timeout time.Duration
	onLoss  func()
	readers chan struct{}

	mu   sync.Mutex
	idle []*conn
}

func newPool(db *sql.DB, d *dialect, timeout time.Duration, onLoss func()) *pool {
	return &pool{db: db, dialect: d, timeout: timeout, onLoss: onLoss, readers: make(chan struct{}, maxConns)}
}

// use runs fn with a connection. If an old connection turns out to be broken,
// as after a restart of the database, and fn has not yet set started, fn is run
// again with a new one.
func (p *pool) use(started *bool, fn func(*conn) error) error {
	for first := true; ; first = false {
		c, old, err := p.take()
		if err != nil {
			return err
		}
		begun := time.Now()
		err = fn(c)
		stale := c.err != nil && old && first && !*started && time.Since(begun) < staleWithin
		p.put(c)
		if !stale {
			return err
		}
	}
}

func (p *pool) take() (_ *conn, old bool, _ error) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		c := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.mu.Unlock()
		return c, true, nil
	}
	p.mu.Unlock()
	c, err := p.db.Conn(context.Background())
	if err != nil {
		return nil, false, fmt.Errorf("connecting to the store: %w", p.dialect.explained(err))
	}
	return &conn{sql: c, dialect: p.dialect, queries: map[string]*sql.Stmt{}, sent: map[string]*sqlite3.Stmt{}}, false, nil
}

// put takes a connection back. If it failed, the database may have restarted,
// so the idle ones go too.
func (p *pool) put(c *conn) {
	if c.err != nil {
		c.discard()
		p.drain()
		p.onLoss()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *pool) drain() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, c := range idle {
		c.discard()
	}
}

func (p *pool) query(q string, args []any, each func(*sql.Rows) error) error {
	select {
	case p.readers <- struct{}{}:
		defer func() { <-p.readers }()
	case <-time.After(p.timeout):
		return fmt.Errorf("using the store: no connection was free for %v", p.timeout)
	}
	var started bool
	return p.use(&started, func(c *conn) error {
		return c.query(q, args, func(rows *sql.Rows) error {
			started = true
			return each(rows)
		})
	})
}

func (p *pool) close() error {
	p.drain()
	return p.db.Close()
}
