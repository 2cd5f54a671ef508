package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// Backup writes the store to a new file, while others go on using it, and
// returns the size of the log in it. Whichever the database, the file is a
// SQLite store that holds no authority: see [store.Store.CopyTo].
func (a Admin) Backup(path string) (entries int64, err error) {
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists, and a backup replaces nothing: give a new name", path)
	}
	draft, err := os.MkdirTemp(filepath.Dir(path), ".procura-backup-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	backup, err := store.Open(store.Options{Dir: draft})
	if err != nil {
		return 0, err
	}
	err = a.Gate.Store.CopyTo(backup, func(tx *store.Tx) error {
		entries = tx.Head.Size
		return nil
	})
	if err := errors.Join(err, backup.Close()); err != nil {
		return 0, err
	}
	// Closing folds the write-ahead log into the file, and says nothing if it cannot.
	if _, err := os.Stat(filepath.Join(draft, store.File+"-wal")); err == nil {
		return 0, errors.New("the backup could not be written whole: make room on its disk")
	}
	return entries, os.Rename(filepath.Join(draft, store.File), path)
}

// Restored says what a restore did.
type Restored struct {
	// Entries is the size of the backup's log.
	Entries int64 `json:"entries"`
	// Whole is true if the store was empty, and so took all of the backup.
	Whole bool `json:"whole"`
	// Changes are those to the policy and the secrets of a store that was not.
	Changes []string `json:"changes,omitempty"`
}

// Restore brings back a backup, and never an authority. An empty store takes
// all of it. The store that it was made from takes back the policy and the
// secrets that it lacks, and keeps its log, grants, approvals, hosts and freezes.
func (a Admin) Restore(ctx context.Context, file io.Reader) (done Restored, err error) {
	dir, err := os.MkdirTemp("", "procura-restore-")
	if err != nil {
		return done, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	backup, err := openBackup(dir, file)
	if err != nil {
		return done, fmt.Errorf("the file is not a whole backup from `procura backup`: %w", err)
	}
	defer backup.Close()
	if done.Entries, err = verified(ctx, backup); err != nil {
		return done, err
	}
	record := func(tx *store.Tx) error {
		return a.record(tx, audit.Leaf{Kind: audit.KindStore, Event: "restored"}, done)
	}
	done.Whole = true
	if err := backup.CopyTo(a.Gate.Store, record); !errors.Is(err, store.ErrNotEmpty) {
		return done, err
	}
	done.Whole = false
	if err := a.continues(backup, done.Entries); err != nil {
		return done, err
	}
	err = a.restoreSettings(backup, &done.Changes, record)
	return done, err
}

// openBackup works on a copy, since opening a store may write to it.
func openBackup(dir string, file io.Reader) (*store.Store, error) {
	f, err := os.Create(filepath.Join(dir, store.File))
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(f, file)
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	return store.Open(store.Options{Dir: dir, Throwaway: true})
}

// verified returns the size of a store's log, if it is sound.
func verified(ctx context.Context, s *store.Store) (int64, error) {
	v, err := audit.Verify(ctx, s, audit.Against{})
	if err != nil {
		return 0, fmt.Errorf("its log does not verify: %w", err)
	}
	return v.Size, nil
}

// continues returns an error unless the store's log has the backup's last entry.
func (a Admin) continues(backup *store.Store, size int64) error {
	var last [2][]byte
	for i, s := range []*store.Store{backup, a.Gate.Store} {
		if err := s.Rows(size, size, func(r store.Row) error { last[i] = bytes.Clone(r.Leaf); return nil }); err != nil {
			return err
		}
	}
	if size == 0 || !bytes.Equal(last[0], last[1]) {
		return fmt.Errorf("the log in %s does not go on from the backup's, and no log is ever replaced: restore into an empty home or database", a.Gate.Store)
	}
	return nil
}

func (a Admin) restoreSettings(backup *store.Store, changes *[]string, record func(*store.Tx) error) error {
	p, err := backup.Policy()
	if err != nil {
		return err
	}
	rows, err := backup.Secrets()
	if err != nil {
		return err
	}
	var key *vault.Key
	if len(rows) > 0 {
		if key, err = a.Gate.Vault.Key(); err != nil {
			return err
		}
	}
	return a.Gate.Store.Update(func(tx *store.Tx) (err error) {
		before, err := tx.Policy()
		if err != nil {
			return err
		}
		if *changes, err = a.setPolicy(tx, p, "restore"); err != nil {
			return err
		}
		for _, row := range rows {
			current, err := tx.Secret(row.Service, row.User)
			if err != nil {
				return err
			}
			if vault.IsOwn(row) && !enteredFor(p, row) || current != nil && current.Binding == row.Binding {
				continue // the store's own is at least as new
			}
			if s, missing := before.Service(row.Service); row.User != "" && missing == nil && s.Binding() == row.Binding {
				continue // the service stayed, so its user took their account away
			}
			if row, err = a.Gate.Vault.Reseal(row, key); err != nil {
				return err
			}
			if err := tx.PutSecret(row); err != nil {
				return err
			}
			*changes = append(*changes, "+ a secret of "+row.Service)
		}
		return record(tx)
	})
}

// enteredFor reports whether a row is the webhook's URL or the provider's secret
// that a policy needs. The rest of Procura's own are keys and sign-ins.
func enteredFor(p *policy.Policy, row *store.Secret) bool {
	slot := vault.Slot{Service: row.Service, Binding: row.Binding}
	return slot == vault.WebhookSlot(p.Notify.Webhook) || p.SignIn != nil && slot == ProviderSlot(p.SignIn)
}

// Import moves a home's store into this one, which is empty, with all that is
// in force. The home takes no more calls. It returns the size of the log.
func (a Admin) Import(ctx context.Context, home string) (entries int64, err error) {
	if _, err := os.Stat(filepath.Join(home, store.File)); err != nil {
		return 0, fmt.Errorf("%w; set PROCURA_HOME to the home that is to move", err)
	}
	old, err := store.Open(store.Options{Dir: home})
	if err != nil {
		return 0, err
	}
	defer old.Close()
	if _, err := verified(ctx, old); err != nil {
		return 0, err
	}
	err = old.MoveTo(a.Gate.Store, func(tx *store.Tx) error {
		entries = tx.Head.Size
		return a.record(tx, audit.Leaf{Kind: audit.KindStore, Event: "moved"}, map[string]string{"from": home})
	})
	if errors.Is(err, store.ErrNotEmpty) {
		return 0, fmt.Errorf("the home cannot move into %s: %w; name a new database", a.Gate.Store, err)
	}
	return entries, err
}

// SetUpRole prepares the PostgreSQL role that nodes serve as, and returns its
// password if it is new. It is not logged, so that the database stays empty for
// Import or Restore.
func (a Admin) SetUpRole(role string) (password string, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		password, err = tx.GrantServing(role)
		return err
	})
	return password, err
}
