package gate_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
)

// An allowed action's entry is encoded before the lock, but must hold what the
// action was decided on under it.
func TestAnEntryHoldsTheHistoryOfItsFinalDecision(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.apply(shopPolicy + `      late: {request: POST /late, ask: false, lookup: GET /orders/1, when: 'size(session.used) < 5'}` + "\n")
		ana := w.grant("ana")
		w.onRequest(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet { // another call overtakes it
				_, _ = w.process().Do(context.Background(), gate.Caller{Token: ana.Token}, request("POST /ping"))
			}
			return false
		})
		id := w.allowed(ana, "POST /late").ActionID
		_, log := w.committed()
		if _, entry, _ := strings.Cut(log, id); !strings.Contains(entry, `"shop.ping"`) {
			w.Errorf("the entry does not know of the other call: %s", entry)
		}
	})
}

// Only the clock has moved, so nothing else shows that the entry is out of date.
func TestAGrantThatExpiresBeforeTheLockIsLoggedAsRefused(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		for range 3 { // until its grant and history are cached, they count as changed
			w.allowed(ana, "GET /orders/1")
		}
		w.onRequest(func(http.ResponseWriter, *http.Request) bool { w.ahead.Store(int64(time.Hour)); return false })
		if e := w.entry(w.refused(ana, "GET /orders/1", action.GrantExpired).ActionID); e.Decision != action.Deny {
			w.Errorf("the log says %s", e.Decision)
		}
	})
}
