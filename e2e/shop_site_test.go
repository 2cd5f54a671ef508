package e2e

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/internal/testenv"
)

// A delegatedShop is the shop behind procura serve, with no key of its own.
type delegatedShop struct {
	*shop.Shop
	home             *testenv.Account
	gateURL, hostKey string
	// asService connects the shop's API under any name.
	asService func(name string, flags ...string)
}

func newDelegatedShop(t *testing.T, policy string) delegatedShop {
	s, ca := delegatedShop{Shop: shop.New(), home: testenv.Home(t)}, testenv.NewCA(t)
	s.home.Apply(policy)
	s.gateURL, _ = s.home.Serve()
	url := ca.Serve(s.WithGate(s.gateURL)).URL + "/api"
	s.asService = func(name string, flags ...string) {
		s.home.Must(append([]string{"connect", name, "--url", url, "--ca", ca.File, "--auth", "delegated"}, flags...)...)
	}
	s.asService("shop")
	s.hostKey = s.home.Must("host", "add", "shop-site", "--agent", "shop-assistant")
	return s
}

func TestTheShopIsSafeUnderAPolicyWithNoRules(t *testing.T) {
	t.Parallel()
	s := newDelegatedShop(t, `version: 1
services:
  shop:
    url: `+shop.URL+`
    tools:
      list: {request: GET /orders, query: [customer], scope: 'orders:read'}
      get: {request: 'GET /orders/{order}', scope: 'orders:read'}
      return: {request: 'POST /orders/{order}/returns', body: [item], scope: 'returns:create', ask: false}
      move: {request: 'PUT /orders/{order}/address', body: [address], scope: 'orders:read', ask: false}
`)
	s.asService("other", "--allow", "GET /orders/{order}")
	ana := s.home.WithToken(s.home.Must("grant", "--user", "ana", "--agent", "shop-assistant", "--scope", "orders:read,returns:create,other:*"))

	exitsWith(t, ana.Run("get", "shop", "/orders?customer=ben"), 0, `{"orders":[]}`)
	exitsWith(t, ana.Run("get", "shop", "/orders/2001"), 5, "no such order")
	exitsWith(t, ana.Run("post", "shop", "/orders/2001/returns", "-d", `{"item":"i1"}`), 5, "no such order")
	exitsWith(t, ana.Run("put", "shop", "/orders/1002/address", "-d", `{"address":"elsewhere"}`), 5, "404") // hers, under the wrong scope
	exitsWith(t, ana.Run("get", "other", "/orders/1001"), 5, "invalid_token")                               // hers, for another audience

	exitsWith(t, ana.Run("get", "shop", "/orders?customer=ana"), 0, "1001")
	exitsWith(t, ana.Run("get", "shop", "/orders/1002"), 0, "Alder Road")
	ana.Must("post", "shop", "/orders/1001/returns", "-d", `{"item":"i1"}`)
	if started := s.Returns(); len(started) != 1 || started[0].Order != "1001" {
		t.Errorf("the shop started %v, want only Ana's own return", started)
	}
}

func TestTheShopsProgramServesItsAPIAndItsSite(t *testing.T) {
	t.Parallel()
	home, dir := testenv.Home(t), filepath.Join(testenv.Root(t), "examples", "shop")
	program := filepath.Join(home.Dir, "shop.exe")
	testenv.Must(t, exec.Command("go", "build", "-o", program, filepath.Join(dir, "cmd", "shop")))
	connect := func(p *testenv.Process, flags ...string) {
		url := p.WaitFor(`API is at (\S+)\s`)
		key := filesUnder(t, filepath.Join(home.Dir, "shop-state"))[filepath.Join(home.Dir, "shop-state", "api-key")]
		home.WithStdin(key).Must(append([]string{"connect", "shop", "--url", url, "--ca", "shop-state/cert.pem"}, flags...)...)
	}
	home.Must("apply", filepath.Join(dir, "policy.yaml"))
	ana := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "shop-assistant", "--service", "shop", "--scope", "orders:read"))

	connect(testenv.Start(t, home.Command(program, "-listen", "127.0.0.1:0")))
	exitsWith(t, ana.Run("get", "shop", "/orders/1001"), 0, "Espresso machine")
	home.WithStdin("a-wrong-key").Must("connect", "shop")
	exitsWith(t, ana.Run("get", "shop", "/orders"), 5, "401")

	gateURL, _ := home.Serve()
	host := home.With("SHOP_HOST_KEY=" + home.Must("host", "add", "shop-site", "--agent", "shop-assistant"))
	p := testenv.Start(t, host.Command(program, "-listen", "127.0.0.1:0", "-site", "127.0.0.1:0", "-gate", gateURL))
	connect(p, "--auth", "delegated")
	exitsWith(t, ana.Run("get", "shop", "/orders/1001"), 0, "Espresso machine")
	page, err := http.Get(p.WaitFor(`site is at (\S+)\s`))
	if err != nil {
		t.Fatal(err)
	}
	defer page.Body.Close()
	if text, _ := io.ReadAll(page.Body); !strings.Contains(string(text), "Sign in") {
		t.Errorf("the site shows %s", text)
	}
}

func TestTheAssistantPagesSnippetsRun(t *testing.T) {
	t.Parallel()
	docs := filepath.Join(testenv.Root(t), "docs")
	page := filesUnder(t, docs)[filepath.Join(docs, "assistant.md")]
	for language, run := range map[string][2]string{"python": {"python3", "host.py"}, "js": {"node", "host.mjs"}} {
		t.Run(language, func(t *testing.T) {
			snippet := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)
			if snippet == nil {
				t.Fatal("the page has no such snippet")
			}
			s := newDelegatedShop(t, shop.Policy)
			host := s.home.With("GATE_URL="+s.gateURL, "HOST_KEY="+s.hostKey)
			for returns, answer := range []string{"n", "y"} {
				p := testenv.StartOnTerminal(t, host.Command(run[0], host.WriteFile(run[1], snippet[1])))
				p.Answer("[y/N]", answer)
				exitsWith(t, p.Wait(), 0, "not_permitted", "Espresso machine", "899", []string{"approval_rejected", "r1"}[returns])
				if started := s.Returns(); len(started) != returns {
					t.Errorf("after the answer %s the shop has started %v", answer, started)
				}
			}
			if left := s.home.Must("grants", "--json"); left != "" {
				t.Errorf("the sessions were not ended: %s", left)
			}
		})
	}
}
