package admin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

func TestARestoreBringsBackSecretsButNoAccountThatItsUserTookAway(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	g, err := gate.Open(store.Options{Dir: t.TempDir(), Throwaway: true}, vault.Keys{File: filepath.Join(t.TempDir(), "key")})
	must(nil, err)
	defer g.Close()
	a, path := Admin{Gate: g, By: "owner"}, filepath.Join(t.TempDir(), "backup")
	for _, name := range []string{"stayed", "removed"} {
		c := Connection{Name: name, URL: "http://127.0.0.1:1", Allow: []string{"GET /"}, User: "ana"}
		must(a.Connect(t.Context(), c, &Credentials{Secret: "anas-own-secret"}))
	}
	room := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer room.Close()
	must(nil, a.SetWebhook(t.Context(), "webhook", room.URL+"/room"))
	must(a.Backup(path))
	must(nil, a.RemoveWebhook("webhook"))
	must(nil, errors.Join(a.Disconnect("stayed", "ana"), a.Disconnect("removed", "")))

	file, err := os.Open(path)
	must(nil, err)
	defer file.Close()
	must(a.Restore(t.Context(), file))
	if hook, err := g.Vault.Open(vault.WebhookSlot(room.URL)); err != nil || hook.Value != room.URL+"/room" {
		t.Errorf("the webhook is %q, %v", hook.Value, err)
	}
	for name, want := range map[string]bool{"stayed": false, "removed": true} {
		if row, err := g.Store.Secret(name, "ana"); err != nil || (row != nil) != want {
			t.Errorf("her account at the service that %s: %v, %v", name, row != nil, err)
		}
	}
}
