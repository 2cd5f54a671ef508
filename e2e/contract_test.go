package e2e

import (
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func TestAGrantCanLastForDays(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	grant := []string{"grant", "--user", "ana", "--agent", "bot", "--scope", "*", "--ttl"}
	home.Must(append(grant, "2d")...)
	expires, err := time.Parse(time.RFC3339, home.Audit("-n", "1")[0]["expires_at"].(string))
	if left := time.Until(expires); err != nil || left < 47*time.Hour || left > 48*time.Hour {
		t.Errorf("it lasts %s: %v", left, err)
	}
	for _, slip := range []string{"90", "-1d", "1.5d", "9999999w"} {
		exitsWith(t, home.Run(append(grant, slip)...), 2, "such as 90s")
	}
}

func TestTheOwnerGetsNoAdviceForAgents(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	p := stoppedWith(t, home.Run("grant", "--user", "ana", "--agent", "bot", "--scope", "api:get_itmes"), 3, action.OutOfScope)
	if !strings.Contains(p.Detail, "api:get_items") || !strings.Contains(p.Next, "procura policy") {
		t.Errorf("the owner is told %+v", p)
	}
}

func TestAnOutageDoesNotNameTheDatabase(t *testing.T) {
	db := testenv.Postgres(t)
	home := testenv.Home(t).With("PROCURA_DATABASE_URL=" + db.URL)
	token := home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "*")
	gate, _ := home.Serve()
	db.Stop()
	defer db.Start()
	database, _ := url.Parse(db.URL)
	for _, route := range []string{"GET /api/api/items", "GET /v1/agent/instructions", "POST /mcp", "GET /healthz", "GET /readyz"} {
		method, path, _ := strings.Cut(route, " ")
		req, _ := http.NewRequest(method, gate+path, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Authorization", "Bearer "+token)
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		if text := string(body); reply.StatusCode != http.StatusServiceUnavailable || !strings.Contains(text, "procura doctor") || strings.Contains(text, database.Path[1:]) {
			t.Errorf("%s: %s %s", path, reply.Status, body)
		}
	}
	exitsWith(t, home.Run("doctor"), 1, database.Path[1:])
}

func TestAMissingKeyIsExplainedThroughAServer(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	agent := home.WithToken(grantAll(home, "s"))
	gate, _ := home.With("PROCURA_KEY_FILE=" + filepath.Join(t.TempDir(), "lost")).Serve()
	exitsWith(t, agent.With("PROCURA_URL="+gate).Run("get", "api", "/items"), 1, "not_connected", "PROCURA_KEY_FILE")
}

func TestATokenMayEndInALineBreak(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	home.WithToken(grantAll(home, "s")+"\r\n").Must("get", "api", "/items")
	stoppedWith(t, home.WithToken("\n").Run("get", "api", "/items"), 3, action.InvalidToken)
}
