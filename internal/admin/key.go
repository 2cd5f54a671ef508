package admin

import (
	"context"
	"errors"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// A KeyReset says what took the place of a lost key, and what went with it.
type KeyReset struct {
	KeyID string `json:"key_id"`
	// CheckpointKey is the public key of the checkpoints signed until now, if any were.
	CheckpointKey string `json:"old_checkpoint_key,omitempty"`
	// Deleted are the services' secrets, which must be entered again.
	Deleted []*store.Secret `json:"-"`
}

// ResetKey goes on without a key that is lost. The log, the policy and the grants stay.
func (a Admin) ResetKey() (done KeyReset, err error) {
	err = a.Gate.Vault.Reset(func(tx *store.Tx, to *vault.Key, deleted []*store.Secret) (err error) {
		done.KeyID = to.ID
		done.CheckpointKey, err = audit.ForgetPublicKey(tx)
		for _, row := range deleted {
			if !vault.IsOwn(row) {
				done.Deleted = append(done.Deleted, row)
				err = errors.Join(err, a.recordSecret(tx, "removed", row))
			}
		}
		return errors.Join(err, gate.ForgetPublicKeys(tx), a.record(tx, audit.Leaf{Kind: audit.KindStore, Event: "key_reset"}, done))
	})
	return done, err
}

// RotateKey seals every secret with another key.
func (a Admin) RotateKey(ctx context.Context, to *vault.Key) error {
	return a.Gate.Vault.Rotate(ctx, to, func(tx *store.Tx) error {
		return a.record(tx, audit.Leaf{Kind: audit.KindStore, Event: "key_rotated"}, map[string]string{"key_id": to.ID})
	})
}
