package vault

import (
	"context"
	"errors"
	"time"

	"github.com/procura/procura/internal/store"
)

var errRefreshing = errors.New("a secret is being refreshed")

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

// Reset gives a store whose key is lost a new one. It deletes every secret, since
// nothing can open them, and passes them to record in the same transaction.
func (v *Vault) Reset(record func(tx *store.Tx, to *Key, deleted []*store.Secret) error) error {
	switch exists, err := v.Check(); {
	case !exists:
		return errors.New("the store has no key yet, so none is lost")
	case err == nil:
		return errors.New("the store's key is not lost; to replace it and keep the secrets, run `procura key rotate`")
	case errors.Is(err, errLocked):
		return errLocked
	}
	key, err := v.keys.Create()
	if err != nil {
		return err
	}
	return v.store.Update(func(tx *store.Tx) error {
		rows, err := tx.Secrets()
		for _, row := range rows {
			err = errors.Join(err, tx.DeleteSecret(row.Service, row.User))
		}
		if err := errors.Join(err, tx.Set(keySetting, key.ID)); err != nil {
			return err
		}
		return record(tx, key, rows)
	})
}
