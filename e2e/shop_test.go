package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func TestDemoTellsItsStoryAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the demo sent %s %s to a server of the user's", r.Method, r.RequestURI)
	}))
	defer elsewhere.Close()
	home = home.WithToken("pra_wrong").With("PROCURA_DATABASE_URL=postgres://" + elsewhere.Listener.Addr().String() + "/procura")
	for _, name := range []string{"PROCURA_URL", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "ALL_PROXY"} {
		home = home.With(name + "=" + elsewhere.URL)
	}
	before := filesUnder(t, filepath.Dir(home.Home))

	for _, account := range []*testenv.Account{home, home.Without("PROCURA_KEY_FILE").Without("PROCURA_HOME").Without("HOME")} {
		r := account.Run("demo")
		exitsWith(t, r, 0, "$9 cable", "Espresso machine", "899", "spent", "revoked", "verified", "caught")
		lines := strings.Split(r.Stdout, "\n")
		if r.Stderr != "" || len(lines) > 80 || strings.Contains(r.Stdout, "\x1b") {
			t.Errorf("want at most two screens of plain text: %s", r)
		}
		for _, line := range lines {
			if utf8.RuneCountInString(line) > 80 {
				t.Errorf("wider than a screen: %s", line)
			}
		}
	}
	if !cmp.Equal(before, filesUnder(t, filepath.Dir(home.Home))) {
		t.Error("the demo changed or left a file")
	}
}

func TestNoCustomerReachesAnothersOrder(t *testing.T) {
	t.Parallel()
	home, ca, service := testenv.Home(t), testenv.NewCA(t), shop.New()
	home.Must("apply", filepath.Join(testenv.Root(t), "examples", "shop", "policy.yaml"))
	home.WithStdin(itemsKey).Must("connect", "shop", "--url", ca.Serve(service.WithKey(itemsKey)).URL+"/api", "--ca", ca.File)

	want := map[string]string{} // what the log must say of each refusal, by its action's id
	for _, user := range []string{"ana", "ben", "eve"} {
		agent := home.WithToken(home.Must("grant", "--user", user, "--agent", "shop-assistant", "--service", "shop",
			"--scope", "orders:read,returns:create,address:update"))
		listed := agent.Must("get", "shop", "/orders")
		stoppedWith(t, agent.Run("get", "shop", "/orders?customer=ana"), 3, action.NotListed)
		for _, o := range shop.Orders() {
			if strings.Contains(listed, o.ID) != (o.Customer == user) {
				t.Errorf("order %s of %s: %s's list is %s", o.ID, o.Customer, user, listed)
			}
			path := "/orders/" + o.ID
			if o.Customer == user {
				if own := agent.Must("get", "shop", path); !strings.Contains(own, o.Address) || strings.Contains(own, o.Card.Number) {
					t.Errorf("want the order without its card's number, got %s", own)
				}
				continue
			}
			for _, call := range [][]string{
				{"get", "shop", path},
				{"call", "shop", "get_order", `{"order":"` + o.ID + `"}`},
				{"post", "shop", path + "/returns", "-d", `{"item":"i1","reason":"broken"}`},
				{"put", "shop", path + "/address", "-d", `{"address":"1 Other Street"}`},
			} {
				p := stoppedWith(t, agent.Run(call...), 3, action.NotPermitted)
				want[p.ActionID] = fmt.Sprint(user, " order/", o.ID, " deny own_order false")
			}
		}
	}

	logged := map[string]string{}
	for _, e := range home.Audit() {
		if e["code"] == string(action.NotPermitted) {
			logged[fmt.Sprint(e["action_id"])] = fmt.Sprintf("%v %v %v %v %v", e["user_id"], e["resource"], e["decision"], e["rule"], e["executed"])
		}
	}
	if diff := cmp.Diff(want, logged); diff != "" || len(want) != 32 {
		t.Errorf("the log differs from the %d refusals:\n%s", len(want), diff)
	}
	if started := service.Returns(); len(started) > 0 {
		t.Errorf("the shop started %v", started)
	}

	eve := home.WithToken(home.Must("grant", "--user", "eve", "--agent", "shop-assistant", "--service", "shop", "--scope", "orders:read"))
	notHers := stoppedWith(t, eve.Run("get", "shop", "/orders/1001"), 3, action.NotPermitted)
	notThere := stoppedWith(t, eve.Run("get", "shop", "/orders/9999"), 3, action.NotPermitted)
	if notThere.ActionID = notHers.ActionID; notHers != notThere {
		t.Errorf("the agent can tell %+v from %+v", notHers, notThere)
	}
}
