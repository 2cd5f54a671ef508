package store

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// migrations[n] takes a store from format n to format n+1, on both databases.
// Once released, a step never changes. Steps keep the head's schema_version and
// epoch, by which every binary tells whether it may go on.
var migrations = []string{tables}

// movedFormat marks a home whose contents went to PostgreSQL.
const movedFormat = -1

var errOlder = errors.New("the store has an older format than this procura: restart procura to migrate it")

// checkFormat is part of every transaction, so a running process stops at the
// moment that a newer one migrates the store.
func checkFormat(format int64) error {
	switch known := int64(len(migrations)); {
	case format == movedFormat:
		return errors.New("this home was moved into PostgreSQL: set PROCURA_DATABASE_URL")
	case format > known:
		return fmt.Errorf("the store has format %d and this procura knows only %d: install a newer procura", format, known)
	case format < known:
		return errOlder
	}
	return nil
}

func columnTypes(integer, bytes string) *strings.Replacer {
	return strings.NewReplacer("<int>", integer, "<bytes>", bytes)
}

// tableNames lists the tables that the migrations create.
func tableNames() (names []string) {
	for _, m := range regexp.MustCompile(`CREATE TABLE (\w+)`).FindAllStringSubmatch(strings.Join(migrations, ""), -1) {
		names = append(names, m[1])
	}
	return names
}

// upgrade returns the script that brings a store from a format to the newest.
func (d *dialect) upgrade(from int64) string {
	return d.types.Replace(strings.Join(migrations[from:], "")) + fmt.Sprintf("UPDATE head SET schema_version = %d;", len(migrations))
}

// migrate upgrades the store in one transaction. Of processes that start
// together, the first to get the head's lock does it.
func (s *Store) migrate() error {
	err := s.pool.use(new(bool), func(c *conn) error {
		var format int64
		c.add(s.dialect.lock...)
		if c.run(statement{q: `SELECT schema_version FROM head`, dest: []any{&format}}) == nil && errors.Is(checkFormat(format), errOlder) {
			_ = c.script(s.dialect.upgrade(format)) // run reports it
		}
		return c.run(statement{q: `COMMIT`})
	})
	if err != nil {
		return fmt.Errorf("migrating it, which takes the role that owns its tables: %w", err)
	}
	return s.Sync()
}
