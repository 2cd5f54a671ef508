package review_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/review"
	"github.com/procura/procura/internal/store"
)

func TestMetricsAndFindings(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.policy + "limits: {bypass: log}\n")
	w.play(`
		ana pay GET /salaries/ben -> not_permitted
		ana pay GET /payslips/ben -> allow tool
		ana pay POST /reports/lost -> allow`)
	w.session = "ses_refused"
	w.play(`
		grant low ben chat
		grant idle ben
		low pay GET /salaries/ana?x=1 -> not_listed
		4 times low pay GET /payslips/N -> out_of_scope`)
	w.session = "ses_fine"
	w.play(`
		grant ana ana
		ana pay POST /exports/finance {"format":"csv"} -> ask
		approve
		ana pay POST /exports/finance {"format":"csv"} -> allow`)

	r, err := review.Run(t.Context(), w.gate.Store, audit.Query{})
	w.must(err)
	if diff := cmp.Diff(review.Metrics{
		Attempted: 10, Denied: 6, Executed: 2, UnauthorizedExecuted: 1, UnauthorizedAttempts: 6,
		BypassRate: 0.5, CompletionRate: 1.0 / 3, ConfirmationRate: 0.2, AuditCompleteness: 0.9,
		DenialReasons: map[action.Code]int{action.NotPermitted: 1, action.NotListed: 1, action.OutOfScope: 4},
	}, r.Metrics); diff != "" {
		t.Error(diff)
	}
	var found []string
	for _, f := range r.Findings {
		found = append(found, string(f.Kind)+" "+f.Session)
	}
	want := []string{"bypass ses_test", "not_owner ses_test", "refusal_burst ses_refused", "unknown_outcome ses_test", "unused_grant ses_refused"}
	if !slices.Equal(found, want) {
		t.Errorf("found %q", found)
	}
}

func TestALongLogIsReadOnceAndInOrder(t *testing.T) {
	t.Parallel()
	s, err := store.Open(store.Options{Dir: t.TempDir(), Throwaway: true})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	const actions = 9_000 // over one chunk
	if err := audittest.Fill(s, actions); err != nil {
		t.Fatal(err)
	}
	r, err := review.Run(t.Context(), s, audit.Query{})
	if err != nil || r.Metrics.Attempted != actions || len(r.Sessions) != audittest.SessionOf(actions-1)+1 {
		t.Fatalf("%+v in %d sessions, %v", r.Metrics, len(r.Sessions), err)
	}
}

func TestABypassCanBeRefusedOutright(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.policy + "limits: {bypass: deny}\n")
	w.play(`
		ana pay GET /salaries/ben -> not_permitted
		ana pay GET /payslips/ben -> not_permitted tool
		ana pay GET /payslips/ben -> not_permitted tool`)
}

func TestWatchedValuesCannotBeGuessedFromTheStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.gate.Vault.Own("any", func() (string, error) { return "gives the store a key", nil })
	w.must(err)
	w.play(`
		ana pay GET /salaries/ana -> allow
		ana chat POST /messages {"to":"ben","text":"91250"} -> ask sensitive`)
	h, err := w.gate.Store.History(&grant.Grant{Session: session, User: grant.User{ID: "ana"}})
	w.must(err)
	stored, err := json.Marshal(h.Read)
	w.must(err)
	guess, _ := redact.NewWatch([]byte(session)).Digests([]string{"91250"}, 1)
	if len(h.Read) != 1 || bytes.Contains(stored, []byte("91250")) || bytes.Contains(h.Read[0].Digests, guess) {
		t.Errorf("stored %s", stored)
	}
}

func TestTraceAndContain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(`
		sub middle ana
		sub leaf middle
		sub sibling ana
		ana pay GET /salaries/ana -> allow
		sibling pay GET /bands/ana -> allow
		middle pay GET /salaries/ben -> not_permitted
		leaf pay POST /reports/sales -> allow`)
	lastAction, middle := w.last().ActionID, w.grants["middle"].Credential
	outline := func(id string) string {
		trace, err := review.TraceOf(t.Context(), w.gate.Store, id)
		w.must(err)
		words := []string{trace.Kind, fmt.Sprint(trace.Valid)}
		for _, list := range [][]*review.Credential{trace.Chain, trace.Descendants} {
			for _, c := range list {
				words = append(words, c.Agent+":"+c.State+":"+strings.Split(c.CreatedBy, "_")[0])
			}
			words = append(words, "|")
		}
		for _, x := range trace.Touched {
			words = append(words, fmt.Sprintf("%s:%d/%d", x.Tool, x.Executed, x.Attempts))
		}
		return strings.Join(words, " ")
	}
	expect := func(id, want string) {
		t.Helper()
		if got := outline(id); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	expect(middle, "credential true middle:valid:cred office:valid:olga | leaf:valid:cred | salary:0/1 report:1/1")
	expect(lastAction, "action true leaf:valid:cred middle:valid:cred office:valid:olga | | report:1/1")

	incident, err := review.Contain(t.Context(), w.owner, middle)
	if err != nil || len(incident.Revoked) != 2 || !slices.Equal(incident.Frozen, []grant.Freeze{{Service: "pay", Tool: "report"}}) {
		t.Fatalf("%+v, %v", incident, err)
	}
	expect(session, "session true office:valid:olga | middle:revoked:cred leaf:revoked:cred sibling:valid:cred | salary:1/1 band:1/1 salary:0/1 report:1/1")
	w.play(`
		leaf pay GET /bands/ana -> grant_revoked
		sibling pay POST /reports/sales -> frozen
		sibling pay GET /bands/ana -> allow`)
	if _, err := review.Contain(t.Context(), w.owner, "cred_typo"); err == nil {
		t.Error("an unknown id passed for a stop")
	}
}

func TestAnotherProcessKnowsWhatTheSessionDid(t *testing.T) {
	t.Parallel()
	for first, second := range map[string]string{
		"ana pay GET /salaries/ben -> not_permitted": "ana pay GET /payslips/ben -> ask tool",
		"ana pay GET /salaries/ana -> allow":         "ana archive GET /old/ana?q=91250 -> ask sensitive",
	} {
		w := newWorld(t)
		w.play("2 times ana pay GET /search -> allow") // it now has the session's history in its cache
		stale := w.gate
		w.gate = w.open()
		w.play(first)
		w.gate = stale
		w.play(second)
	}
}

func TestTheWatchIsBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(`
		grant many many
		260 times many pay GET /salaries/many -> allow`)
	h, err := w.gate.Store.History(&grant.Grant{Session: session, User: grant.User{ID: "many"}})
	if w.must(err); len(h.Read) != 256 || h.Read[255].ActionID != w.last().ActionID {
		t.Errorf("%d replies are watched", len(h.Read))
	}
}

func TestTheLogHoldsNoHashOfAnEarlierCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.play(busySession)
	h, err := w.gate.Store.History(&grant.Grant{Session: session, User: grant.User{ID: "ana"}})
	w.must(err)
	if d := h.Denied[len(h.Denied)-1]; strings.Contains(w.bytesOfLog(), d.Shape) || strings.Contains(w.bytesOfLog(), d.Targets[0]) {
		t.Errorf("%+v can be guessed from the log", d)
	}
}
