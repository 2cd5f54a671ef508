package vault

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/procura/procura/internal/store"
)

const (
	// refreshLease outlasts a token request, and is how long others wait if the
	// process that holds it dies.
	refreshLease = 35 * time.Second
	refreshPoll  = 25 * time.Millisecond
)

// Fresh returns the secret in a slot, replacing it by way of refresh if it is
// stale. Of all the processes that find it so, one refreshes and the others wait
// for its result: a refresh token that rotates is good only once.
func (v *Vault) Fresh(ctx context.Context, slot Slot, stale func(Secret) bool, refresh func(Secret) (Secret, error)) (Secret, error) {
	for {
		current, err := v.open(slot)
		if err != nil || !stale(current.secret) {
			return current.secret, err
		}
		var leased bool
		err = v.store.Update(func(tx *store.Tx) (err error) {
			leased, err = tx.LeaseSecret(current.row, refreshLease)
			return err
		})
		if err != nil {
			return Secret{}, err
		}
		if leased {
			return v.replace(slot, current, refresh)
		}
		select {
		case <-ctx.Done():
			return Secret{}, context.Cause(ctx)
		case <-time.After(refreshPoll):
		}
	}
}

// replace refreshes a leased secret. If that fails it stores the old one again,
// which ends the lease.
func (v *Vault) replace(slot Slot, old opened, refresh func(Secret) (Secret, error)) (Secret, error) {
	row := old.row
	secret, failure := refresh(old.secret)
	if failure == nil {
		var err error
		if row, err = v.Seal(slot, secret); err != nil {
			return Secret{}, err
		}
	}
	err := v.store.Update(func(tx *store.Tx) error {
		current, err := tx.Secret(slot.Service, slot.User)
		if err != nil || current == nil || !bytes.Equal(current.Sealed, old.row.Sealed) {
			return err // the owner has removed or replaced it meanwhile
		}
		return tx.PutSecret(row)
	})
	return secret, errors.Join(failure, err)
}
