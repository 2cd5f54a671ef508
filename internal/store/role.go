package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// mayRewrite asks PostgreSQL whether the role $1 could change the log: by a
// privilege, by owning what holds it, or by way of another role.
const mayRewrite = `SELECT EXISTS (SELECT FROM pg_roles r, pg_class c, pg_namespace n, pg_database d
	WHERE pg_has_role($1::name, r.oid, 'MEMBER') AND c.oid = 'entries'::regclass AND n.oid = c.relnamespace AND d.datname = current_database()
	AND (r.rolcreaterole OR r.oid IN (c.relowner, n.nspowner, d.datdba)
		OR has_any_column_privilege(r.oid, c.oid, 'UPDATE') OR has_table_privilege(r.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER')))`

// OnPostgres reports whether other machines may be using the store.
func (s *Store) OnPostgres() bool { return s.dialect.role != "" }

// MayRewriteLog reports whether the database would let this process change or
// remove entries. On SQLite it always would: the file is its own.
func (s *Store) MayRewriteLog() (may bool, err error) {
	if !s.OnPostgres() {
		return true, nil
	}
	err = s.get(mayRewrite, []any{s.dialect.role}, &may)
	return may, err
}

// GrantServing gives a PostgreSQL role what a node needs, and no more: it can
// add to the log and to the policy's history, but not change or remove them. If
// there is no such role, it is created, and its password is returned.
func (tx *Tx) GrantServing(role string) (password string, err error) {
	var exists, unsafe bool
	var schema string
	err = tx.get(`SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1), relnamespace::regnamespace::text FROM pg_class WHERE oid = 'entries'::regclass`,
		[]any{role}, &exists, &schema)
	if err != nil {
		return "", err
	}
	to, all := pgx.Identifier{role}.Sanitize(), tableNames()
	working := slices.DeleteFunc(slices.Clone(all), func(table string) bool {
		return slices.Contains([]string{"head", "entries", "blocks", "policies"}, table)
	})
	var script []string
	if !exists {
		password = rand.Text()
		script = append(script, `CREATE ROLE `+to+` LOGIN PASSWORD '`+password+`'`)
	}
	script = append(script,
		`REVOKE ALL ON `+strings.Join(all, ", ")+` FROM `+to,
		`GRANT USAGE ON SCHEMA `+schema+` TO `+to,
		`GRANT SELECT, INSERT ON entries, blocks, policies TO `+to,
		`GRANT SELECT, UPDATE (epoch, sweep_due, seen, size, frontier, earliest, latest, names) ON head TO `+to,
		`GRANT SELECT, INSERT, UPDATE, DELETE ON `+strings.Join(working, ", ")+` TO `+to,
	)
	if err := errors.Join(tx.save(), tx.conn.script(strings.Join(script, ";"))); err != nil {
		return "", fmt.Errorf("%w; connect as the owner of the tables, and if it may not create roles, create %s first", err, to)
	}
	if err := tx.get(mayRewrite, []any{role}, &unsafe); err != nil {
		return "", err
	}
	if unsafe {
		return "", fmt.Errorf("the role %s could change the log all the same, as an owner, an administrator or a member of another role: name a role of its own", to)
	}
	return password, nil
}
