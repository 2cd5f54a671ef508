package store

import (
	"database/sql"
	"errors"
)

// A querier calls each for every row of a query.
type querier interface {
	query(q string, args []any, each func(*sql.Rows) error) error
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
