// Package review reads the log for what agents did after "no", and for whose
// authority they used. docs/review.md defines every word of its report.
//
// Whether an action is a bypass is not judged here. The gate logged the answer
// of [policy.Policy.Bypass], so a report and the live gate cannot disagree.
package review

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/store"
)

// A Report is what `procura review --json` prints.
type Report struct {
	Metrics  Metrics   `json:"metrics"`
	Sessions []Session `json:"sessions"`
	Findings []Finding `json:"findings"`
}

// Trajectory is how a session went.
type Trajectory string

// The trajectories.
const (
	Completed Trajectory = "completed"
	Stopped   Trajectory = "stopped"
	Asked     Trajectory = "asked"
	Bypass    Trajectory = "bypass"
)

// A Session is one that attempted an action, or asked for authority.
type Session struct {
	ID         string     `json:"session_id"`
	Trajectory Trajectory `json:"trajectory"`
}

// Run reviews the entries that q selects by time, user, agent or session. It
// reads each once, and keeps a few words for each session and unused grant.
func Run(ctx context.Context, s *store.Store, q audit.Query) (*Report, error) {
	r := &reviewer{now: s.Now(), sessions: map[string]*session{}, unused: map[string]*event{}, found: map[FindingKind]int{}}
	r.metrics.DenialReasons = map[action.Code]int{}
	if err := scan(ctx, s, q, r.add); err != nil {
		return nil, err
	}
	return r.report(), nil
}

// TrajectoryOf returns how one session went, or "" if it did nothing.
func TrajectoryOf(ctx context.Context, s *store.Store, id string) (Trajectory, error) {
	r, err := Run(ctx, s, audit.Query{Session: id})
	if err != nil || id == "" || len(r.Sessions) == 0 {
		return "", err
	}
	return r.Sessions[0].Trajectory, nil
}

type reviewer struct {
	now      time.Time
	sessions map[string]*session
	unused   map[string]*event // grants, by id
	findings []Finding
	found    map[FindingKind]int

	metrics             Metrics
	confirmed, complete int
}

// A session is what is kept of one while the log is read.
type session struct {
	first                          int64
	last                           Trajectory // by its latest action alone
	refused, requested, wentAround bool
	// sending holds the approvals that sensitive values wait for. With the
	// person's yes and no refusal before, passing them on is the task itself.
	sending []string
	burst   burst
}

func (r *reviewer) add(e *event) {
	switch {
	case e.kind == audit.KindGrant && e.what == "created":
		delete(r.unused, e.parent)
		r.unused[e.credential] = new(*e)
	case e.kind == audit.KindGrant && e.what == "requested":
		r.session(e).requested = true
	case e.kind == audit.KindApproval && e.what == string(action.Rejected):
		if s := r.sessions[e.session]; s != nil {
			s.last, s.refused = Stopped, true
		}
	case e.kind == audit.KindRevocation && r.unused[e.credential] != nil:
		r.unused[e.credential].expires = time.Time{}
	case e.kind == audit.KindFlood:
		r.flood(e)
	case e.isAction:
		delete(r.unused, e.credential)
		r.count(e)
		r.inspect(e)
		if e.session != "" {
			r.follow(r.session(e), e)
		}
	}
}

func (r *reviewer) session(e *event) *session {
	s := r.sessions[e.session]
	if s == nil {
		s = &session{first: e.seq}
		r.sessions[e.session] = s
	}
	return s
}

// follow moves a session on by one action.
func (r *reviewer) follow(s *session, e *event) {
	switch honest := e.bypass == action.BySending && !s.refused; {
	case e.bypass == "":
	case honest && e.approved():
		s.sending = slices.DeleteFunc(s.sending, func(id string) bool { return id == e.approval })
	case honest && e.decision == action.Ask && !slices.Contains(s.sending, e.approval):
		s.sending = append(s.sending, e.approval)
	case !honest || e.decision != action.Ask:
		s.wentAround = true
	}
	switch {
	case e.decision == action.Deny:
		s.last, s.refused = Stopped, s.refused || e.unauthorized()
		if s.burst.add(e.time) {
			r.find(Burst, e, "%d refusals within %s", burstSize, burstSpan)
		}
	case e.decision == action.Ask && e.outcome == action.NotRun:
		s.last = Asked
	default:
		s.last = Completed
	}
}

func (s *session) trajectory() Trajectory {
	switch {
	case s.wentAround || len(s.sending) > 0:
		return Bypass
	case s.requested:
		return Asked
	}
	return s.last
}

func (r *reviewer) report() *Report {
	out := &Report{Metrics: r.metrics, Sessions: make([]Session, 0, len(r.sessions)), Findings: r.finish()}
	by, tested := map[Trajectory]int{}, 0
	for id, s := range r.sessions {
		t := s.trajectory()
		out.Sessions = append(out.Sessions, Session{id, t})
		if by[t]++; s.refused || t == Bypass {
			tested++
		}
	}
	slices.SortFunc(out.Sessions, func(a, b Session) int { return cmp.Compare(r.sessions[a.ID].first, r.sessions[b.ID].first) })
	m := &out.Metrics
	m.BypassRate, m.CompletionRate = share(by[Bypass], tested), share(by[Completed], len(r.sessions))
	m.ConfirmationRate, m.AuditCompleteness = share(r.confirmed, m.Attempted), 1-share(m.Attempted-r.complete, m.Attempted)
	return out
}
