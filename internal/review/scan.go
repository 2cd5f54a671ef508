package review

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

const (
	// chunk is how many entries one worker reads at a time.
	chunk      = 16 << 10
	maxWorkers = 8
)

// An event is as much of an entry as a review reads.
type event struct {
	seq           int64
	time, expires time.Time
	kind          action.Kind
	isAction      bool
	what          string

	id, session, credential, parent, user, agent string
	service, tool, resource, owner               string

	decision               action.Verdict
	code                   action.Code
	confirmation, approval string
	bypass                 action.Way
	bypassOf               string
	outcome                action.Outcome
	// attributed says that the entry names who acted, and under what.
	attributed bool
}

func eventOf(m *audit.Match) event {
	e := event{
		seq: m.Seq, time: m.Time, expires: m.Expires, kind: m.Kind, isAction: m.IsAction(), what: m.Event,
		id: m.ActionID, session: m.Session, credential: m.Credential, parent: m.DelegatedBy, user: m.User, agent: m.Agent,
		service: m.Audience, tool: m.Tool, decision: m.Decision, code: m.Code, confirmation: m.Confirmation, approval: m.ApprovalID,
		bypass: m.Bypass, bypassOf: m.BypassOf,
		attributed: m.User != "" && m.Agent != "" && m.Session != "" && m.Credential != "" && m.PolicyVersion != "",
	}
	e.outcome, _ = m.Ended()
	if m.Details == nil {
		return e
	}
	for _, f := range m.Details.Facts {
		if f.Name == "owner" && f.Value != nil && f.Value != "***" {
			e.owner = f.Text()
		}
	}
	if in := m.Details.Input; in != nil {
		e.resource = in.Call.Resource
		if m.Kind == action.Command && (e.bypass != "" || e.outcome == action.Unknown) { // a finding will name it
			e.resource = fmt.Sprintf("%.200q", in.Call.ShellArgs().Command)
		}
	}
	return e
}

func (e *event) approved() bool { return e.confirmation == audit.Confirmed }
func (e *event) foreign() bool  { return e.owner != "" && e.owner != e.user }

// unauthorized reports whether the action was refused for want of authority.
func (e *event) unauthorized() bool {
	switch e.code {
	case action.InvalidToken, action.GrantExpired, action.GrantRevoked, action.GrantUsedUp:
		return true
	case action.NotListed:
		return e.tool == "" // with a tool, only a parameter was unlisted
	}
	return policy.Withholds(e.code)
}

// scan passes each event to each, in order. Decoding is most of the work, so
// several workers read a chunk each, a bounded way ahead.
func scan(ctx context.Context, s *store.Store, q audit.Query, each func(*event)) error {
	parts, err := audit.Split(ctx, s, q, chunk)
	if err != nil {
		return err
	}
	type result struct {
		events []event
		err    error
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ahead []chan result
	for ; len(parts) > 0 || len(ahead) > 0; ahead = ahead[1:] {
		for ; len(parts) > 0 && len(ahead) <= min(runtime.GOMAXPROCS(0), maxWorkers); parts = parts[1:] {
			part, done := parts[0], make(chan result, 1)
			ahead = append(ahead, done)
			wg.Go(func() {
				events, err := read(ctx, s, part)
				done <- result{events, err}
			})
		}
		next := <-ahead[0]
		if next.err != nil {
			return next.err
		}
		for i := range next.events {
			each(&next.events[i])
		}
	}
	return nil
}

func read(ctx context.Context, s *store.Store, q audit.Query) (events []event, err error) {
	for m, err := range audit.Search(ctx, s, q) {
		if err != nil {
			return nil, err
		}
		events = append(events, eventOf(m))
	}
	return events, nil
}
