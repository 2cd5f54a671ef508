package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/testenv"
)

func TestMetricsHoldNoCallersText(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	url, node := home.Serve()
	agent := home.WithToken(grantAll(home, "s")).With("PROCURA_URL=" + url)
	agent.Must("get", "api", "/items")
	exitsWith(t, agent.Run("get", "planted", "/planted"), 3)
	waitingFor(t, agent, "post", "api", "/items", "-d", `{"planted":1}`)

	c := cluster{urls: [3]string{url}, client: http.DefaultClient}
	metrics := c.call(0, "", "GET", "/metrics", "").body
	for _, want := range []string{
		`procura_decisions_total{kind="http",decision="allow",code=""} 1`, `decision="deny"`, `decision="ask"`,
		"# TYPE procura_decision_duration_seconds histogram", `procura_decision_duration_seconds_bucket{le="+Inf"} 3`,
		"procura_commit_duration_seconds_count", "procura_pending_approvals 1", "procura_store_up 1",
	} {
		if !strings.Contains(metrics, want) || strings.Contains(metrics, "planted") {
			t.Fatalf("want %s, and nothing planted, in:\n%s", want, metrics)
		}
	}
	if r := c.call(0, "", "GET", "/readyz", ""); r.status != http.StatusOK {
		t.Errorf("/readyz answered %v", r)
	}
	for line := range strings.SplitSeq(strings.TrimSpace(node.Stop().Stderr), "\n") {
		var record map[string]any
		if json.Unmarshal([]byte(line), &record) != nil || record["level"] != "INFO" {
			t.Errorf("the node logged %q", line)
		}
	}
}

func TestATraceIsPassedOnAndRecorded(t *testing.T) {
	t.Parallel()
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	home, api := connectedHome(t)
	api.HandleFunc("/items", func(w http.ResponseWriter, r *http.Request) { _ = json.MarshalWrite(w, r.Header.Get("Traceparent")) })
	url, _ := home.Serve()
	local := home.WithToken(grantAll(home, "s"))
	for _, agent := range []*testenv.Account{local, local.With("PROCURA_URL=" + url)} {
		for _, call := range [][]string{{"get", "api", "/items"}, {"call", "api", "get_items"}} {
			passed := agent.With("TRACEPARENT=00-" + id + "-00f067aa0ba902b7-01").Must(call...)
			if line := home.Audit("-n", "1")[0]; !strings.HasPrefix(passed, `"00-`+id) || line["trace_id"] != id {
				t.Errorf("the service got %s, and the log %v", passed, line)
			}
		}
		if passed := agent.With("TRACEPARENT=any text").Must("get", "api", "/items"); passed != `""` {
			t.Errorf("the service got %s", passed)
		}
	}
}

func TestCheckpointsReachAURLThatWasDown(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	var latest atomic.Value
	witness := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tries.Add(1) < 3 || r.Header.Get("Authorization") != "Bearer s3cret" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		latest.Store(string(body))
	}))
	defer witness.Close()
	home, _ := connectedHome(t)
	exitsWith(t, home.Run("serve", "--listen", "127.0.0.1:0", "--anchor", "ftp://127.0.0.1/"), 2, "https")
	_, node := home.With("PROCURA_ANCHOR_TOKEN=s3cret").Serve("--anchor", witness.URL+"/hook/s3cret", "--anchor-every", "20ms")
	node.WaitFor("anchored a checkpoint")
	home.Must("get", "api", "/items")
	if log := node.Stop().Stderr; !strings.Contains(log, "it answered 307") || strings.Contains(log, "s3cret") {
		t.Errorf("the node's log is:\n%s", log)
	}
	last := latest.Load().(string)
	if now := home.Must("audit", "checkpoint"); strings.TrimSpace(last) != now {
		t.Errorf("the last checkpoint is\n%s\nand the log's is\n%s", last, now)
	}
}

func TestACommandDoesNotInheritTheDatabase(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t).With("PROCURA_DATABASE_URL="+testenv.Postgres(t).URL, "PROCURA_ANCHOR_TOKEN=s3cret")
	env := home.Terminal("exec", "--unconfined", "env")
	env.Answer("[y/N]", "y")
	if out := env.Wait().Stdout; !strings.Contains(out, "PATH=") || strings.Contains(out, "postgres://") || strings.Contains(out, "s3cret") {
		t.Errorf("env printed:\n%s", out)
	}
}

func TestOnlyTheDatabasesOwnerErases(t *testing.T) {
	t.Parallel()
	db, home := testenv.Postgres(t), testenv.Home(t)
	node, owner := home.With(asServingRole(t, home, db)), home.With("PROCURA_DATABASE_URL="+db.URL)
	grantAll(node, "s")
	for _, erase := range [][]string{{"audit", "prune", "--before", "0s"}, {"audit", "erase", "--user", "ana"}} {
		before := len(node.Audit())
		if exitsWith(t, node.Run(erase...), 1, "as its owner"); len(node.Audit()) != before {
			t.Errorf("%v was logged, and not done", erase)
		}
		owner.Must(erase...)
	}
	node.Must("audit", "verify")
	_, serving := owner.Serve()
	serving.WaitFor("could change the log")
}
