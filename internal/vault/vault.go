// Package vault keeps secrets sealed in the store, under a key that lives in
// the OS keychain or in a key file.
package vault

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

// keySetting names the key that the store's secrets are sealed under.
const keySetting = "key id"

var (
	// ErrMissing is returned when a slot holds no secret.
	ErrMissing = errors.New("no secret is stored")
	// ErrRebound is returned when a secret was entered for other settings.
	ErrRebound = errors.New("the secret was entered for another url, ca or auth")
)

// A Slot is where a secret is kept, and what it is good for. All three fields
// are sealed in with it, so it cannot be moved to another.
type Slot struct {
	// User is empty for a secret that all users share.
	Service, User, Binding string
}

func (s Slot) String() string { return fmt.Sprintf("%q %q %q", s.Service, s.User, s.Binding) }

// A Secret is what a slot holds. Its JSON form is what is sealed.
type Secret struct {
	// Value is what is sent to the service, until Expires if that is set.
	Value   string    `json:"value,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// ClientSecret and Refresh are what a new Value is obtained with.
	ClientSecret string `json:"client_secret,omitempty"`
	Refresh      string `json:"refresh,omitempty"`
}

// A Vault fetches its key on first use, so what needs no secret needs no key.
type Vault struct {
	store *store.Store
	keys  Keys

	mu     sync.Mutex // held while the store's key is loaded or created
	loaded sync.Map   // id → *Key
	opened sync.Map   // Slot → opened
}

// opened is a row and what it held, so that each is decrypted once.
type opened struct {
	row    *store.Secret
	secret Secret
}

// New returns the vault of a store.
func New(s *store.Store, keys Keys) *Vault { return &Vault{store: s, keys: keys} }

// Key returns the store's key, and creates it if the store has none yet.
func (v *Vault) Key() (*Key, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	id, err := v.store.Setting(keySetting)
	if err == nil && id == "" {
		id, err = v.createKey()
	}
	if err != nil {
		return nil, err
	}
	return v.load(id)
}

func (v *Vault) load(id string) (*Key, error) {
	if key, ok := v.loaded.Load(id); ok {
		return key.(*Key), nil
	}
	key, err := v.keys.Load(id)
	if err != nil {
		return nil, action.KeyError{Err: fmt.Errorf("%w; if the key is lost for good, see `procura key reset --help`", err)}
	}
	v.loaded.Store(id, key)
	return key, nil
}

// createKey returns the id of the store's key, which is another process's if
// that one was first.
func (v *Vault) createKey() (id string, err error) {
	if err := v.store.Sync(); err != nil {
		return "", err
	}
	if id, err = v.store.Setting(keySetting); err != nil || id != "" {
		return id, err
	}
	key, err := v.keys.Create()
	if err != nil {
		return "", action.KeyError{Err: err}
	}
	v.loaded.Store(key.ID, key)
	err = v.store.Update(func(tx *store.Tx) error {
		if id, err = tx.Setting(keySetting); err != nil || id != "" {
			return err
		}
		id = key.ID
		return tx.Set(keySetting, id)
	})
	return id, err
}

// Seal returns the row that stores a secret. It may wait for the keychain, so
// it is called before the transaction that stores the row.
func (v *Vault) Seal(slot Slot, secret Secret) (*store.Secret, error) {
	if err := v.store.Sync(); err != nil { // the key may have been rotated
		return nil, err
	}
	key, err := v.Key()
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(secret)
	if err != nil {
		return nil, errors.New("the secret is not valid UTF-8 text")
	}
	return &store.Secret{Service: slot.Service, User: slot.User, Binding: slot.Binding, Sealed: key.Seal(plain, slot.String())}, nil
}

// Open returns the secret in a slot.
func (v *Vault) Open(slot Slot) (Secret, error) {
	o, err := v.open(slot)
	return o.secret, err
}

func (v *Vault) open(slot Slot) (o opened, err error) {
	o.row, err = v.store.Secret(slot.Service, slot.User)
	switch {
	case err != nil:
		return o, err
	case o.row == nil:
		return o, ErrMissing
	case o.row.Binding != slot.Binding:
		return o, ErrRebound
	}
	if known, ok := v.opened.Load(slot); ok && known.(opened).row == o.row {
		return known.(opened), nil
	}
	plain, err := v.unseal(o.row)
	if err != nil {
		return o, err
	}
	if json.Unmarshal(plain, &o.secret) != nil {
		return o, fmt.Errorf("the secret of %s is damaged", slot.Service)
	}
	v.opened.Store(slot, o)
	return o, nil
}

// unseal uses the key that the row names, which around a rotation need not be
// the store's.
func (v *Vault) unseal(row *store.Secret) (plain []byte, err error) {
	if len(row.Sealed) < headerSize {
		return nil, fmt.Errorf("the secret of %s is damaged", row.Service)
	}
	key, err := v.load(hex.EncodeToString(row.Sealed[1:headerSize]))
	if err != nil {
		return nil, err
	}
	if plain, err = key.Open(row.Sealed, slotOf(row).String()); err != nil {
		return nil, fmt.Errorf("opening the secret of %s: %w", row.Service, err)
	}
	return plain, nil
}

func slotOf(row *store.Secret) Slot {
	return Slot{Service: row.Service, User: row.User, Binding: row.Binding}
}

// ownPrefix starts the slots of Procura's own keys. No service's name can.
const ownPrefix = "procura:"

// IsOwn reports whether a row holds one of Procura's own keys.
func IsOwn(row *store.Secret) bool { return strings.HasPrefix(row.Service, ownPrefix) }

// Own returns one of Procura's own keys, such as the one that signs
// checkpoints. The first caller's create makes it, and every process gets that one.
func (v *Vault) Own(name string, create func() (string, error)) (string, error) {
	slot := Slot{Service: ownPrefix + name}
	secret, err := v.Open(slot)
	if !errors.Is(err, ErrMissing) {
		return secret.Value, err
	}
	if secret.Value, err = create(); err != nil {
		return "", err
	}
	row, err := v.Seal(slot, secret)
	if err != nil {
		return "", err
	}
	err = v.store.Update(func(tx *store.Tx) error {
		if theirs, err := tx.Secret(slot.Service, slot.User); err != nil || theirs != nil {
			return err
		}
		return tx.PutSecret(row)
	})
	if err != nil {
		return "", err
	}
	secret, err = v.Open(slot)
	return secret.Value, err
}

// Check reports whether the store has a key, and what would keep it from being
// loaded or created. It creates none.
func (v *Vault) Check() (exists bool, err error) {
	id, err := v.store.Setting(keySetting)
	switch {
	case err != nil:
		return false, err
	case id != "":
		_, err = v.Key()
		return true, err
	case v.keys.File != "":
		return false, nil
	}
	if _, err := askKeychain(func() (string, error) { return "", nil }); err != nil {
		return false, fmt.Errorf("%w; to keep the key in a file instead, set PROCURA_KEY_FILE=$HOME/.config/procura/key (procura creates it)", err)
	}
	return false, nil
}

// WebhookSlot holds the whole URL of the approvals' webhook at an origin.
func WebhookSlot(origin string) Slot { return Slot{Service: ownPrefix + "webhook", Binding: origin} }
