package server

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/toolauth"
)

const delegatedPolicy = `
version: 1
services:
  shop:
    url: URL
    auth: delegated
    tools:
      order: {request: "GET /orders/{id}", scope: "orders:read"}
      refund: {request: "POST /orders/{id}/refund", body: {amount: int}, scope: refunds, lookup: "GET /orders/{id}"}
      ping: {request: POST /ping, scope: refunds, lookup: GET /unlisted}
  mail:
    url: URL
    auth: delegated
    tools:
      inbox: {request: GET /inbox, scope: "orders:read"}
`

// signedFor makes a call, and returns the last token that the service got.
func (r *rig) signedFor(token, request string) string {
	r.send(token, request)
	return strings.TrimPrefix(r.last.Load().Header.Get("Authorization"), "Bearer ")
}

func TestDelegatedTokens(t *testing.T) {
	r := newRig(t)
	r.apply(delegatedPolicy)
	shop := toolauth.New(r.url+"/.well-known/jwks.json", "shop")
	verified := func(token, request string) *toolauth.Claims {
		t.Helper()
		c, err := shop.Verify(t.Context(), r.signedFor(token, request))
		r.must(err)
		return c
	}
	spec := `{"user":"ana","agent":"bot","session":"s1"}`
	token := r.delegate(r.mint(r.host("site", "bot"), spec).Token, `{"agent":"sub"}`).Token

	c := verified(token, "GET /api/shop/orders/1")
	if got := fmt.Sprintln(c.User, c.UserIssuer, c.Agent, c.Actors, c.Scopes, c.SessionID); got != "ana host:site bot [sub bot] [orders:read] s1\n" {
		t.Error(got)
	}
	if c.ActionID != r.lastLine(action.HTTP).ActionID || time.Until(c.Expires) > time.Minute || c.TokenID == verified(token, "GET /api/shop/orders/1").TokenID {
		t.Errorf("%+v", c)
	}
	for request, want := range map[string]string{refund: "orders:read", "POST /api/shop/ping": "lookup"} {
		if got := verified(token, request).Scopes[0]; got != want {
			t.Errorf("the lookup for %s, which nobody has approved, holds %s", request, got)
		}
	}
	if _, err := shop.Verify(t.Context(), r.signedFor(token, "GET /api/mail/inbox")); err == nil {
		t.Error("the shop took a token for the mail")
	}
	if got := verified(r.mint(r.host("rival", "bot"), `{"user":"ana","agent":"bot"}`).Token, "GET /api/shop/orders/1").User; got != "host:rival/ana" {
		t.Errorf("another host's user is %s", got)
	}
}

func TestRotation(t *testing.T) {
	r := newRig(t)
	r.apply(delegatedPolicy)
	token, jwks := r.grant("ana").Token, r.url+"/.well-known/jwks.json"
	running := toolauth.New(jwks, "shop")
	old := r.signedFor(token, "GET /api/shop/orders/1")
	_, err := running.Verify(t.Context(), old)
	r.must(err)

	_, err = r.owner.Gate.RotateSigningKey("RS256", "owner")
	r.must(err)
	_, err = running.Verify(t.Context(), r.signedFor(token, "GET /api/shop/orders/1"))
	r.must(err)
	_, err = toolauth.New(jwks, "shop").Verify(t.Context(), old)
	r.must(err)

	r.ahead.Store(int64(3 * time.Minute))
	set := string(r.want("200", "", "GET /.well-known/jwks.json").body)
	if strings.Contains(set, "ES256") || !strings.Contains(set, "RS256") || strings.Contains(set, `"d"`) {
		t.Error(set)
	}
	r.ahead.Store(0)
	_, err = toolauth.New(jwks, "shop").Verify(t.Context(), r.signedFor(token, "GET /api/shop/orders/1"))
	r.must(err)
}

func TestNodeSnippet(t *testing.T) {
	modules := testenv.NodeModules(t, "jose")
	r := newRig(t)
	page, err := os.ReadFile("../../docs/tool-services.md")
	r.must(err)
	home := testenv.BareHome(t).With("PROCURA_JWKS_URL=" + r.url + "/.well-known/jwks.json")
	r.must(os.Symlink(modules, filepath.Join(home.Dir, "node_modules")))
	script := home.WriteFile("service.mjs", string(regexp.MustCompile("(?s)```js\n(.*?)```").FindSubmatch(page)[1])+`
		import { createServer } from "node:http";
		const server = createServer((request, reply) => userOf(request, "orders:read").then(
			user => reply.end(JSON.stringify({ user })), error => reply.writeHead(401).end(error.message)));
		server.listen(0, "127.0.0.1", () => console.log("port", server.address().port));`)
	port := testenv.Start(t, home.Command("node", script)).WaitFor(`port (\d+)\s`)
	r.apply(strings.ReplaceAll(delegatedPolicy, "URL", "http://127.0.0.1:"+port))

	token := r.grant("ana").Token
	for _, alg := range []string{"ES256", "RS256"} {
		_, err := r.owner.Gate.RotateSigningKey(alg, "owner")
		r.must(err)
		if got := string(r.want("200", token, "GET /api/shop/orders/1").body); got != `{"user":"ana"}` {
			t.Error(got)
		}
	}
	if got := string(r.want("401", token, "GET /api/mail/inbox").body); !strings.Contains(got, `"aud"`) {
		t.Error(got)
	}
	r.want("403 lookup_failed", token, "POST /api/shop/ping") // the scope is "lookup"
}
