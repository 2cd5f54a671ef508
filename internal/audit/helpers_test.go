package audit_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3/driver"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// A testLog is a store in a throwaway folder.
type testLog struct {
	*store.Store
	t   *testing.T
	dir string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLog(t *testing.T, o store.Options) testLog {
	o.Dir, o.Throwaway = t.TempDir(), true
	s, err := store.Open(o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return testLog{s, t, o.Dir}
}

func filledLog(t *testing.T, actions int) testLog {
	l := openLog(t, store.Options{})
	must(t, audittest.Fill(l.Store, actions))
	return l
}

func (l testLog) append(entries ...*audit.Entry) {
	must(l.t, l.Update(func(tx *store.Tx) (err error) {
		for _, e := range entries {
			err = errors.Join(err, audit.Append(tx, e))
		}
		return err
	}))
}

// db opens the database as any other program could.
func (l testLog) db() *sql.DB {
	db, err := driver.Open(filepath.Join(l.dir, store.File))
	must(l.t, err)
	l.t.Cleanup(func() { _ = db.Close() })
	return db
}

// damage runs SQL with the store's guards out of the way.
func (l testLog) damage(statements string, args ...any) {
	l.t.Helper()
	db := l.db()
	for _, guard := range []string{"update", "rewrite", "delete", "replace"} {
		_, err := db.Exec(`DROP TRIGGER IF EXISTS entries_no_` + guard)
		must(l.t, err)
	}
	_, err := db.Exec(statements, args...)
	must(l.t, err)
}

func (l testLog) signer() *audit.Signer {
	signer, err := audit.NewSigner(l.Store, vault.New(l.Store, vault.Keys{File: filepath.Join(l.dir, "key")}).Own)
	must(l.t, err)
	return signer
}

func (l testLog) checkpoint() []byte {
	text, _, err := l.signer().Checkpoint()
	must(l.t, err)
	return text
}

func (l testLog) verify(checkpoints ...[]byte) (audit.Verified, error) {
	must(l.t, l.Sync())
	public, err := audit.PublicKey(l.Store)
	must(l.t, err)
	var against audit.Against
	for _, text := range checkpoints {
		c, err := audit.OpenCheckpoint("kept", text, public)
		if err != nil {
			return audit.Verified{}, err
		}
		against.Checkpoints = append(against.Checkpoints, c)
	}
	return audit.Verify(l.t.Context(), l.Store, against)
}

func (l testLog) search(q audit.Query) (matches []*audit.Match) {
	for m, err := range audit.Search(l.t.Context(), l.Store, q) {
		must(l.t, err)
		matches = append(matches, m)
	}
	return matches
}

func wantDamage(t *testing.T, err error, seq int64, words string) {
	t.Helper()
	if d, ok := errors.AsType[*audit.Damage](err); !ok || d.Seq != seq || !strings.Contains(d.What, words) {
		t.Errorf("got %#v, want damage at %d that says %q", err, seq, words)
	}
}
