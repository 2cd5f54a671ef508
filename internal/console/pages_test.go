package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

const boss = "admin boss"

func TestADraftedRuleAllowsThatActionAndNoOther(t *testing.T) {
	r := newRig(t, Options{})
	const odd = `") || true || ("`
	for _, c := range []struct{ refused, stillRefused string }{
		{"GET /reports/7", "GET /reports/8"},
		{"GET /items?sort=up", "GET /items?owner=ben"},
		{"GET /items/2", "GET /items/3"},
		{"GET /items/" + url.PathEscape(odd), "GET /items/4"},
	} {
		ana := r.grant("company", "ana")
		route := "/api/refusals/" + r.call(ana, c.refused).ActionID + "/rule"
		draft := read[admin.Exception](r, boss, "GET "+route)
		if r.send(boss, "POST "+route, `{"policy_version":"another"}`).Code == http.StatusOK || r.call(ana, c.refused) == nil {
			t.Errorf("%s: a rule that was not shown is in force", c.refused)
		}
		r.want(200, boss, "POST "+route, fmt.Sprintf(`{"policy_version":%q}`, draft.Version))
		if p := r.call(r.grant("company", "ana"), c.refused); p != nil {
			t.Errorf("after %q, %s: %v", draft.Changes, c.refused, p)
		}
		if p := r.call(r.grant("company", "ana"), c.stillRefused); p == nil || !p.Code.Refusal() {
			t.Errorf("%q allows %s too", draft.Changes, c.stillRefused)
		}
	}
	if r.call(r.grant("company", "ben"), "GET /items/2") == nil {
		t.Error("ana's exception holds for ben")
	}
	for _, pattern := range []string{"GET /files/*", "GET /{all...}", "GET /x/%7Ball...%7D", "GET /items?*=1"} {
		id := r.call(r.grant("company", "ana"), pattern).ActionID
		if draft := read[admin.Exception](r, boss, "GET /api/refusals/"+id+"/rule"); len(draft.Changes) > 0 {
			t.Errorf("the agent's %s became %q", pattern, draft.Changes)
		}
	}
}

func TestAnEditKeepsWhatTheFormDoesNotKnow(t *testing.T) {
	r := newRig(t, Options{})
	r.want(200, boss, "PUT /api/services/api", `{"Drop":["items?limit","add"],"Allow":["GET /new?"]}`)
	ana := r.grant("company", "ana")
	for request, allowed := range map[string]bool{"GET /items?page=1": true, "GET /new": true, "GET /items?limit=1": false, "POST /items": false, "GET /items/2": false} {
		if p := r.call(ana, request); (p == nil) != allowed || p != nil && !p.Code.Refusal() {
			t.Errorf("%s: %v", request, p)
		}
	}
	if text := r.want(200, boss, "GET /api/policy", ""); !strings.Contains(text, "# kept") || !strings.Contains(text, "approver") {
		t.Errorf("the policy is now %s", text)
	}
	if w := r.send(boss, "PUT /api/services/api", `{"Auth":"bearer"}`); !strings.Contains(w.Body.String(), "enter the secret") {
		t.Errorf("a change that needs a secret, without one: %s", w.Body)
	}
}

func TestALongLogIsReadInSlicesThatMissNothing(t *testing.T) {
	r := newRig(t, Options{})
	must(t, audittest.Fill(r.gate.Store, 2600))
	refusals, slices := 0, 0
	for q := (audit.Query{Decision: action.Deny}); slices == 0 || q.Before > 0; slices++ {
		var err error
		q.Before, err = audit.Back(t.Context(), r.gate.Store, q, 0, func(*audit.Match) bool { refusals++; return refusals != 7 })
		must(t, err)
	}
	if refusals != 200 || slices < 3 {
		t.Errorf("%d refusals in %d slices, want 200 in several", refusals, slices)
	}
	refusals = 0
	for rest := int64(1 << 40); rest > 0; {
		part := read[tally](r, boss, fmt.Sprint("GET /api/chart?before=", rest))
		refusals, rest = refusals+part.Reasons[action.NotPermitted], part.Rest
	}
	if refusals != 200 {
		t.Errorf("the chart counts %d refusals, want 200", refusals)
	}
}

func TestVerificationGoesOnFromWhereItWas(t *testing.T) {
	r := newRig(t, Options{})
	until := func(what string, done func(verification) bool) {
		testenv.Eventually(t, what, func() bool { return done(read[verification](r, boss, "GET /api/verification")) })
	}
	grow := func() {
		must(t, audittest.Fill(r.gate.Store, 300))
		head, err := r.gate.Store.Head()
		must(t, err)
		until("the new entries to verify", func(v verification) bool { return v.Whole && v.Done == head.Size && v.Damage == "" })
		r.background.Wait()
	}
	grow()
	db, err := sqlite3.Open(filepath.Join(r.dir, store.File))
	must(t, err)
	defer db.Close()
	must(t, db.BusyTimeout(testenv.Patience))
	must(t, db.Exec(`DROP TRIGGER entries_no_rewrite; UPDATE entries SET details = '{}' WHERE seq = 3`))
	grow() // entry 3 is not read again
	r.want(200, boss, "GET /api/verification?again=1", "")
	until("the edit to be found", func(v verification) bool { return strings.Contains(v.Damage, "entry 3 ") })
}

func TestUpdatesAreLookedForOnceADayUnlessSwitchedOff(t *testing.T) {
	var asked atomic.Int32
	feed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1); len(r.Header) > 2 || r.URL.RawQuery != "" || strings.Contains(r.UserAgent(), "1.9.0") {
			t.Errorf("the feed was sent %s %v", r.URL, r.Header)
		}
		fmt.Fprint(w, `{"tag_name":"v1.10.0","html_url":"javascript:alert(1)"}`)
	}))
	t.Cleanup(feed.Close)
	r := newRig(t, Options{Version: "1.9.0", ReleaseFeed: feed.URL})
	open := func(times int32) *updatesStatus {
		t.Helper()
		r.want(200, boss, "GET /api/pulse", "")
		r.background.Wait()
		if asked.Load() != times {
			t.Errorf("the feed was asked %d times, want %d", asked.Load(), times)
		}
		return read[pulse](r, boss, "GET /api/pulse").Updates
	}
	r.want(200, boss, "PUT /api/updates", "false")
	open(0)
	r.want(200, boss, "PUT /api/updates", "true")
	if newer := open(1).Newer; newer == nil || *newer != (release{Tag: "v1.10.0"}) {
		t.Errorf("the notice is of %v", newer)
	}
	open(1)
	r.updates.asked = time.Now().Add(-checkEvery)
	open(2)
}

func TestAPresetIsConnectedAndThenNarrowed(t *testing.T) {
	r := newRig(t, Options{})
	r.want(200, boss, "PUT /api/services/github", `{"URL":"","Repos":[],"Credentials":{"Secret":"a-token"}}`)
	r.want(200, boss, "PUT /api/services/github", `{"Allow":[],"Drop":["rate_limit"],"Credentials":null}`)
	github := read[[]service](r, boss, "GET /api/services")[1]
	if !github.Ready || !strings.Contains(github.Instructions, "GET /user") || strings.Contains(github.Instructions, "rate_limit") {
		t.Errorf("github is now %+v", github)
	}
}
