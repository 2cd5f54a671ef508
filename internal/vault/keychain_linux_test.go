package vault

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// keyFromKeychain returns the id or the error that a new process gets for id.
func keyFromKeychain(t *testing.T, account *testenv.Account, id string) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return firstLineOf(testenv.Must(t, account.With("TEST_KEY_ID="+id).Command(self)))
}

func wantKeychainAdvice(t *testing.T, got, cause string) {
	t.Helper()
	if !strings.Contains(got, cause) || !strings.Contains(got, "PROCURA_KEY_FILE=") {
		t.Errorf("got %q, want %q and the fix", got, cause)
	}
}

func TestGnomeKeyring(t *testing.T) {
	t.Parallel()
	account := testenv.BareHome(t)
	keyring := testenv.Keyring(t, account)
	account = account.With(keyring.Env)

	first, second := keyFromKeychain(t, account, "new"), keyFromKeychain(t, account, "new")
	for _, id := range []string{first, second} {
		if got := keyFromKeychain(t, account, id); got != id || len(id) != 2*idSize || first == second {
			t.Fatalf("created %q and loaded %q", id, got)
		}
	}
	wantKeychainAdvice(t, keyFromKeychain(t, account, "0123456789abcdef"), "not in the OS keychain")

	keyring.Lock()
	wantKeychainAdvice(t, keyFromKeychain(t, account, first), "is locked; unlock it")
	wantKeychainAdvice(t, keyFromKeychain(t, account, "new"), "is locked; unlock it")

	// The advice works.
	keyring.Unlock()
	if got := keyFromKeychain(t, account, first); got != first {
		t.Errorf("after unlocking: %s", got)
	}
}

func TestMissingKeychainLaunchesNoBus(t *testing.T) {
	if _, err := os.Stat(fmt.Sprint("/run/user/", os.Getuid())); err == nil {
		testenv.Skip(t, "this user may have a real session bus")
	}
	account := testenv.BareHome(t)
	launcher := account.WriteFile("bin/dbus-launch", "#!/bin/sh\n: > \"$0.ran\"\n")
	if err := os.Chmod(launcher, 0o700); err != nil {
		t.Fatal(err)
	}
	account = account.With("PATH=" + filepath.Dir(launcher)).Without("DBUS_SESSION_BUS_ADDRESS")
	wantKeychainAdvice(t, keyFromKeychain(t, account, "new"), "no OS keychain")
	if _, err := os.Stat(launcher + ".ran"); err == nil {
		t.Error("dbus-launch was run")
	}
}

func TestSilentKeychainDoesNotHang(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("unix", filepath.Join(testenv.TempDir(t), "bus"))
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	account := testenv.BareHome(t).With("DBUS_SESSION_BUS_ADDRESS=unix:path=" + silent.Addr().String())
	wantKeychainAdvice(t, keyFromKeychain(t, account, "new"), "did not answer")
}
