package gate_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

func TestRefusalsReachNoServiceAndAreLogged(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		narrow := w.grant("ana", func(s *grant.Spec) { s.Scopes, s.Resources = grant.Patterns{"orders:*"}, grant.Patterns{"order/2"} })
		expired := w.grant("ana", func(s *grant.Spec) { s.Life = time.Microsecond })
		for _, c := range []struct {
			grant gate.Issued
			line  string
			code  action.Code
		}{
			{gate.Issued{}, "GET /orders/1", action.InvalidToken},
			{gate.Issued{Token: ana.Token + "x"}, "GET /orders/1", action.InvalidToken},
			{gate.Issued{Token: ana.Credential}, "GET /orders/1", action.InvalidToken},
			{expired, "GET /orders/1", action.GrantExpired},
			{ana, "GET /admin", action.NotListed},
			{ana, "GET /\xff\x00", action.InvalidRequest},
			{ana, "DELETE /orders/1", action.NotListed},
			{ana, "GET /orders?customer=ben", action.NotListed},
			{ana, "GET /orders/%2e%2e", action.InvalidRequest},
			{narrow, "GET /orders/1", action.OutOfScope},
			{narrow, "POST /orders/2/refund {}", action.OutOfScope},
		} {
			p := w.refused(c.grant, c.line, c.code)
			if e := w.entry(p.ActionID); e.Decision != action.Deny || e.Code != c.code || e.Outcome != action.NotRun {
				w.Errorf("%s is logged as %+v", c.line, e)
			}
		}
		if got := w.requests(""); len(got) > 0 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestNotYoursLooksLikeNotFound(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		theirs, none := *w.refused(ana, "GET /orders/2", action.NotPermitted), *w.refused(ana, "GET /orders/3", action.NotPermitted)
		if w.entry(theirs.ActionID).Rule != "own" || w.entry(none.ActionID).Rule != "" {
			w.Error("the log does not tell the two apart")
		}
		theirs.ActionID, none.ActionID = "", ""
		if theirs != none || !strings.Contains(none.Next, "my_orders") {
			w.Errorf("the agent is told %+v and %+v", theirs, none)
		}
	})
}

func TestAFailedLookupRefuses(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.onRequest(func(out http.ResponseWriter, _ *http.Request) bool {
			out.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(out, `{"customer":"ana","price":1}`)
			return true
		})
		w.refused(ana, "POST /orders/1/refund {}", action.LookupFailed)
		w.onRequest(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
		w.refused(ana, "POST /orders/1/refund {}", action.LookupFailed)
		if got := w.requests("POST"); len(got) > 0 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestTheEntryIsCommittedBeforeTheCall(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.onRequest(func(http.ResponseWriter, *http.Request) bool {
			if leaves, _ := w.committed(); leaves[len(leaves)-1].Tool != "ping" {
				w.Error("the call arrived before its entry")
			}
			return false
		})
		reply := w.allowed(w.grant("ana"), "POST /ping")
		if e := w.entry(reply.ActionID); e.Outcome != action.Done || *e.Status != http.StatusOK {
			w.Errorf("logged as %+v", e)
		}
	})
}

func TestNothingRunsWhenTheLogCannotBeWritten(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.allowed(ana, "POST /ping") // all that the gate reads is now cached
		w.must(w.gate.Store.Close())
		w.refused(ana, "POST /ping", action.Unavailable)
		if got := w.requests(""); len(got) != 1 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestNothingRunsWhenOnlyTheCommitFails(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.onRequest(func(http.ResponseWriter, *http.Request) bool { // the lookup: steps 1 and 2 have passed
			_ = w.gate.Store.Close()
			return false
		})
		if p := w.refused(ana, "GET /orders/1", action.Unavailable); p.ActionID != "" {
			w.Errorf("%s got a permit with no entry", p.ActionID)
		}
		if got := w.requests(""); len(got) != 1 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestAWriteWithNoAnswerIsUnknownAndNotResent(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.allowed(ana, "POST /ping") // leaves a connection to reuse
		w.onRequest(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
		p := w.refused(ana, "POST /ping", action.UpstreamFailed)
		if e, got := w.entry(p.ActionID), w.requests(""); e.Outcome != action.Unknown || len(got) != 2 {
			w.Errorf("outcome %q after %q", e.Outcome, got)
		}
	})
}

func TestTheOutcomeIsLoggedWhenTheCallerHasGone(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ctx, leave := context.WithCancel(context.Background())
		w.onRequest(func(http.ResponseWriter, *http.Request) bool {
			leave()
			time.Sleep(20 * time.Millisecond)
			return false
		})
		reply, err := w.gate.Do(ctx, gate.Caller{Token: w.grant("ana").Token}, request("POST /ping"))
		w.must(err)
		if e := w.entry(reply.ActionID); e.Outcome != action.Done {
			w.Errorf("outcome %q", e.Outcome)
		}
	})
}

func TestWhatIsCheckedIsWhatIsSent(t *testing.T) {
	inEachWorld(t, func(w *world) {
		a := request("GET /%6frders?page=%32")
		a.Header = http.Header{"Authorization": {"Bearer other"}, "Cookie": {"a=b"}, "X-Http-Method-Override": {"DELETE"}}
		w.onRequest(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Cookie")+r.Header.Get("X-Http-Method-Override") != "" {
				w.Errorf("the agent's headers were passed on: %v", r.Header)
			}
			return false
		})
		reply, err := w.gate.Do(context.Background(), gate.Caller{Token: w.grant("ana").Token}, a)
		w.must(err)
		if got := w.requests(""); reply.Status != http.StatusOK || !slices.Equal(got, []string{"GET /orders?customer=ana&page=2"}) {
			w.Errorf("status %d after %q", reply.Status, got)
		}
	})
}

// The owner acts while the lookup is under way: after step 1, before step 6.
func TestAChangeDuringTheLookupHolds(t *testing.T) {
	for code, change := range map[action.Code]func(*world, gate.Issued){
		action.GrantRevoked: (*world).revoke,
		action.GrantExpired: func(w *world, _ gate.Issued) { w.ahead.Store(int64(time.Hour)) },
		action.Frozen: func(w *world, _ gate.Issued) {
			w.must(w.owner.Gate.Store.Update(func(tx *store.Tx) error { return tx.SetFreezes([]grant.Freeze{{Service: "shop"}}) }))
		},
		action.OutOfScope: func(w *world, _ gate.Issued) {
			w.apply(strings.Replace(shopPolicy, "orders:read\n        resource", "other\n        resource", 1))
		},
		action.NotPermitted: func(w *world, _ gate.Issued) { w.apply(strings.Replace(shopPolicy, "customer ==", "customer !=", 1)) },
	} {
		t.Run(string(code), func(t *testing.T) {
			inEachWorld(t, func(w *world) {
				ana := w.grant("ana", func(s *grant.Spec) { s.Scopes = grant.Patterns{"orders:read"} })
				once := sync.OnceFunc(func() { change(w, ana) })
				w.onRequest(func(http.ResponseWriter, *http.Request) bool { once(); return false })
				w.refused(ana, "GET /orders/1", code)
			})
		})
	}
}

func TestARevokedGrantCausesNoLookup(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.allowed(ana, "POST /ping")
		w.allowed(ana, "POST /ping") // the grant is now cached
		w.gate.Store.Flush()
		w.revoke(ana)
		w.refused(ana, "GET /orders/1", action.GrantRevoked)
		if got := w.requests("GET"); len(got) > 0 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestANewPolicyAllowsAtOnce(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.refused(ana, "POST /pong", action.NotListed)
		w.apply(shopPolicy + "      pong: {request: POST /pong, ask: false}\n")
		w.allowed(ana, "POST /pong")
	})
}

func TestRevocationCutsAStream(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		reply := w.allowed(ana, "GET /feed")
		defer reply.Stream.Close()
		w.revoke(ana)
		_, err := io.ReadAll(reply.Stream)
		w.problem(err, action.GrantRevoked)
	})
}

func TestUsesAreCountedAcrossProcesses(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana", func(s *grant.Spec) { s.Uses = 5 })
		w.refused(ana, "GET /admin", action.NotListed) // a refusal is no use
		var wg sync.WaitGroup
		for _, g := range slices.Repeat([]*gate.Gate{w.gate, w.process(), w.process()}, 6) {
			wg.Go(func() { _, _ = g.Do(context.Background(), gate.Caller{Token: ana.Token}, request("POST /ping")) })
		}
		wg.Wait()
		w.refused(ana, "POST /ping", action.GrantUsedUp)
		if got := len(w.requests("POST")); got != 5 {
			w.Errorf("%d calls went through", got)
		}
	})
}

func TestARuleOnHistorySeesConcurrentCalls(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.apply(shopPolicy + `      once: {request: POST /once, ask: false, lookup: GET /orders/1, when: '!("shop.once" in session.used)'}` + "\n")
		ana := w.grant("ana")
		var lookups atomic.Int32
		w.onRequest(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet && lookups.Add(1) == 1 { // a second call overtakes the first
				_, _ = w.process().Do(context.Background(), gate.Caller{Token: ana.Token}, request("POST /once"))
			}
			return false
		})
		w.refused(ana, "POST /once", action.NotPermitted)
		if got := w.requests("POST"); len(got) != 1 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestTheLocalGrantRenewsItselfUntilRevoked(t *testing.T) {
	inEachWorld(t, func(w *world) {
		call := func() (audit.Leaf, error) {
			reply, err := w.gate.Do(context.Background(), gate.Caller{LocalUser: "ana"}, request("POST /ping"))
			if err != nil {
				return audit.Leaf{}, err
			}
			return w.entry(reply.ActionID), nil
		}
		first, err := call()
		w.must(err)
		w.ahead.Store(int64(20 * time.Minute))
		if later, err := call(); err != nil || later.Credential != first.Credential || !later.Expires.After(first.Expires) {
			w.Fatalf("after 20 minutes: %+v, %v", later, err)
		}
		w.revoke(gate.Issued{Credential: first.Credential})
		w.ahead.Store(int64(48 * time.Hour))
		_, err = call()
		w.problem(err, action.GrantRevoked)
		w.must(w.owner.RestoreLocal("ana"))
		w.must(w.gate.Store.Sync())
		_, err = call()
		w.must(err)
	})
}

func TestARevokedSessionTakesNoNewGrants(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		_, err := w.owner.Revoke(store.Selector{Session: ana.Session})
		w.must(err)
		w.refused(ana, "POST /ping", action.GrantRevoked)
		_, err = w.owner.Grant(grant.Spec{User: grant.User{ID: "ana"}, Agent: "assistant", Session: ana.Session}, "")
		w.problem(err, action.GrantRevoked)
	})
}

func TestASecretIsBoundToItsService(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.apply(strings.Replace(shopPolicy, "url: URL", "url: URL/elsewhere", 1))
		p := w.refused(w.grant("ana"), "POST /ping", action.NotConnected)
		if got := w.requests(""); len(got) > 0 || !strings.Contains(p.Detail, "procura connect shop") || w.entry(p.ActionID).Outcome != action.NotRun {
			w.Errorf("%q after %q", p.Detail, got)
		}
	})
}

func TestNeitherReplyNorLogHoldsWhatItShouldNot(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		if body := string(w.allowed(ana, "GET /orders/1").Body); strings.Contains(body, "4111") || !strings.Contains(body, "899") {
			w.Errorf("the reply is %s", body)
		}
		w.allowed(ana, `POST /ping {"text":"mine is `+ana.Token+`"}`)
		w.refused(ana, "GET /"+ana.Token, action.NotListed)
		_, _ = w.gate.Do(context.Background(), gate.Caller{Token: ana.Token, Instance: ana.Token}, &action.Action{Service: ana.Token, Tool: ana.Token})
		w.gate.Store.Flush()
		_, log := w.committed()
		for _, text := range []string{shopKey, ana.Token, `"4111"`, "private"} {
			if strings.Contains(log, text) {
				w.Errorf("the log holds %s:\n%s", text, log)
			}
		}
	})
}
