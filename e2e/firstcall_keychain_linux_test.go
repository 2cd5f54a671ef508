package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func TestTheKeyLivesInTheKeychain(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t).Without("PROCURA_KEY_FILE"), newItemsAPI(t)
	keyring := testenv.Keyring(t, home)
	home = home.With(keyring.Env)

	home.WithStdin(itemsKey).Must(api.connectArgs("api")...)
	home.Must("get", "api", "/items/1")
	exitsWith(t, home.Run("doctor"), 0, "OS keychain")
	keptNowhere(t, home, itemsKey)

	keyring.Lock()
	exitsWith(t, home.Run("get", "api", "/items/2"), 1, "is locked; unlock it")
	exitsWith(t, home.Run("doctor"), 1, "is locked; unlock it")
	home.Must("instructions") // which needs no secret

	keyring.Unlock()
	home.Must("get", "api", "/items/3")
	api.wantRequests(t, "GET /items/1", "GET /items/3")
}

func TestWithNoKeychainConnectSaysWhatToDo(t *testing.T) {
	t.Parallel()
	withFile, api := testenv.Home(t), newItemsAPI(t)
	home := withFile.Without("PROCURA_KEY_FILE").With("DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(withFile.Dir, "no-bus"))

	exitsWith(t, home.WithStdin(itemsKey).Run(api.connectArgs("api")...), 1, "PROCURA_KEY_FILE=")
	exitsWith(t, home.Terminal(api.connectArgs("api")...).Wait(), 1, "PROCURA_KEY_FILE=") // before the secret is typed
	stoppedWith(t, home.Run("get", "api", "/items"), 3, action.UnknownService)
	home.Must(api.connectArgs("open", "--auth", "none")...)
	home.Must("get", "open", "/items")

	withFile.WithStdin(itemsKey).Must(api.connectArgs("api")...)
	withFile.Must("get", "api", "/items")
	lost := filepath.Join(home.Dir, "another.key")
	exitsWith(t, home.With("PROCURA_KEY_FILE="+lost).Run("get", "api", "/items"), 1, "PROCURA_KEY_FILE")
	if _, err := os.Stat(lost); err == nil {
		t.Error("a second key was made for a store that has one")
	}
}
