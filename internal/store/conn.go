package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
)

// maxConns bounds the connections of one process, besides the one that writes.
const maxConns = 8

// A querier calls each for every row of a query.
type querier interface {
	query(q string, args []any, each func(*sql.Rows) error) error
}

// A conn is a connection with the statements that it has prepared.
type conn struct {
	sql    *sql.Conn
	rebind func(string) string
	stmts  map[string]*sql.Stmt
	failed bool
}

func (c *conn) prepare(q string) (*sql.Stmt, error) {
	if stmt, ok := c.stmts[q]; ok {
		return stmt, nil
	}
	stmt, err := c.sql.PrepareContext(context.Background(), c.rebind(q))
	if err != nil {
		return nil, c.fail(err)
	}
	c.stmts[q] = stmt
	return stmt, nil
}

func (c *conn) fail(err error) error {
	if err == nil {
		return nil
	}
	c.failed = true
	return fmt.Errorf("using the store: %w", err)
}

func (c *conn) query(q string, args []any, each func(*sql.Rows) error) error {
	stmt, err := c.prepare(q)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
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

// exec runs a statement and returns how many rows it changed.
func (c *conn) exec(q string, args ...any) (int64, error) {
	stmt, err := c.prepare(q)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, c.fail(err)
	}
	return result.RowsAffected()
}

// discard closes the connection for good, which rolls back its transaction.
func (c *conn) discard() {
	for _, stmt := range c.stmts {
		_ = stmt.Close()
	}
	_ = c.sql.Raw(func(any) error { return driver.ErrBadConn })
}

// A pool hands out the connection that was used last. Unlike sql.DB's own, it
// shares prepared statements between reads and transactions without opening a
// second connection, which a short-lived command cannot afford.
type pool struct {
	db      *sql.DB
	rebind  func(string) string
	readers chan struct{}

	mu   sync.Mutex
	idle []*conn
}

func newPool(db *sql.DB, rebind func(string) string) *pool {
	return &pool{db: db, rebind: rebind, readers: make(chan struct{}, maxConns)}
}

func (p *pool) take() (*conn, error) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		c := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.mu.Unlock()
		return c, nil
	}
	p.mu.Unlock()
	c, err := p.db.Conn(context.Background())
	if err != nil {
		return nil, fmt.Errorf("connecting to the store: %w", err)
	}
	return &conn{sql: c, rebind: p.rebind, stmts: map[string]*sql.Stmt{}}, nil
}

// put takes a connection back. If it failed, the database may have restarted,
// so the idle ones go too.
func (p *pool) put(c *conn) {
	if c.failed {
		c.discard()
		p.drain()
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
	p.readers <- struct{}{}
	defer func() { <-p.readers }()
	c, err := p.take()
	if err != nil {
		return err
	}
	defer p.put(c)
	return c.query(q, args, each)
}

func (p *pool) close() error {
	p.drain()
	return p.db.Close()
}

// A View reads the store, inside a transaction or outside one. What it returns
// may be shared with other callers and must not be changed.
type View struct {
	db    querier
	cache *cache
	// dirty holds the cache keys that the open transaction has changed.
	dirty map[string]bool
}

// get scans a query's only row, or returns ErrNotFound.
func (v *View) get(q string, args []any, dest ...any) error {
	missing := ErrNotFound
	err := v.db.query(q, args, func(rows *sql.Rows) error {
		missing = nil
		return rows.Scan(dest...)
	})
	if err != nil {
		return err
	}
	return missing
}

// list returns what scan makes of each row.
func list[T any](v *View, scan func(*sql.Rows) (T, error), q string, args ...any) ([]T, error) {
	var all []T
	err := v.db.query(q, args, func(rows *sql.Rows) error {
		item, err := scan(rows)
		all = append(all, item)
		return err
	})
	return all, err
}

// first is list for one row; it returns ErrNotFound if there is none.
func first[T any](v *View, scan func(*sql.Rows) (T, error), q string, args ...any) (item T, err error) {
	all, err := list(v, scan, q, args...)
	if err != nil {
		return item, err
	}
	if len(all) == 0 {
		return item, ErrNotFound
	}
	return all[0], nil
}

func scanString(rows *sql.Rows) (s string, err error) {
	err = rows.Scan(&s)
	return s, err
}

// orZero treats a missing row as an empty one.
func orZero(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
