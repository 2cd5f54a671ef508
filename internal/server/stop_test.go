package server

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

func TestRevocationUnderLoad(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { revokeUnderLoad(newRigOn(t, store.Options{Dir: t.TempDir()})) })
	t.Run("postgres", func(t *testing.T) { revokeUnderLoad(newRigOn(t, store.Options{URL: testenv.Postgres(t).URL})) })
}

// revokeUnderLoad revokes a parent, from another process, while 32 connections
// call with its token and its child's.
func revokeUnderLoad(r *rig) {
	parent := r.grant("ana", "orders:read")
	tokens := []string{parent.Token, r.delegate(parent.Token, `{}`).Token}
	var warm, done sync.WaitGroup
	var revoked atomic.Bool
	for i := range 32 {
		warm.Add(1)
		done.Go(func() {
			isWarm := sync.OnceFunc(warm.Done)
			defer isWarm()
			client := &http.Client{Transport: &http.Transport{}} // one connection
			defer client.CloseIdleConnections()
			for calls, after := 0, 0; after < 3; calls++ {
				late := revoked.Load()
				a, err := r.begin(client, bearer(tokens[i%2]), "GET /api/shop/orders")
				if err != nil {
					r.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, a.Body)
				if a.Close || late && a.StatusCode != http.StatusUnauthorized {
					r.Errorf("%s; begun after the revocation: %v; connection closed: %v", a.Status, late, a.Close)
				}
				if late {
					after++
				} else if calls == 5 {
					isWarm()
				}
			}
		})
	}
	warm.Wait()
	_, err := r.owner.Revoke(store.Selector{ID: parent.Credential})
	revoked.Store(true)
	done.Wait()
	r.must(err)

	var allowed int64
	at := r.log(audit.KindRevocation)[0].Seq
	for _, l := range r.log(action.HTTP) {
		if (l.Decision == action.Allow) != (l.Seq < at) {
			r.Errorf("entry %d says %s, and the revocation is entry %d", l.Seq, l.Decision, at)
		}
		if l.Decision == action.Allow {
			allowed++
		}
	}
	if n := r.received.Load(); allowed < 32*6 || n > allowed {
		r.Errorf("%d calls were admitted, and the shop got %d", allowed, n)
	}
}

func TestStreamsAreCut(t *testing.T) {
	revoke := func(sel store.Selector) func(*rig) error {
		return func(r *rig) error { _, err := r.owner.Revoke(sel); return err }
	}
	for name, stop := range map[string]func(*rig) error{
		"session": revoke(store.Selector{Session: "s1"}),
		"user":    revoke(store.Selector{User: "ana"}),
		"agent":   revoke(store.Selector{Agent: "bot"}),
		"host":    func(r *rig) error { _, err := r.owner.RemoveHost("site"); return err },
		"freeze":  func(r *rig) error { return r.owner.Freeze(grant.Freeze{Tool: "feed"}) },
		"expiry":  func(r *rig) error { r.ahead.Store(int64(time.Hour)); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			parent := r.mint(r.host("site", "bot"), `{"user":"ana","agent":"bot","session":"s1"}`)
			r.client.Timeout = time.Minute // less than a stream may idle
			a, err := r.begin(r.client, bearer(r.delegate(parent.Token, `{"agent":"reader"}`).Token), "GET /api/shop/feed")
			r.must(err)
			defer a.Body.Close()
			feed := bufio.NewReader(a.Body)
			if line, err := feed.ReadString('\n'); line != "data: first\n" {
				t.Fatalf("the first event was held back: %q, %v", line, err)
			}
			r.must(stop(r))
			if _, err := io.ReadAll(feed); err != io.ErrUnexpectedEOF { //nolint:errorlint // a time-out must not pass
				t.Errorf("the stream ended with %v", err)
			}
			<-r.last.Load().Context().Done()
			if l := r.lastLine(action.HTTP); !strings.Contains(l.Error, "cut short") {
				t.Errorf("%+v", l)
			}
		})
	}
}

func TestFreezes(t *testing.T) {
	r := newRig(t)
	r.connect("mail", "ana", "mail-key-of-ana-0123")
	token := r.grant("ana").Token
	calls := []string{"GET /api/shop/orders", "GET /api/shop/orders/1", "POST /api/shop/ping", "GET /api/mail/inbox"}
	for f, stopped := range map[grant.Freeze]string{
		{}: "xxxx", {Service: "shop"}: "xxx.", {Tool: "order"}: ".x..", {Scope: "orders:*"}: "xx..", {Writes: true}: "..x.",
	} {
		r.must(r.owner.Freeze(f))
		for i, call := range calls {
			r.want(map[byte]string{'x': "403 frozen", '.': "200"}[stopped[i]], token, call)
		}
		if lifted, left, err := r.owner.Unfreeze(grant.Freeze{Service: "mail"}, false); len(lifted) != 0 || len(left) != 1 || err != nil {
			t.Errorf("another freeze's flags lifted %v and left %v: %v", lifted, left, err)
		}
		_, _, err := r.owner.Unfreeze(f, false)
		r.must(err)
	}
	if n := len(r.log(audit.KindFreeze)); n != 10 {
		t.Errorf("%d entries", n)
	}
	for _, typo := range []grant.Freeze{{Service: "shopp"}, {Tool: "refnud"}, {Scope: "order:*"}, {Service: "mail", Tool: "ping"}} {
		if r.owner.Freeze(typo) == nil {
			t.Errorf("%s passed for a stop", typo)
		}
	}
}

func TestRateLimit(t *testing.T) {
	r := newRig(t)
	r.apply(shopPolicy + "limits: {rate: 3}\n")
	r.still.Store(true)
	parent, other := r.grant("ana", "orders:read").Token, r.grant("bob", "orders:read").Token
	child := r.delegate(parent, `{}`)
	r.want("200", parent, "GET /api/shop/orders")
	r.want("200", child.Token, "GET /api/shop/orders")
	a := r.want("429 rate_limited", child.Token, "GET /api/shop/orders")
	if a.Header.Get("Retry-After") != "1" || r.lastLine(action.HTTP).Code != action.RateLimited {
		t.Errorf("%v", a.Header)
	}
	r.want("429 rate_limited", parent, `POST /v1/agent/notes {"text":"x"}`)
	r.want("200", other, "GET /api/shop/orders")

	r.ahead.Store(int64(time.Second))
	r.want("200", parent, `POST /v1/agent/revocations {"credential_id":"`+child.Credential+`"}`)
	for range 5 {
		r.want("401 grant_revoked", child.Token, "GET /api/shop/orders")
	}
	r.want("200", parent, "GET /api/shop/orders")
}

func TestFloodsAreCounted(t *testing.T) {
	r := newRig(t)
	r.still.Store(true)
	key := r.host("site", "bot")
	token := r.grant("ana", "orders:read").Token
	for i := range 300 {
		r.send("pra_wrong", []string{"GET /api/shop/orders", "GET /v1/agent/instructions", "POST /v1/grants {}"}[i%3])
	}
	r.want("429 rate_limited", "pra_wrong", "GET /api/shop/orders")
	r.want("429 rate_limited", "prh_wrong", "POST /v1/grants {}")
	for range 1100 {
		r.want("403 out_of_scope", token, "POST /api/shop/ping")
	}
	r.want("200", token, "GET /api/shop/orders")
	r.pending(r.mint(key, `{"user":"bob","agent":"bot"}`).Token, refund)
	r.stop()

	entries, counted := map[string]int64{}, map[string]int64{}
	for _, l := range r.log() {
		var tally struct {
			Count int64 `json:"count"`
		}
		if l.Kind == audit.KindFlood {
			r.must(json.Unmarshal(l.Data, &tally))
			counted[l.User] += tally.Count
		} else if l.Decision == action.Deny {
			entries[l.User]++
		}
	}
	if entries[""] != 100 || counted[""] != 202 || entries["ana"] != 1000 || counted["ana"] != 100 {
		t.Errorf("logged %v, counted %v", entries, counted)
	}
}

func TestShutdownLetsACallFinish(t *testing.T) {
	r := newRig(t)
	a, err := r.begin(r.client, bearer(r.grant("ana", "orders:read").Token), "GET /api/shop/feed")
	r.must(err)
	stopped := make(chan struct{})
	go func() { r.stop(); close(stopped) }()
	testenv.Eventually(t, "the port to close", func() bool {
		_, err := r.begin(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, nil, "GET /healthz")
		return err != nil
	})
	if line, err := bufio.NewReader(a.Body).ReadString('\n'); line != "data: first\n" {
		t.Errorf("%q, %v", line, err)
	}
	r.must(a.Body.Close())
	<-stopped
	if l := r.lastLine(action.HTTP); l.Outcome != action.Done {
		t.Errorf("the outcome was not logged: %+v", l)
	}
}
