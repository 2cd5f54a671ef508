package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/testenv"
)

func TestRacingProcessesSpendAnApprovalOnce(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	home.Approve(waitingFor(t, home, postItem("lamp")...))
	exits := map[int]int{}
	for _, r := range allAtOnce(32, func(int) *testenv.Process { return home.Start(postItem("lamp")...) }) {
		exits[r.Code]++
	}
	if exits[0] != 1 || exits[4] != 31 {
		t.Errorf("exit codes %v, want one 0 and 4 for the rest", exits)
	}
	api.wantRequests(t, `POST /items {"name":"lamp"}`)
	home.Must("audit", "verify")
}

func TestManyProcessesStartOnAnEmptyHome(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t), newItemsAPI(t)
	api.HandleFunc("/items/{id}", requireCredential(func(r *http.Request) bool {
		return r.Header.Get("Authorization") == "Bearer key-of-"+r.PathValue("id")
	}))
	// Each races to make the store, the key and the local grant, and to edit the policy.
	for _, r := range allAtOnce(32, func(i int) *testenv.Process {
		name := fmt.Sprintf("service-%02d", i)
		args := append([]string{"-c", `procura "$@" && procura get "$2" "/items/$2"`, "sh"}, api.connectArgs(name)...)
		return testenv.Start(t, home.WithStdin("key-of-"+name).Command("sh", args...))
	}) {
		exitsWith(t, r, 0)
	}
	if n := strings.Count(home.Must("instructions"), "Service service-"); n != 32 {
		t.Errorf("the policy has %d services, want 32", n)
	}
	home.Must("audit", "verify")
}

func TestKillingACallNeverLeavesItWithoutItsEntry(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	start := time.Now()
	home.Must("get", "api", "/items/timed")
	lifetime, random := time.Since(start), rand.New(rand.NewPCG(1, 2))
	for i := range 60 {
		call := home.Start("get", "api", fmt.Sprint("/items/", i))
		time.Sleep(time.Duration(random.Int64N(int64(min(lifetime, 200*time.Millisecond)))))
		call.Kill()
	}

	// The worst moment is not left to chance: the service has the call, and has not answered.
	arrived := make(chan struct{})
	api.HandleFunc("/items/held", func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	call := home.Start("get", "api", "/items/held")
	select {
	case <-arrived:
	case <-time.After(testenv.Patience):
	}
	call.Kill()

	outcomes := map[string]any{}
	for _, entry := range home.Audit("--decision", "allow") {
		outcomes[fmt.Sprint("GET ", entry["resource"])] = entry["outcome"]
	}
	for _, request := range api.requests() {
		if outcome := outcomes[request]; outcome != "done" && outcome != "unknown" {
			t.Errorf("the service received %s, whose outcome in the log is %v", request, outcome)
		}
	}
	if outcome := outcomes["GET /items/held"]; outcome != "unknown" {
		t.Errorf("the outcome of the call that got no answer is %v", outcome)
	}
	home.Must("audit", "verify")
	home.Must("get", "api", "/items")
}
