package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// postgresGuards hold for the tables' owner too. What holds for the serving
// role whatever it does is its privileges: see [Store.GrantServing].
const postgresGuards = `
CREATE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''the log is append-only''; END';
CREATE TRIGGER entries_no_change BEFORE UPDATE OF seq, leaf, hashes OR DELETE OR TRUNCATE ON entries EXECUTE FUNCTION append_only();
CREATE TRIGGER entries_no_rewrite BEFORE UPDATE OF details ON entries FOR EACH ROW WHEN (NEW.details IS NOT NULL) EXECUTE FUNCTION append_only();
CREATE TRIGGER head_no_retreat BEFORE UPDATE ON head FOR EACH ROW
  WHEN (NEW.size < OLD.size OR NEW.size = OLD.size AND NEW.frontier IS DISTINCT FROM OLD.frontier) EXECUTE FUNCTION append_only();
`

// postgresHead makes PostgreSQL clear away old versions of the head's row as it
// goes. It does so only on a page that is past its fill factor, which rows this
// wide would otherwise leave for a new page before they reach.
const postgresHead = `ALTER TABLE head SET (fillfactor = 10);`

// postgresSettings are set in each transaction, where neither a default of the
// server nor a connection pooler can undo them. The server ends the session of
// a node that freezes while it holds the lock, before the others give up.
const postgresSettings = `SELECT set_config('lock_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $2, true),
	set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)`

func openPostgres(o Options) (*Store, error) {
	config, err := postgresConfig(o.URL, o.Timeout)
	if err != nil {
		return nil, fmt.Errorf("PROCURA_DATABASE_URL %w", err)
	}
	ms := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	s := newStore(stdlib.OpenDB(*config), &dialect{
		where: fmt.Sprintf("PostgreSQL at %s/%s", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database),
		role:  config.User,
		types: columnTypes("BIGINT", "BYTEA"),
		lock: []statement{
			{q: `BEGIN ISOLATION LEVEL READ COMMITTED`}, // so that what follows the lock sees what came before it
			{q: postgresSettings, args: []any{ms(o.Timeout * 2 / 3), ms(o.Timeout / 3)}},
			{q: `SELECT FROM head WHERE id = 1 FOR UPDATE`},
		},
		snapshot: `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`,
		clock:    `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`,
		insert:   postgresInsert,
		query: func(c *conn, q string, args []any) (*sql.Rows, error) {
			return c.sql.QueryContext(context.Background(), q, args...) // pgx prepares it once
		},
		send: postgresSend,
	}, o)
	if err := s.pool.use(new(bool), createPostgres); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the store in %s: %w", s, err), s.Close())
	}
	return s, nil
}

// postgresConfig never quotes the URL. It refuses one that could be misread so
// that a part of the password becomes a name, since errors do quote those.
func postgresConfig(url string, timeout time.Duration) (*pgx.ConnConfig, error) {
	malformed := errors.New("is not like postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full; percent-encode any @ / ? # or % in the password")
	if url = strings.TrimSpace(url); !regexp.MustCompile(`^postgres(ql)?://([^@/?#]*@)?[^@]*$`).MatchString(url) {
		return nil, malformed
	}
	config, err := pgx.ParseConfig(url)
	// Left to itself, a client sends the password to whoever answers.
	if err == nil && !onThisMachine(config) && !strings.Contains(url, "sslmode=") && os.Getenv("PGSSLMODE") == "" {
		separator := "?"
		if strings.Contains(url, "?") {
			separator = "&"
		}
		config, err = pgx.ParseConfig(url + separator + "sslmode=verify-full")
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("names a file that cannot be read: %w", file)
	}
	if err != nil {
		return nil, malformed
	}
	config.ConnectTimeout = timeout / 3
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatient{c, timeout}, nil
	}
	return config, nil
}

func onThisMachine(config *pgx.ConnConfig) bool {
	local := func(host string) bool {
		return host == "localhost" || strings.HasPrefix(host, "/") || net.ParseIP(host).IsLoopback()
	}
	for _, other := range config.Fallbacks {
		if !local(other.Host) {
			return false
		}
	}
	return local(config.Host)
}

// An impatient connection fails when the database falls silent, however long a
// reply that keeps coming may take.
type impatient struct {
	net.Conn
	timeout time.Duration
}

func (c impatient) Read(b []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.timeout)) // Read reports a closed connection
	return c.Conn.Read(b)
}

func (c impatient) Write(b []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(b)
}

// createPostgres checks the server, and creates the tables if there are none.
func createPostgres(c *conn) error {
	var exists bool
	var fsync, encoding string
	look := statement{
		q: `SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'head' AND schemaname = ANY (current_schemas(false))),
			current_setting('fsync'), current_setting('server_encoding')`,
		dest: []any{&exists, &fsync, &encoding},
	}
	switch err := c.run(look); {
	case err != nil:
		return err
	case fsync != "on":
		return errors.New("the server has fsync off, so a crash could lose entries of actions that ran: turn it on")
	case encoding != "UTF8":
		return fmt.Errorf("the database's encoding is %s: create it with ENCODING 'UTF8'", encoding)
	case exists:
		return nil
	}
	// There is no head to lock yet. The number spells "procura".
	if c.run(statement{q: `BEGIN ISOLATION LEVEL READ COMMITTED`}, statement{q: `SELECT pg_advisory_xact_lock(31651020127171169)`}, look) == nil && !exists {
		_ = c.script(c.dialect.upgrade(0) + postgresGuards + postgresHead) // run reports it
	}
	if err := c.run(statement{q: `COMMIT`}); err != nil {
		return fmt.Errorf("creating its tables: %w; run `procura database setup` as the database's owner", err)
	}
	return nil
}

// postgresInsert is one statement, however many entries there are.
func postgresInsert(entries []Row) []statement {
	n := len(entries)
	seqs, leaves, hashes, details := make([]int64, n), make([][]byte, n), make([][]byte, n), make([][]byte, n)
	for i, r := range entries {
		seqs[i], leaves[i], hashes[i], details[i] = r.Seq, r.Leaf, r.Hashes, r.Details
	}
	return []statement{{
		q:    `INSERT INTO entries (seq, leaf, hashes, details) SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::bytea[])`,
		args: []any{seqs, leaves, hashes, details},
	}}
}

// postgresSend takes one round trip.
func postgresSend(c *conn, statements []statement) error {
	var batch pgx.Batch
	for _, st := range statements {
		queued := batch.Queue(st.q, st.args...)
		if st.dest != nil {
			queued.QueryRow(func(row pgx.Row) error { return row.Scan(st.dest...) })
			continue
		}
		queued.Exec(func(tag pgconn.CommandTag) error {
			if st.q == `COMMIT` && tag.String() != st.q {
				return pgx.ErrTxCommitRollback
			}
			if st.changed != nil {
				*st.changed = tag.RowsAffected()
			}
			return nil
		})
	}
	return c.sql.Raw(func(raw any) error {
		return raw.(*stdlib.Conn).Conn().SendBatch(context.Background(), &batch).Close()
	})
}
