package vault

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/procura/procura/internal/store"
)

// rotating returns a vault with one secret, and a key to rotate to.
func rotating(t *testing.T) (*Vault, Slot, *Key) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Throwaway: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	v, slot := New(s, Keys{File: filepath.Join(t.TempDir(), "key")}), Slot{Service: "shop"}
	row, err := v.Seal(slot, Secret{Value: "old"})
	if err == nil {
		err = s.Update(func(tx *store.Tx) error { return tx.PutSecret(row) })
	}
	to, failed := v.keys.Add()
	if err := errors.Join(err, failed); err != nil {
		t.Fatal(err)
	}
	return v, slot, to
}

func wantSecret(t *testing.T, v *Vault, slot Slot, want string) {
	t.Helper()
	if got, err := New(v.store, v.keys).Open(slot); got.Value != want {
		t.Errorf("the secret is %q: %v", got.Value, err)
	}
}

func TestRotationLosesNoRefreshedSecret(t *testing.T) {
	v, slot, to := rotating(t)
	_, err := v.Fresh(t.Context(), slot, func(Secret) bool { return true }, func(Secret) (Secret, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := v.Rotate(ctx, to, func(*store.Tx) error { return nil }); err == nil {
			t.Error("it rotated during a refresh")
		}
		return Secret{Value: "new"}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	wantSecret(t, v, slot, "new")
}

func TestASecretOpensWhicheverSideOfARotationItIsOn(t *testing.T) {
	v, slot, to := rotating(t)
	if err := v.Rotate(t.Context(), to, func(*store.Tx) error { return errors.New("crash") }); err == nil {
		t.Error("the failure was not reported")
	}
	wantSecret(t, v, slot, "old")

	late, err := v.Seal(slot, Secret{Value: "late"}) // sealed before, and stored after
	if err := errors.Join(err, v.Rotate(t.Context(), to, func(*store.Tx) error { return nil }),
		v.store.Update(func(tx *store.Tx) error { return tx.PutSecret(late) })); err != nil {
		t.Fatal(err)
	}
	wantSecret(t, v, slot, "late")
}
