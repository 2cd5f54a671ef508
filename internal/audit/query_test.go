package audit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
)

func outcomeOf(e *audit.Entry) *audit.Entry {
	return &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindOutcome, Of: e.Seq, Outcome: action.Done, Status: new(201)}}
}

func pick[T any](r *rand.Rand, all ...T) T { return all[r.IntN(len(all))] }

// randomLog has outcomes that come at once, blocks later or never, and a clock that jumps back.
func randomLog(t *testing.T, r *rand.Rand, size int) (l testLog, all []*audit.Entry) {
	l = openLog(t, store.Options{})
	must(t, l.Update(func(tx *store.Tx) error {
		due := map[int]*audit.Entry{}
		for i := range size {
			tx.Now = tx.Now.Add(pick(r, 0, time.Second, time.Second, time.Second, -2*time.Second))
			g := audittest.Grant(i/200+r.IntN(3), tx.Now)
			g.Agent = pick(r, "a", "b", `"kind":"outcome"`, "<é\u2028>")
			e := audittest.Action(i, g, pick(r, action.Allow, action.Allow, action.Ask, action.Deny))
			e.Kind, e.Audience = pick(r, action.HTTP, action.HTTP, action.Command, audit.KindNote), pick(r, "shop", "a")
			if e.IsAction() && e.Decision == action.Allow && due[i] == nil {
				e.Outcome = pick(r, "", "", action.HandedOff)
				due[i+1+r.IntN(pick(r, 1, 10, 300, 2000))] = e
			}
			if due[i] != nil {
				e = outcomeOf(due[i])
			}
			all = append(all, e)
			must(t, audit.Append(tx, e))
		}
		return nil
	}))
	return l, all
}

func randomQuery(r *rand.Rand, all []*audit.Entry) (q audit.Query) {
	e, other := pick(r, all...), pick(r, all...)
	for range r.IntN(4) {
		pick(r,
			func() { q.User = e.User }, func() { q.Agent = e.Agent }, func() { q.Session = e.Session },
			func() { q.Service = e.Audience }, func() { q.ActionID = e.ActionID }, func() { q.Decision = e.Decision },
			func() { q.Credentials = []string{"cred_none", fmt.Sprintf("cred_%016d", r.IntN(9))} },
			func() { q.Kinds = []action.Kind{e.Kind, audit.KindNote} },
			func() { q.Since = e.Time }, func() { q.Until = other.Time },
			func() { q.After = pick(r, e.Seq, 255, 256, 257) }, func() { q.Before = pick(r, other.Seq, 512, 513, 514) },
			func() { q.Last = pick(r, 1, 20, 400) },
		)()
	}
	q.NewestFirst, q.LeavesOnly = r.IntN(2) == 0, r.IntN(8) > 0
	return q
}

// scan answers a query the slow way, with each match's seq and that of its outcome.
func scan(all []*audit.Entry, q audit.Query) (found [][2]int64) {
	is := func(want, got string) bool { return want == "" || want == got }
	outcomes := map[int64]int64{}
	for _, e := range all {
		outcomes[e.Of] = e.Seq
	}
	for _, e := range all {
		if e.Kind != audit.KindOutcome && is(q.User, e.User) && is(q.Agent, e.Agent) && is(q.Session, e.Session) &&
			is(q.Service, e.Audience) && is(q.ActionID, e.ActionID) && is(string(q.Decision), string(e.Decision)) &&
			(q.Credentials == nil || slices.Contains(q.Credentials, e.Credential)) && (q.Kinds == nil || slices.Contains(q.Kinds, e.Kind)) &&
			!e.Time.Before(q.Since) && (q.Until.IsZero() || e.Time.Before(q.Until)) && e.Seq > q.After && (q.Before == 0 || e.Seq < q.Before) {
			found = append(found, [2]int64{e.Seq, outcomes[e.Seq]})
		}
	}
	if q.Last > 0 {
		found = found[max(0, len(found)-q.Last):]
	}
	if q.NewestFirst {
		slices.Reverse(found)
	}
	return found
}

func TestSearchEqualsAScan(t *testing.T) {
	audit.SmallSections(t, 2)
	for _, size := range []int{1, 256, 512, 1900} {
		r := rand.New(rand.NewPCG(1, uint64(size)))
		l, all := randomLog(t, r, size)
		for range 20 + size/20 {
			q := randomQuery(r, all)
			var got [][2]int64
			for _, m := range l.search(q) {
				if got = append(got, [2]int64{m.Seq}); m.Result != nil {
					got[len(got)-1][1] = m.Result.Seq
				}
				if m.Erased || (m.Details == nil) != q.LeavesOnly {
					t.Fatalf("%+v: entry %d has the wrong details", q, m.Seq)
				}
			}
			if diff := cmp.Diff(scan(all, q), got); diff != "" {
				t.Fatalf("%d entries, %+v:\n%s", size, q, diff)
			}
			q.Last, q.NewestFirst, got = 0, false, nil
			parts, err := audit.Split(t.Context(), l.Store, q, 512)
			must(t, err)
			for _, part := range parts {
				got = append(got, scan(all, part)...)
			}
			if diff := cmp.Diff(scan(all, q), got); diff != "" {
				t.Fatalf("%d entries, %+v in parts:\n%s", size, q, diff)
			}
		}
		_, err := l.verify()
		must(t, err)
	}
}

func TestSearchPassesOverOtherBlocks(t *testing.T) {
	l := filledLog(t, 2000)
	l.damage(`UPDATE entries SET leaf = CAST('"ses_0000000000000030"' AS BLOB) WHERE seq = 2`)
	if got := l.search(audit.Query{Session: audittest.Grant(30, time.Time{}).Session}); len(got) != 51 {
		t.Errorf("found %d entries, want the grant and 50 actions", len(got))
	}
}

func TestALineSaysWhatBecameOfItsAction(t *testing.T) {
	l := openLog(t, store.Options{})
	attempt := func(decision action.Verdict) *audit.Entry {
		return audittest.Action(0, audittest.Grant(0, l.Now()), decision)
	}
	done, hook, reported, command := attempt(action.Allow), attempt(action.Allow), attempt(action.Allow), attempt(action.Deny)
	hook.Outcome, reported.Outcome = action.HandedOff, action.HandedOff
	command.Kind, command.Class = action.Command, "blocked"
	command.Details.Input.Call.Kind, command.Details.Input.Call.Args = action.Command, []byte(`{"command":"ls"}`)
	l.append(attempt(action.Deny), done, attempt(action.Allow), hook, reported, command)
	l.append(outcomeOf(done), outcomeOf(reported))
	wants := []string{
		`"executed":false,"outcome":"not_run","status":null`, `"executed":true,"outcome":"done","status":201`,
		`"executed":null,"outcome":"unknown"`, `"executed":null,"outcome":"handed_off"`, `"executed":true,"outcome":"done"`,
		`"command":"ls","class":"blocked"`,
	}
	matches := l.search(audit.Query{})
	if len(matches) != len(wants) {
		t.Fatalf("got %d lines, want %d", len(matches), len(wants))
	}
	for i, want := range wants {
		if line, err := json.Marshal(matches[i].Line()); err != nil || !strings.Contains(string(line), want) {
			t.Errorf("got %s, %v; want %s in it", line, err, want)
		}
	}
}

func TestFollowPassesEachAttemptOnce(t *testing.T) {
	l := openLog(t, store.Options{})
	g := audittest.Grant(0, l.Now())
	slow, endless := audittest.Action(1, g, action.Allow), audittest.Action(2, g, action.Allow)
	l.append(audittest.Action(0, g, action.Deny), slow, endless, audittest.Action(3, g, action.Deny))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var got []string
	must(t, audit.Follow(ctx, l.Store, audit.Query{Last: 3}, func(m *audit.Match) error {
		switch got = append(got, fmt.Sprint(m.Seq, " ", m.Line().Outcome)); len(got) {
		case 1:
			l.append(outcomeOf(slow), audittest.Action(4, g, action.Deny))
		case 3:
			stop()
		}
		return nil
	}))
	if diff := cmp.Diff([]string{"4 not_run", "2 done", "6 not_run", "3 unknown"}, got); diff != "" {
		t.Error(diff)
	}
}
