package vault

import (
	"errors"

	"github.com/procura/procura/internal/store"
)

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
