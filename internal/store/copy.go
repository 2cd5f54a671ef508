package store

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/procura/procura/internal/action"
)

// copyRows is how many rows of a copy travel together.
const copyRows = 256

// ErrNotEmpty is returned for a copy into a store whose log has begun.
var ErrNotEmpty = errors.New("it has a log of its own already")

// MoveTo copies the whole store into an empty one, and retires it. If both went
// on, an approval could be spent in each. record runs in the transaction that
// fills dst.
func (s *Store) MoveTo(dst *Store, record func(*Tx) error) error {
	return s.Update(func(src *Tx) error { // nothing can commit between the copy and the mark
		err := dst.Update(func(tx *Tx) error {
			if err := tx.fill(&src.View, src.Head, tableNames()); err != nil {
				return err
			}
			return record(tx)
		})
		if err != nil {
			return err
		}
		return src.write(`UPDATE head SET schema_version = $1`, movedFormat)
	})
}

// CopyTo copies one state of the store into an empty one, while others go on
// writing. The copy cannot learn what is revoked, spent or removed later, so it
// holds no authority: its grants are revoked, its open approvals are void, and
// it has no hosts. record runs in the transaction that fills dst.
func (s *Store) CopyTo(dst *Store, record func(*Tx) error) error {
	// A table that is not named here stays out of backups.
	kept := []string{"entries", "blocks", "settings", "policies", "secrets", "grants", "closed_sessions", "approvals"}
	var started bool
	return s.pool.use(&started, func(c *conn) error {
		var head state
		if err := c.run(statement{q: s.dialect.snapshot}, head.read(s.dialect)); err != nil {
			return err
		}
		started = true
		err := dst.Update(func(tx *Tx) error {
			if err := tx.fill(&View{db: c}, head.Head, kept); err != nil {
				return err
			}
			if err := tx.endAuthority(); err != nil {
				return err
			}
			return record(tx)
		})
		_ = c.run(statement{q: `ROLLBACK`}) // it only read
		return err
	})
}

// fill copies tables, and the head that goes with them, into a store with no log.
func (tx *Tx) fill(from *View, head Head, tables []string) error {
	if tx.Head.Size > 0 {
		return ErrNotEmpty
	}
	tx.touch(everything)
	tx.Head = head
	// A server that was started on the empty store may have made keys of its own.
	if err := errors.Join(tx.write(`DELETE FROM secrets`), tx.write(`DELETE FROM settings`)); err != nil {
		return err
	}
	for _, table := range tables {
		if table == "head" || table == "changes" {
			continue
		}
		if err := tx.copyTable(from, table); err != nil {
			return fmt.Errorf("copying the %s: %w", table, err)
		}
	}
	return nil
}

func (tx *Tx) copyTable(from *View, table string) error {
	var insert string
	var columns []*sql.ColumnType
	return from.db.query(`SELECT * FROM `+table, nil, func(rows *sql.Rows) (err error) {
		if columns == nil {
			if columns, err = rows.ColumnTypes(); err != nil {
				return err
			}
			insert = insertInto(table, columns)
		}
		values, dest := make([]any, len(columns)), make([]any, len(columns))
		for i, column := range columns {
			dest[i] = &values[i]
			if column.DatabaseTypeName() == "TEXT" { // or SQLite's driver takes what looks like a time for one
				text := new(sql.NullString)
				dest[i], values[i] = text, text
			}
		}
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := tx.write(insert, values...); err != nil || len(tx.conn.queued) < copyRows {
			return err
		}
		return tx.conn.run()
	})
}

func insertInto(table string, columns []*sql.ColumnType) string {
	var names, places []string
	for i, column := range columns {
		names = append(names, `"`+strings.ReplaceAll(column.Name(), `"`, `""`)+`"`)
		places = append(places, fmt.Sprintf("$%d", i+1))
	}
	return fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, table, strings.Join(names, ", "), strings.Join(places, ", "))
}

func (tx *Tx) endAuthority() error {
	open, err := list(&tx.View, scanApproval, `SELECT doc, expires FROM approvals WHERE status IN ('pending', 'approved')`)
	if err != nil {
		return err
	}
	for _, a := range open {
		a.Status = action.Void
		if err := tx.PutApproval(a); err != nil {
			return err
		}
	}
	return errors.Join(
		tx.write(`UPDATE grants SET revoked = 1 WHERE revoked = 0`),
		tx.write(`INSERT INTO closed_sessions (id) SELECT DISTINCT session_id FROM grants WHERE TRUE ON CONFLICT DO NOTHING`),
	)
}
