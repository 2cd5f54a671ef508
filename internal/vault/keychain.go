package vault

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/zalando/go-keyring"
)

// A key is filed in the keychain under this service, with its id as the account,
// so that no store's key can replace another's.
const keychainService = "procura"

// keychainTimeout is for a keychain that does not answer at all. On Linux, one
// that is locked or missing is reported at once.
const keychainTimeout = 5 * time.Second

var (
	errLocked     = errors.New("the OS keychain is locked; unlock it (sign in to the desktop, or pipe its password, with no newline, to `gnome-keyring-daemon --replace --unlock`) and try again")
	errNoKeychain = errors.New("there is no OS keychain here")
)

func loadFromKeychain(id string) (*Key, error) {
	const fix = "if this store was set up with a key file, set PROCURA_KEY_FILE=/path/to/that/file"
	text, err := askKeychain(func() (string, error) { return keyring.Get(keychainService, id) })
	if errors.Is(err, keyring.ErrNotFound) {
		err = errors.New("it is not in the OS keychain; use the account that ran `procura connect`")
	}
	if err != nil {
		return nil, fmt.Errorf("loading the store's key %s: %w; %s", id, err, fix)
	}
	key, err := parseKey(text)
	if err != nil || key.ID != id {
		return nil, fmt.Errorf("the OS keychain's entry for %s, account %s, no longer holds that key; restore it from a backup", keychainService, id)
	}
	return key, nil
}

func createInKeychain() (*Key, error) {
	const fix = "to keep the key in a file instead, set PROCURA_KEY_FILE=$HOME/.config/procura/key (procura creates it) and run this again"
	text := newKeyText()
	key, err := parseKey(text)
	if err != nil {
		return nil, err
	}
	if _, err := askKeychain(func() (string, error) { return "", keyring.Set(keychainService, key.ID, text) }); err != nil {
		return nil, fmt.Errorf("storing the key that seals secrets: %w; %s", err, fix)
	}
	return key, nil
}

// askKeychain runs ask if the keychain is ready, and gives up on it after
// keychainTimeout, since go-keyring cannot be cancelled.
func askKeychain(ask func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		if runtime.GOOS != "darwin" && runtime.GOOS != "windows" {
			err = checkSecretService()
		}
		if err == nil {
			text, err = ask()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-time.After(keychainTimeout):
		return "", fmt.Errorf("the OS keychain did not answer within %v; unlock it and try again", keychainTimeout)
	}
}

// checkSecretService reports why go-keyring must not be called. Left to itself
// it launches a session bus when there is none, and for a locked keyring waits on
// a dialog that nobody may be there to see.
func checkSecretService() error {
	bus, err := dbus.SessionBusPrivateNoAutoStartup()
	if err != nil {
		return fmt.Errorf("%w (no D-Bus session)", errNoKeychain)
	}
	defer bus.Close()
	if err = bus.Auth(nil); err == nil {
		err = bus.Hello()
	}
	if err != nil {
		return fmt.Errorf("%w (D-Bus: %w)", errNoKeychain, err)
	}
	// The collections that go-keyring uses, in its order.
	for _, path := range []dbus.ObjectPath{"/org/freedesktop/secrets/collection/login", "/org/freedesktop/secrets/aliases/default"} {
		var locked bool
		if bus.Object("org.freedesktop.secrets", path).StoreProperty("org.freedesktop.Secret.Collection.Locked", &locked) != nil {
			continue
		}
		if locked {
			return errLocked
		}
		return nil
	}
	return fmt.Errorf("%w (no Secret Service with a default keyring)", errNoKeychain)
}
