package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/procura/procura/internal/store"
)

var errRefreshing = errors.New("a secret is being refreshed")

// Add makes another key and keeps it beside those that are there. Nothing is
// sealed with it until [Vault.Rotate]. No key is ever removed: backups need theirs.
func (k Keys) Add() (*Key, error) {
	if k.File == "" {
		return createInKeychain()
	}
	text := newKeyText()
	if err := appendKey(k.File, text); err != nil {
		return nil, fmt.Errorf("adding a key to %s: %w", k.File, err)
	}
	return parseKey(text)
}

// appendKey writes in place, so that the file keeps its owner, and so that a
// crash can damage only the new line.
func appendKey(path, text string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	line := "\n" + text + "\n"
	switch {
	case bytes.IndexByte(old, 0) >= 0:
		return errors.New("it is in UTF-16; save it as UTF-8 first")
	case len(old)+len(line) > maxKeyFile:
		return errors.New("it is full; move the lines of keys that are no longer in use to another file")
	case bytes.HasSuffix(old, []byte("\n")):
		line = line[1:]
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Sync(), f.Close())
}

// Rotate seals every secret with another key, which is kept already. They change
// in one transaction, in which record runs too, so a crash at any point leaves
// all of them readable. Running processes load the key when they first meet it.
func (v *Vault) Rotate(ctx context.Context, to *Key, record func(*store.Tx) error) error {
	for {
		err := v.store.Update(func(tx *store.Tx) error {
			if err := v.resealAll(tx, to); err != nil {
				return err
			}
			return record(tx)
		})
		if !errors.Is(err, errRefreshing) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(refreshPoll):
		}
	}
}

// resealAll gives way to a refresh, which would take a changed row for the
// owner's and drop a refresh token that is good only once.
func (v *Vault) resealAll(tx *store.Tx, to *Key) error {
	rows, err := tx.Secrets()
	if err != nil {
		return err
	}
	switch leased, err := tx.SecretLeased(); {
	case err != nil:
		return err
	case leased:
		return errRefreshing
	}
	for _, row := range rows {
		if row, err = v.Reseal(row, to); err != nil {
			return err
		}
		if err := tx.PutSecret(row); err != nil {
			return err
		}
	}
	return tx.Set(keySetting, to.ID)
}

// Reseal returns a row, from this store or a backup, sealed with another key.
func (v *Vault) Reseal(row *store.Secret, to *Key) (*store.Secret, error) {
	plain, err := v.unseal(row)
	if err != nil {
		return nil, err
	}
	resealed := *row
	resealed.Sealed = to.Seal(plain, slotOf(row).String())
	return &resealed, nil
}
