package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

// onBothDatabases runs a test with a way to give an account a new, empty store.
func onBothDatabases(t *testing.T, test func(*testing.T, func(*testenv.Account) *testenv.Account)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		test(t, func(a *testenv.Account) *testenv.Account { return a.With("PROCURA_HOME=" + t.TempDir()) })
	})
	t.Run("postgres", func(t *testing.T) {
		test(t, func(a *testenv.Account) *testenv.Account { return a.With(asServingRole(t, a, testenv.Postgres(t))) })
	})
}

func grantAll(home *testenv.Account, session string) string {
	return home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "*", "--session", session)
}

func dropOldKeys(t *testing.T, home *testenv.Account) {
	t.Helper()
	text, err := os.ReadFile(home.KeyFile)
	keys := strings.Fields(string(text))
	if err != nil || len(keys) < 2 {
		t.Fatalf("the key file has %d keys: %v", len(keys), err)
	}
	home.WriteFile(home.KeyFile, keys[len(keys)-1])
}

func wantLastEvent(t *testing.T, home *testenv.Account, event string) {
	t.Helper()
	if last := home.Audit("-n", "1")[0]; last["kind"] != "store" || last["event"] != event {
		t.Errorf("the last entry is %v", last)
	}
}

func TestARestoreRevivesNothing(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, empty func(*testenv.Account) *testenv.Account) {
		home, api := empty(testenv.Home(t)), newItemsAPI(t)
		home.WithStdin(itemsKey).Must(api.connectArgs("api")...)
		home.Serve() // the store is live throughout
		kept, revoked := grantAll(home, "kept"), grantAll(home, "revoked")
		home.Must("host", "add", "site", "--agent", "bot")
		home.Must("get", "api", "/items")
		post := []string{"post", "api", "/items", "-d", "{}"}
		approval := waitingFor(t, home.WithToken(kept), post...)
		home.Approve(approval)
		checkpoint := home.WriteFile("checkpoint", home.Must("audit", "checkpoint"))
		home.Must("backup", "monday")
		exitsWith(t, home.Run("backup", "monday"), 1, "exists")
		if file, _ := os.ReadFile(filepath.Join(home.Dir, "monday")); len(file) == 0 || bytes.Contains(file, []byte("0123456789")) {
			t.Error("the backup is empty, or holds the secret")
		}

		home.WithToken(kept).Must(post...)
		home.Must("revoke", "--session", "revoked")
		home.Must("revoke", "local")
		home.Must("host", "remove", "site")
		home.Must("disconnect", "api")
		home.Must("key", "rotate", "--to", home.Must("key", "add"))

		other := empty(home)
		for _, restored := range []*testenv.Account{home, other} {
			restored.Must("restore", "monday")
			wantLastEvent(t, restored, "restored")
			restored.Must("audit", "verify", "--against", checkpoint)
			stoppedWith(t, restored.WithToken(revoked).Run("get", "api", "/items"), 3, action.GrantRevoked)
			stoppedWith(t, restored.Run("get", "api", "/items"), 3, action.GrantRevoked)
			exitsWith(t, restored.Run("grant", "--user", "ana", "--agent", "bot", "--scope", "*", "--session", "revoked"), 3, "takes no new grants")
			if r := restored.WithToken(kept).Run(post...); r.Code == 0 {
				t.Errorf("the approval was spent again: %s", r)
			}
			if hosts := restored.Run("host", "list"); strings.Contains(hosts.Stdout, "site") {
				t.Errorf("the host is back: %s", hosts)
			}
			restored.WithToken(grantAll(restored, "new")).Must("get", "api", "/items")
		}
		home.WithToken(kept).Must("get", "api", "/items")

		stranger := empty(home)
		stranger.WithStdin("another key").Must(api.connectArgs("other")...)
		exitsWith(t, stranger.Run("restore", "monday"), 1, "restore into an empty")
	})
}

func TestADamagedBackupIsRefused(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	grantAll(home, "s")
	home.Must("backup", "whole")
	whole, _ := os.ReadFile(filepath.Join(home.Dir, "whole"))
	empty := home.With("PROCURA_HOME=" + t.TempDir())
	for name, content := range map[string]string{
		"empty":  "",
		"text":   "version: 1\n",
		"cut":    string(whole[:len(whole)/2]),
		"edited": strings.ReplaceAll(string(whole), `"user_id":"ana"`, `"user_id":"bob"`),
	} {
		exitsWith(t, empty.Run("restore", home.WriteFile(name, content)), 1, "restoring", name)
	}
	empty.Must("restore", "whole")
}

func TestMovingAHomeIntoPostgres(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	live, revoked := grantAll(home, "2027-01-02T10:00:00Z"), grantAll(home, "revoked")
	home.Must("revoke", "--session", "revoked")
	home.Must("host", "add", "site", "--agent", "bot")
	post := []string{"post", "api", "/items", "-d", "{}"}
	home.Approve(waitingFor(t, home.WithToken(live), post...))
	checkpoint := home.WriteFile("checkpoint", home.Must("audit", "checkpoint"))
	exitsWith(t, home.Run("database", "import"), 2, "PROCURA_DATABASE_URL")

	db := testenv.Postgres(t)
	team := home.With(asServingRole(t, home, db))
	team.Must("database", "import")
	wantLastEvent(t, team, "moved")
	exitsWith(t, home.WithToken(live).Run(post...), 1, "moved into PostgreSQL")
	team.WithToken(live).Must(post...)
	stoppedWith(t, team.WithToken(revoked).Run("get", "api", "/items"), 3, action.GrantRevoked)
	exitsWith(t, team.Run("host", "list"), 0, "site")
	exitsWith(t, team.Run("grants", "--session", "2027-01-02T10:00:00Z"), 0, "bot")
	team.Must("audit", "verify", "--against", checkpoint)

	second, _ := connectedHome(t)
	exitsWith(t, second.With("PROCURA_DATABASE_URL="+db.URL).Run("database", "import"), 1, "a log of its own")
	second.Must("get", "api", "/items")
}

func TestRotatingTheKey(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	old, _ := os.ReadFile(home.KeyFile)
	home.WriteFile(home.KeyFile, string(old)+"0123abc") // as a crash while adding one leaves it
	home.Must("get", "api", "/items")
	exitsWith(t, home.Run("key", "rotate", "--to", "0123456789abcdef"), 1, "not key 0123456789abcdef")
	home.Must("key", "rotate")
	wantLastEvent(t, home, "key_rotated")
	dropOldKeys(t, home)
	home.Must("get", "api", "/items")

	file := filepath.Join(home.Dir, "elsewhere")
	home.Must("key", "rotate", "--file", file)
	exitsWith(t, home.Run("get", "api", "/items"), 1, "PROCURA_KEY_FILE")
	home.With("PROCURA_KEY_FILE="+file).Must("get", "api", "/items")
}
