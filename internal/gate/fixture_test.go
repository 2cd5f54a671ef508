package gate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/vault"
)

const shopKey = "shop-key-9f8e7d6c5b4a"

const shopPolicy = `
version: 1
services:
  shop:
    url: URL
    tools:
      my_orders:
        request: GET /orders
        query: [page]
        set: {query.customer: user.id}
        scope: orders:read
      get_order:
        request: GET /orders/{order}
        scope: orders:read
        resource: order/{order}
        lookup: GET /orders/{order}
        when: {own: record.customer == user.id}
        mask: [card]
        instead: [my_orders]
      refund:
        request: POST /orders/{order}/refund
        body: {reason: string}
        scope: refunds
        resource: order/{order}
        lookup: GET /orders/{order}
        when: record.customer == user.id
        show: {Refund: record.price}
      ping: {request: POST /ping, ask: false, scope: pings, body: "*"}
      feed: {request: GET /feed, response: stream, scope: orders:read}
`

// A world is a home with a shop behind it. Its gates stand for processes.
type world struct {
	*testing.T
	options store.Options
	keys    vault.Keys
	gate    *gate.Gate
	owner   admin.Admin
	url     string

	ahead atomic.Int64 // of the clock, in nanoseconds
	price atomic.Int64

	mu       sync.Mutex
	received []string
	// before runs as the shop receives a request. If it reports true, it has answered.
	before func(http.ResponseWriter, *http.Request) bool
}

// inEachWorld runs a test against a new home on each database.
func inEachWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(newWorld(t, store.Options{Dir: t.TempDir()})) })
	t.Run("postgres", func(t *testing.T) { test(newWorld(t, store.Options{URL: testenv.Postgres(t).URL})) })
}

func newWorld(t *testing.T, options store.Options) *world {
	w := &world{T: t, options: options, keys: vault.Keys{File: filepath.Join(t.TempDir(), "key")}}
	w.options.Now = func() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) }
	w.price.Store(899)
	shop := httptest.NewServer(http.HandlerFunc(w.serve))
	t.Cleanup(shop.Close)
	w.url = shop.URL
	w.gate = w.process()
	// The owner works from another process, so that no cache is shared.
	w.owner = admin.Admin{Gate: w.process(), By: "owner"}
	w.apply(shopPolicy)
	_, err := w.owner.Connect(t.Context(), admin.Connection{Name: "shop"}, &admin.Credentials{Secret: shopKey})
	w.must(err)
	return w
}

func (w *world) process() *gate.Gate {
	g, err := gate.Open(w.options, w.keys)
	w.must(err)
	w.Cleanup(func() { _ = g.Close() })
	return g
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) serve(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.mu.Lock()
	w.received = append(w.received, strings.TrimSpace(r.Method+" "+r.RequestURI+" "+string(body)))
	before := w.before
	w.mu.Unlock()
	out.Header().Set("Content-Type", "application/json")
	if before != nil && before(out, r) {
		return
	}
	switch customer := map[string]string{"/orders/1": "ana", "/orders/2": "ben"}[r.URL.Path]; {
	case r.Header.Get("Authorization") != "Bearer "+shopKey:
		out.WriteHeader(http.StatusUnauthorized)
	case customer != "":
		fmt.Fprintf(out, `{"customer":%q,"price":%d,"card":"4111","note":"private"}`, customer, w.price.Load())
	case r.URL.Path == "/feed":
		fmt.Fprintln(out, "first")
		out.(http.Flusher).Flush()
		<-r.Context().Done()
	case r.Method == http.MethodPost || r.URL.Path == "/orders":
		fmt.Fprint(out, `{}`)
	default:
		out.WriteHeader(http.StatusNotFound)
	}
}

func (w *world) onRequest(before func(http.ResponseWriter, *http.Request) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.before = before
}

// requests returns what the shop has received, of what starts with prefix.
func (w *world) requests(prefix string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.received), func(r string) bool { return !strings.HasPrefix(r, prefix) })
}

func (w *world) apply(text string) {
	w.Helper()
	p, err := policy.Parse("policy.yaml", []byte(strings.ReplaceAll(text, "URL", w.url)), nil)
	w.must(err)
	_, err = w.owner.Apply(p, true)
	w.must(err)
}

func (w *world) grant(user string, change ...func(*grant.Spec)) gate.Issued {
	w.Helper()
	spec := grant.Spec{User: grant.User{ID: user}, Agent: "assistant"}
	for _, f := range change {
		f(&spec)
	}
	issued, err := w.owner.Grant(spec, "")
	w.must(err)
	return issued
}

func (w *world) revoke(g gate.Issued) {
	if _, err := w.owner.Revoke(store.Selector{ID: g.Credential}); err != nil {
		w.Error(err)
	}
}

// request makes an action of "METHOD PATH [BODY]".
func request(line string) *action.Action {
	words := append(strings.SplitN(line, " ", 3), "")
	a := &action.Action{Kind: action.HTTP, Door: "test", Service: "shop", Method: words[0], Body: action.BodyOf([]byte(words[2]))}
	a.Path, a.Query, _ = strings.Cut(words[1], "?")
	return a
}

func (w *world) do(g gate.Issued, line string) (*gate.Reply, error) {
	return w.gate.Do(context.Background(), gate.Caller{Token: g.Token}, request(line))
}

func (w *world) allowed(g gate.Issued, line string) *gate.Reply {
	w.Helper()
	reply, err := w.do(g, line)
	if err != nil {
		w.Fatalf("%s: %v", line, err)
	}
	return reply
}

func (w *world) refused(g gate.Issued, line string, code action.Code) *action.Problem {
	w.Helper()
	_, err := w.do(g, line)
	return w.problem(err, code)
}

func (w *world) problem(err error, code action.Code) *action.Problem {
	w.Helper()
	p, ok := errors.AsType[*action.Problem](err)
	if !ok || p.Code != code {
		w.Fatalf("got %#v, want the problem %s", err, code)
	}
	return p
}

// ask makes a call that needs approval, and returns what the person would see.
func (w *world) ask(g gate.Issued, line string) *action.Approval {
	w.Helper()
	a, err := w.owner.Approval(w.refused(g, line, action.ApprovalRequired).ApprovalID)
	w.must(err)
	return a
}

func (w *world) answer(a *action.Approval, yes bool) {
	w.Helper()
	_, err := w.owner.Answer(a.ID, a.Digest, yes)
	w.must(err)
}

// committed returns the log as another process sees it, and all of its bytes.
func (w *world) committed() (leaves []audit.Leaf, text string) {
	err := w.owner.Gate.Store.Rows(1, 1<<40, func(row store.Row) error {
		leaves = append(leaves, audit.Leaf{})
		text += string(row.Leaf) + string(row.Details)
		return json.Unmarshal(row.Leaf, &leaves[len(leaves)-1])
	})
	if err != nil {
		w.Error(err)
	}
	return leaves, text
}

// entry returns an action's leaf, with its outcome.
func (w *world) entry(id string) audit.Leaf {
	w.Helper()
	w.gate.Store.Flush()
	leaves, _ := w.committed()
	i := slices.IndexFunc(leaves, func(l audit.Leaf) bool { return l.ActionID == id })
	if i < 0 {
		w.Fatalf("%q is not in the log", id)
	}
	if o := slices.IndexFunc(leaves, func(l audit.Leaf) bool { return l.Of == leaves[i].Seq }); o >= 0 {
		leaves[i].Outcome, leaves[i].Status = leaves[o].Outcome, leaves[o].Status
	}
	return leaves[i]
}
