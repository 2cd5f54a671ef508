package store

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"
)

func sqliteInsert(entries []Row) []statement {
	statements, args := make([]statement, len(entries)), make([]any, 0, 4*len(entries))
	for i := range entries {
		r := &entries[i]
		args = append(args, &r.Seq, &r.Leaf, &r.Hashes, &r.Details) // a value would be copied to the heap
		statements[i] = statement{q: `INSERT INTO entries (seq, leaf, hashes, details) VALUES ($1, $2, $3, $4)`, args: args[4*i:]}
	}
	return statements
}

func sqliteSQL(q string) string { return strings.ReplaceAll(q, "$", "?") }

func sqliteQuery(c *conn, q string, args []any) (*sql.Rows, error) {
	stmt, err := prepared(c.queries, q, func() (*sql.Stmt, error) { return c.sql.PrepareContext(context.Background(), sqliteSQL(q)) })
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

// prepared prepares each statement once for a connection.
func prepared[S any](known map[string]*S, q string, prepare func() (*S, error)) (stmt *S, err error) {
	if stmt = known[q]; stmt != nil {
		return stmt, nil
	}
	if stmt, err = prepare(); err == nil {
		known[q] = stmt
	}
	return stmt, err
}

// sqliteSend goes past database/sql, which takes as long as a small statement.
func sqliteSend(c *conn, statements []statement) error {
	return c.sql.Raw(func(raw any) error {
		db := raw.(driver.Conn).Raw()
		for _, st := range statements {
			stmt, err := prepared(c.sent, st.q, func() (*sqlite3.Stmt, error) {
				stmt, _, err := db.Prepare(sqliteSQL(st.q))
				return stmt, err
			})
			for i := 0; err == nil && i < len(st.args); i++ {
				err = sqliteBind(stmt, i+1, st.args[i])
			}
			if err == nil && st.dest != nil {
				err = sqliteScan(stmt, st.dest)
			} else if err == nil {
				err = stmt.Exec()
			}
			if err != nil {
				return err
			}
			if st.changed != nil {
				*st.changed = db.Changes()
			}
			_ = stmt.ClearBindings() // it cannot fail
		}
		return nil
	})
}

func sqliteBind(stmt *sqlite3.Stmt, n int, arg any) error {
	switch v := arg.(type) {
	case *int64:
		return stmt.BindInt64(n, *v)
	case *[]byte:
		return stmt.BindBlob(n, *v)
	}
	value, err := sqldriver.DefaultParameterConverter.ConvertValue(arg)
	switch v := value.(type) {
	case int64:
		return stmt.BindInt64(n, v)
	case string:
		return stmt.BindText(n, v)
	case []byte:
		return stmt.BindBlob(n, v)
	case nil:
		return cmp.Or(err, stmt.BindNull(n))
	}
	return fmt.Errorf("a %T cannot be stored", arg)
}

func sqliteScan(stmt *sqlite3.Stmt, dest []any) error {
	if !stmt.Step() {
		return cmp.Or(stmt.Reset(), sql.ErrNoRows)
	}
	for i, d := range dest {
		if bytes, ok := d.(*[]byte); ok {
			*bytes = stmt.ColumnBlob(i, nil)
		} else {
			*d.(*int64) = stmt.ColumnInt64(i)
		}
	}
	return stmt.Reset()
}
