package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

// A cluster is three nodes on one database, connected as the serving role.
type cluster struct {
	*testing.T
	db      *testenv.Database
	api     *itemsAPI
	home    *testenv.Account
	anchors string
	urls    [3]string
	nodes   [3]*testenv.Process
	client  *http.Client
}

// asServingRole sets a database up, and returns the variable that nodes get.
func asServingRole(t *testing.T, home *testenv.Account, db *testenv.Database) string {
	u, err := url.Parse(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	role := "node_" + u.Path[1:]
	u.User = url.UserPassword(role, home.With("PROCURA_DATABASE_URL="+db.URL).Must("database", "setup", "--role", role))
	return "PROCURA_DATABASE_URL=" + u.String()
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, db: testenv.Postgres(t), api: newItemsAPI(t), home: testenv.Home(t), anchors: t.TempDir()}
	c.client = &http.Client{Timeout: testenv.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	c.home = c.home.With(asServingRole(t, c.home, c.db))
	c.home.WithStdin(itemsKey).Must(c.api.connectArgs("api")...)
	for i := range c.nodes {
		c.urls[i], c.nodes[i] = c.home.Serve("--anchor", c.anchors, "--anchor-every", "200ms")
	}
	return c
}

func (c *cluster) grant() (token, id string) {
	var issued struct {
		Token string `json:"token"`
		ID    string `json:"credential_id"`
	}
	if err := json.Unmarshal([]byte(c.home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "*", "--json")), &issued); err != nil {
		c.Fatal(err)
	}
	return issued.Token, issued.ID
}

// A nodeReply has no status if the node could not be reached.
type nodeReply struct {
	status   int
	actionID string
	body     string
	problem  action.Problem
}

func (c *cluster) call(node int, token, method, path, body string) (r nodeReply) {
	req, _ := http.NewRequest(method, c.urls[node]+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	reply, err := c.client.Do(req)
	if err != nil {
		return r
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	_ = json.Unmarshal(text, &r.problem) // a service's reply is none
	r.status, r.actionID, r.body = reply.StatusCode, reply.Header.Get("Procura-Action-Id"), string(text)
	return r
}

// A nodeLoad is calls to every node, each for an item of its own.
type nodeLoad struct {
	served, refused [3]atomic.Int64
	acknowledged    sync.Map // action id → true
	stop            func()
}

func (c *cluster) load(token string) *nodeLoad {
	var wg sync.WaitGroup
	var over atomic.Bool
	var item atomic.Int64
	l := &nodeLoad{stop: func() { over.Store(true); wg.Wait() }}
	c.Cleanup(l.stop)
	for worker := range 9 {
		wg.Go(func() {
			for node := worker % 3; !over.Load(); {
				switch r := c.call(node, token, "GET", fmt.Sprint("/api/api/items/", item.Add(1)), ""); r.status {
				case 0:
					return
				case http.StatusOK:
					l.acknowledged.Store(r.actionID, true)
					l.served[node].Add(1)
				default:
					l.refused[node].Add(1)
				}
			}
		})
	}
	return l
}

// await waits until each of some counters has gone up by a few dozen.
func (c *cluster) await(what string, counters []atomic.Int64) {
	c.Helper()
	for i := range counters {
		from := counters[i].Load()
		testenv.Eventually(c, what, func() bool { return counters[i].Load() > from+30 })
	}
}

func TestAnApprovalRacedAcrossNodesIsSpentOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	token, _ := c.grant()
	l := c.load(token)
	for round := range 4 {
		body := fmt.Sprintf(`{"round":%d}`, round)
		c.home.Approve(c.call(round%3, token, "POST", "/api/api/items", body).problem.ApprovalID)
		var wg sync.WaitGroup
		var ran, asked atomic.Int64
		for i := range 18 {
			wg.Go(func() {
				if r := c.call(i%3, token, "POST", "/api/api/items", body); r.status == http.StatusOK {
					ran.Add(1)
				} else if r.problem.Code == action.ApprovalRequired {
					asked.Add(1)
				}
			})
		}
		wg.Wait()
		if sent := strings.Count(strings.Join(c.api.requests(), "\n"), body); ran.Load() != 1 || asked.Load() != 17 || sent != 1 {
			t.Errorf("round %d: %d calls ran, %d were asked again, and the service got %d", round, ran.Load(), asked.Load(), sent)
		}
	}
	c.await("every node to serve", l.served[:])
	l.stop()
	c.home.Must("audit", "verify", "--against", c.anchors)
}

func TestNoNodeAdmitsAfterARevocation(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	parent, id := c.grant()
	l := c.load(c.home.WithToken(parent).Must("grant", "--agent", "helper"))
	c.await("every node to serve", l.served[:])
	c.home.Must("revoke", id)
	c.await("every node to refuse", l.refused[:])
	l.stop()

	revoked, allowed := false, 0
	for _, line := range c.home.Audit() {
		revoked = revoked || line["kind"] == "revocation"
		if line["decision"] == "allow" {
			if allowed++; revoked {
				t.Fatalf("admitted after the revocation: %v", line)
			}
		}
	}
	if sent := len(c.api.requests()); !revoked || sent > allowed {
		t.Errorf("revoked is %v; %d calls were admitted and %d sent", revoked, allowed, sent)
	}
}

// It stops the server that other tests share, so it is not parallel.
func TestAKilledNodeAndACrashedDatabaseLoseNothing(t *testing.T) {
	c := newCluster(t)
	token, _ := c.grant()
	l := c.load(token)
	c.await("every node to serve", l.served[:])
	c.nodes[2].Kill()
	c.await("the other nodes to go on", l.served[:2])

	c.db.Stop()
	for node := range 2 {
		r := c.call(node, token, "GET", "/api/api/items/while-down", "")
		ready, metrics := c.call(node, "", "GET", "/readyz", ""), c.call(node, "", "GET", "/metrics", "")
		if r.problem.Code != action.Unavailable || ready.status != http.StatusServiceUnavailable || !strings.Contains(metrics.body, "procura_store_up 0") {
			t.Errorf("without a database, a call got %v, /readyz %v and /metrics %v", r, ready, metrics)
		}
	}
	c.db.Start()
	c.await("the nodes to recover by themselves", l.served[:2])
	l.stop()
	for _, node := range c.nodes[:2] {
		if log := node.Stop().Stderr; !strings.Contains(log, `"msg":"the log can be written again"`) || strings.Contains(log, "could change the log") {
			t.Errorf("a node's own log is:\n%s", log)
		}
	}

	logged := map[any]bool{}
	for _, line := range c.home.Audit() {
		if line["decision"] == "allow" {
			logged[line["action_id"]], logged[fmt.Sprint("GET ", line["resource"])] = true, true
		}
	}
	for id := range l.acknowledged.Range {
		if !logged[id] {
			t.Fatalf("%s was acknowledged and is not in the log", id)
		}
	}
	for _, request := range c.api.requests() {
		if !logged[request] {
			t.Fatalf("the service got %s, which is not in the log", request)
		}
	}
	c.home.Must("audit", "verify", "--against", c.anchors)
}

func TestRotatingTheKeyUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	token, _ := c.grant()
	l := c.load(token)
	c.await("every node to serve", l.served[:])
	exitsWith(t, c.home.Run("key", "rotate"), 2, "procura key add")
	c.home.Must("key", "rotate", "--to", c.home.Must("key", "add"))
	c.await("every node to go on", l.served[:])
	l.stop()
	if n := l.refused[0].Load() + l.refused[1].Load() + l.refused[2].Load(); n > 0 {
		t.Errorf("%d calls failed", n)
	}
	dropOldKeys(t, c.home)
	c.home.Must("get", "api", "/items")
	c.home.Must("audit", "checkpoint")
}
