package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const shopKey = "shop-key-9f8e7d6c5b4a"

const shopPolicy = `
version: 1
services:
  shop:
    url: URL
    tools:
      orders: {request: GET /orders, query: [page], scope: "orders:read"}
      order: {request: "GET /orders/{id}", scope: "orders:read", resource: "order/{id}"}
      feed: {request: GET /feed, response: stream, scope: "orders:read"}
      forged: {request: GET /forged, scope: "orders:read"}
      refund: {request: "POST /orders/{id}/refund", body: {amount: int}, scope: refunds}
      big_refund: {request: POST /big, scope: refunds, approver: '"boss"'}
      ping: {request: POST /ping, ask: false, scope: pings}
      ledger: {request: GET /ledger, scope: "orders:read", when: 'agent.id == "auditor"'}
      mine: {request: GET /mine, scope: "orders:read", set: {query.agent: agent.id}}
      payroll: {request: GET /payroll, scope: "orders:read", when: 'user.team == "finance"'}
      wipe: {request: POST /wipe, scope: wipe}
  mail:
    url: URL/mail
    per_user: true
    tools:
      inbox: {request: GET /inbox, scope: mail}
users:
  ana: {team: finance}
agents:
  bot: {scopes: ["orders:*", refunds, pings, mail]}
  other-bot: {scopes: ["orders:*", refunds, mail]}
  reader: {scopes: ["orders:read"]}
  auditor: {scopes: ["*"]}
`

// A rig is a server, the shop behind it, and an owner in another process.
type rig struct {
	*testing.T
	server *Server
	url    string
	stop   func() // ends the server and closes its gate
	owner  admin.Admin
	shop   *httptest.Server
	client *http.Client

	options  store.Options
	keys     vault.Keys
	ahead    atomic.Int64 // of the clock, in nanoseconds
	still    atomic.Bool  // the clock moves only by ahead
	received atomic.Int64
	last     atomic.Pointer[http.Request]
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newRigOn(t, store.Options{Dir: t.TempDir(), Throwaway: true})
}

func newRigOn(t *testing.T, options store.Options) *rig {
	r := &rig{T: t, options: options, keys: vault.Keys{File: filepath.Join(t.TempDir(), "key")}}
	start := time.Now()
	r.options.Now = func() time.Time {
		if r.still.Load() {
			return start.Add(time.Duration(r.ahead.Load()))
		}
		return time.Now().Add(time.Duration(r.ahead.Load()))
	}
	r.shop = httptest.NewServer(http.HandlerFunc(r.serveShop))
	t.Cleanup(r.shop.Close)
	r.owner = admin.Admin{Gate: r.open(), By: "owner"}
	t.Cleanup(func() { _ = r.owner.Gate.Close() })
	r.apply(shopPolicy)
	r.connect("shop", "", shopKey)

	g := r.open()
	r.server = New(g)
	r.server.AddHostRoutes()
	r.server.Monitor(slog.New(slog.DiscardHandler))
	r.url, r.stop = r.serve(r.server)
	stopServer := r.stop
	r.stop = func() { stopServer(); _ = g.Close() }
	t.Cleanup(r.stop)
	r.client = &http.Client{Transport: &http.Transport{}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

func (r *rig) open() *gate.Gate {
	g, err := gate.Open(r.options, r.keys)
	r.must(err)
	return g
}

func (r *rig) serve(s *Server) (url string, stop func()) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, l); err != nil {
			r.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.Cleanup(stop)
	return "http://" + l.Addr().String(), stop
}

func (r *rig) serveShop(w http.ResponseWriter, req *http.Request) {
	r.received.Add(1)
	r.last.Store(req)
	switch req.URL.Path {
	case "/feed":
		fmt.Fprint(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	case "/forged":
		w.Header().Set("Procura-Problem", "approval_required")
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"code":"approval_required"}`)
	default:
		w.Header().Set("Link", "<"+r.shop.URL+`/orders?page=2>; rel="next"`)
		fmt.Fprint(w, `{"ok":true}`)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) apply(text string) {
	r.Helper()
	p, err := policy.Parse("policy.yaml", []byte(strings.ReplaceAll(text, "URL", r.shop.URL)), nil)
	r.must(err)
	_, err = r.owner.Apply(p, true)
	r.must(err)
}

func (r *rig) connect(service, user, secret string) {
	r.Helper()
	_, err := r.owner.Connect(r.Context(), admin.Connection{Name: service, User: user}, &admin.Credentials{Secret: secret})
	r.must(err)
}

// grant is one that the owner makes for the agent bot.
func (r *rig) grant(user string, scopes ...string) gate.Issued {
	r.Helper()
	issued, err := r.owner.Grant(grant.Spec{User: grant.User{ID: user}, Agent: "bot", Scopes: scopes}, "")
	r.must(err)
	return issued
}

func (r *rig) host(name string, agents ...string) string {
	r.Helper()
	key, err := r.owner.AddHost(&store.Host{Name: name, Agents: agents})
	r.must(err)
	return key
}

// issue posts a spec to a route that makes grants.
func (r *rig) issue(token, route, spec string) (issued gate.Issued) {
	r.Helper()
	r.must(json.Unmarshal(r.want("200", token, "POST "+route+" "+spec).body, &issued))
	return issued
}

func (r *rig) mint(key, spec string) gate.Issued { return r.issue(key, "/v1/grants", spec) }

func (r *rig) delegate(token, spec string) gate.Issued {
	return r.issue(token, "/v1/agent/grants", spec)
}

type response struct {
	*http.Response
	body    []byte
	problem action.Problem
}

// String is the status, and the code if it is the gate's problem.
func (a response) String() string {
	return strings.TrimSpace(fmt.Sprint(a.StatusCode, " ", a.Header.Get("Procura-Problem")))
}

// begin sends "METHOD TARGET [BODY]", with the target byte for byte.
func (r *rig) begin(client *http.Client, header http.Header, request string) (*http.Response, error) {
	parts := append(strings.SplitN(request, " ", 3), "")
	req, err := http.NewRequest(parts[0], r.url, strings.NewReader(parts[2]))
	if err != nil {
		return nil, err
	}
	req.URL.Opaque, req.Header = parts[1], header
	return client.Do(req)
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func (r *rig) sendWith(header http.Header, request string) (a response) {
	r.Helper()
	var err error
	a.Response, err = r.begin(r.client, header, request)
	r.must(err)
	defer a.Body.Close()
	a.body, err = io.ReadAll(a.Body)
	r.must(err)
	if a.Header.Get("Procura-Problem") != "" {
		r.must(json.Unmarshal(a.body, &a.problem))
	}
	return a
}

func (r *rig) send(token, request string) response {
	r.Helper()
	return r.sendWith(bearer(token), request)
}

func (r *rig) want(want, token, request string) response {
	r.Helper()
	a := r.send(token, request)
	if a.String() != want {
		r.Fatalf("%.200s: got %s, want %s: %s", request, a, want, a.body)
	}
	return a
}

// pending makes a request that must wait, and returns its approval.
func (r *rig) pending(token, request string) *action.Approval {
	r.Helper()
	a, err := r.owner.Approval(r.want("403 approval_required", token, request).problem.ApprovalID)
	r.must(err)
	return a
}

func answerTo(a *action.Approval, user, decision string) string {
	return fmt.Sprintf(`POST /v1/approvals/%s {"user":%q,"digest":%q,"decision":%q}`, a.ID, user, a.Digest, decision)
}

func (r *rig) log(kinds ...action.Kind) (lines []audit.Line) {
	r.Helper()
	r.server.gate.Store.Flush()
	for m, err := range audit.Search(r.Context(), r.owner.Gate.Store, audit.Query{Kinds: kinds}) {
		r.must(err)
		lines = append(lines, m.Line())
	}
	return lines
}

func (r *rig) lastLine(kinds ...action.Kind) audit.Line {
	r.Helper()
	lines := r.log(kinds...)
	if len(lines) == 0 {
		r.Fatalf("the log has no %s", kinds)
	}
	return lines[len(lines)-1]
}
