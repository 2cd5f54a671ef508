package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"
)

// File is the name of the SQLite database in the home folder.
const File = "procura.db"

// sqliteGuards stop other programs. Procura's own connections switch them off,
// since they double the cost of an insert and none of its statements could fire one.
const sqliteGuards = `
CREATE TRIGGER entries_no_update BEFORE UPDATE OF seq, leaf, hashes ON entries
  BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER entries_no_rewrite BEFORE UPDATE OF details ON entries WHEN NEW.details IS NOT NULL
  BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries
  BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER entries_no_replace BEFORE INSERT ON entries WHEN NEW.seq <= (SELECT size FROM head)
  BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
`

func openSQLite(o Options) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(o.Dir, File))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := createSQLite(path); err != nil {
			return nil, err
		}
	}
	flush := "FULL"
	if o.Throwaway {
		flush = "OFF"
	}
	db, err := driver.Open(sqliteURI(path), func(c *sqlite3.Conn) error {
		_, err := c.Config(sqlite3.DBCONFIG_ENABLE_TRIGGER, false)
		err = cmp.Or(err, c.Exec(`PRAGMA busy_timeout=30000; PRAGMA synchronous=`+flush+`; PRAGMA fullfsync=ON; PRAGMA secure_delete=ON`))
		if err == nil && o.Brief {
			shortenLog(c)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s := newStore(db, sqliteDialect(filepath.Dir(path)), o)
	s.leaveOpen = o.Brief
	return s, nil
}

// shortenLog keeps the write-ahead log quick to read, as whoever opens the
// database first has to. Once it is folded into the database, the next commit
// starts it again in the same file. If that fails, the log only grows.
func shortenLog(c *sqlite3.Conn) {
	const maxPages = 16
	if pages, _, _ := c.WALCheckpoint("main", sqlite3.CHECKPOINT_NOOP); pages > maxPages {
		_, _, _ = c.WALCheckpoint("main", sqlite3.CHECKPOINT_PASSIVE)
	}
}

func sqliteDialect(dir string) *dialect {
	return &dialect{
		where:    dir,
		types:    columnTypes("INTEGER", "BLOB"),
		lock:     []statement{{q: `BEGIN IMMEDIATE`}},
		snapshot: `BEGIN`,
		clock:    `0`,
		insert:   sqliteInsert,
		query:    sqliteQuery,
		send:     sqliteSend,
		scrub:    sqliteScrub,
		explain:  sqliteExplain,
	}
}

func sqliteExplain(err error) error {
	switch {
	case errors.Is(err, sqlite3.FULL), errors.Is(err, sqlite3.IOERR_SHMSIZE), errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w; the store's disk is full: make room on it", err)
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; the store's folder is read-only: make it writable, or copy it and point PROCURA_HOME at the copy", err)
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB), strings.Contains(err.Error(), "no such table"):
		return fmt.Errorf("%w; %s is damaged: move its folder aside and keep it, then run `procura restore` with a backup, or start anew", err, File)
	}
	return err
}

// sqliteURI also gives the write-ahead log the database's own permissions.
func sqliteURI(path string) string {
	u := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path)}
	return u.String() + "?mode=rw&modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
}

// createSQLite builds the database under another name and moves it into place,
// so that no process ever sees half a schema.
func createSQLite(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return nil
	}

	draft := path + ".new"
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	c, err := sqlite3.Open(sqliteURI(draft))
	if err != nil {
		return err
	}
	err = c.Exec(`PRAGMA page_size=8192; PRAGMA journal_mode=OFF; BEGIN;` + sqliteDialect(path).upgrade(0) + sqliteGuards + `COMMIT; PRAGMA journal_mode=WAL`)
	if err := errors.Join(err, c.Close()); err != nil {
		return fmt.Errorf("creating the database: %w", err)
	}
	// The log of a database that was deleted would be taken for this one's.
	if err := errors.Join(os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm")); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
