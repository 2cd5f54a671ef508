package gate

import (
	"context"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/store"
)

// watchEvery is how often a running action's authority is checked.
const watchEvery = 250 * time.Millisecond

// A permit is an attempt that was allowed and is on disk. Only admit makes one.
type permit struct {
	gate *Gate
	*attempt
}

// watch returns a context that ends, with the refusal as its cause, when the
// action's grant is revoked or expires, or a freeze stops it. From the first
// check on, it also ends with the caller's. The caller calls stop when the
// action is over.
func (p *permit) watch(caller context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(caller))
	if caller.Err() != nil {
		cancel(context.Cause(caller))
	}
	// Most actions are over before the first check, and never get a goroutine.
	timer := time.AfterFunc(watchEvery, func() {
		defer context.AfterFunc(caller, func() { cancel(context.Cause(caller)) })()
		tick := time.NewTicker(watchEvery)
		defer tick.Stop()
		for ctx.Err() == nil {
			if problem := p.recheck(); problem != nil {
				problem.ActionID = p.id
				cancel(problem)
			}
			select {
			case <-ctx.Done():
			case <-tick.C:
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// recheck also refuses when it cannot tell.
func (p *permit) recheck() *action.Problem {
	s := p.gate.Store
	if err := s.Sync(); err != nil {
		return action.AsProblem(err)
	}
	if _, err := p.gate.identify(p.caller); err != nil { // renews the local grant
		return action.AsProblem(err)
	}
	now, err := readStanding(&s.View, p.credential)
	if err != nil {
		return action.AsProblem(err)
	}
	return now.inForce(&p.in.Call, s.Now())
}

// finish logs the outcome with the next batch. status is nil if there was none,
// and failure says what went wrong, if anything.
func (p *permit) finish(outcome action.Outcome, status *int, failure error) {
	entry := &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindOutcome, Of: p.entry.Seq, Outcome: outcome, Status: status}}
	if failure != nil {
		entry.User = p.entry.User // so that erasing a user finds these details
		entry.Details = &audit.Details{Reason: loggedText(failure.Error())}
	}
	_ = entry.Encode() // Append reports it
	p.gate.Store.Later(func(tx *store.Tx) error {
		if p.approval != nil && p.approval.Status == action.Spent {
			p.approval.Outcome = outcome
			if err := tx.PutApproval(p.approval); err != nil {
				return err
			}
		}
		return audit.Append(tx, entry)
	})
}
