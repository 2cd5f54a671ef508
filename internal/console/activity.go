package console

import (
	"cmp"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/review"
)

const (
	pageSize = 50
	// budget is how long one request searches. Its answer says where it stopped.
	budget = 50 * time.Millisecond
)

func (r *request) number(name string) int64 {
	n, _ := strconv.ParseInt(r.FormValue(name), 10, 64) // the page's own; anything else is 0
	return n
}

func (r *request) query() audit.Query {
	q := audit.Query{
		User: r.viewer.only(r.FormValue("user")), Agent: r.FormValue("agent"), Session: r.FormValue("session"),
		Service: r.FormValue("service"), Decision: action.Verdict(r.FormValue("decision")),
		After: r.number("after"), Before: r.number("before"),
	}
	if since := r.number("since"); since > 0 {
		q.Since = time.Unix(since, 0)
	}
	return q
}

// back is [audit.Back] over what the viewer may see.
func (r *request) back(q audit.Query, each func(*audit.Match) bool) (rest int64, err error) {
	return audit.Back(r.Context(), r.admin.Gate.Store, q, budget, func(m *audit.Match) bool {
		return !r.viewer.sees(m.Issuer, m.User) || each(m)
	})
}

type entry struct {
	Line    audit.Line `json:"line"`
	Args    []row      `json:"args"`
	Facts   []row      `json:"facts"`
	Running bool       `json:"running"`
}

func logPage(r *request) (any, error) {
	var entries []entry
	now := r.admin.Gate.Store.Now()
	rest, err := r.back(r.query(), func(m *audit.Match) bool {
		line := m.Line()
		if !r.viewer.Role.readsAll() && (line.Code == action.NotPermitted || line.Code == action.LookupFailed) {
			// The record may be another's. As for their agent, "not yours" looks like "not found".
			line.Facts, line.Rule, line.Reason = nil, "", "an admin or an auditor can see why"
		}
		var args action.Facts
		_ = args.UnmarshalJSON(line.Args) // only an action has any
		e := entry{Args: rows(args, action.Fact.Quoted), Facts: rows(line.Facts, action.Fact.Text), Running: m.Running(now)}
		line.Args, line.Facts, line.Data = nil, nil, nil
		e.Line = line
		entries = append(entries, e)
		return len(entries) < pageSize
	})
	return map[string]any{"entries": entries, "rest": rest}, err
}

// A tally counts decisions by the minute or longer, and refusals by their reason.
type tally struct {
	Steps   map[int64]map[action.Verdict]int `json:"steps"`
	Reasons map[action.Code]int              `json:"reasons"`
	// Oldest is the time of the last entry that was counted.
	Oldest time.Time `json:"oldest,omitzero"`
	Rest   int64     `json:"rest"`
}

func chart(r *request) (_ any, err error) {
	t := tally{Steps: map[int64]map[action.Verdict]int{}, Reasons: map[action.Code]int{}}
	q, step := r.query(), max(r.number("step"), 60)
	q.LeavesOnly = true
	t.Rest, err = r.back(q, func(m *audit.Match) bool {
		if t.Oldest = m.Time; !m.IsAction() {
			return true
		}
		at := m.Time.Unix() / step * step
		if t.Steps[at] == nil {
			t.Steps[at] = map[action.Verdict]int{}
		}
		if t.Steps[at][m.Decision]++; m.Decision == action.Deny {
			t.Reasons[m.Code]++
		}
		return true
	})
	return t, err
}

func trajectory(r *request) (any, error) {
	id, s := r.FormValue("session"), r.admin.Gate.Store
	if id == "" {
		return nil, refusef("name a session")
	}
	if !r.viewer.Role.readsAll() { // it sums up everybody in the session
		for m, err := range audit.Search(r.Context(), s, audit.Query{Session: id, LeavesOnly: true}) {
			if err != nil || m.User != "" && !r.viewer.is(m.Issuer, m.User) {
				return "", err
			}
		}
	}
	return review.TrajectoryOf(r.Context(), s, id)
}

// verifying is the check of the log that runs in the background: in full when it
// is first asked about, and after that over the new entries.
type verifying struct {
	sync.Mutex
	status  verification
	sofar   audit.Progress
	running bool
}

type verification struct {
	// Since is when the check of the whole log began.
	Since time.Time `json:"since"`
	// Done counts the entries that are checked. Whole says that the first pass is over.
	Done   int64  `json:"done"`
	Whole  bool   `json:"whole"`
	Damage string `json:"damage"`
	Error  string `json:"error"`
}

func (c *Console) verification(r *request) (any, error) {
	v := &c.verifying
	v.Lock()
	defer v.Unlock()
	if !v.running && r.FormValue("again") != "" {
		v.status, v.sofar = verification{}, v.sofar.Again()
	}
	if !v.running && v.status.Damage == "" {
		v.running, v.status.Since = true, cmp.Or(v.status.Since, c.gate.Store.Now())
		sofar := v.sofar
		c.background.Go(func() { c.verify(sofar) })
	}
	return v.status, nil
}

func (c *Console) verify(sofar audit.Progress) {
	v := &c.verifying
	sofar, err := audit.VerifyNew(c.ctx, c.gate.Store, sofar, func(done int64) {
		v.Lock()
		defer v.Unlock()
		v.status.Done = max(v.status.Done, done)
	})
	v.Lock()
	defer v.Unlock()
	v.running, v.status.Error = false, ""
	if damage, ok := errors.AsType[*audit.Damage](err); ok {
		v.status.Damage = damage.What
	} else if err != nil {
		v.status.Error = err.Error()
	} else {
		v.sofar, v.status.Whole = sofar, true
	}
}
