package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// errStale sends an attempt back to step 1, because what it was examined under
// no longer holds. maxRestarts bounds how often.
var errStale = errors.New("the policy or the grant kept changing during the call")

const maxRestarts = 8

// An attempt is one action on its way through the gate. It ends as one entry.
type attempt struct {
	id     string
	caller Caller
	action *action.Action

	credential string // empty if the token is unknown
	standing
	in       policy.Input
	request  *policy.Request
	mismatch *action.Problem // why step 2 found no tool, or the call came too fast

	recalled standing // what bypass was worked out under
	bypass   *action.Bypass
	watching

	vetted   bool           // steps 1 and 2 passed
	ruled    action.Verdict // step 4's own answer, if it ran
	decision action.Decision
	answer   Answer
	approval *action.Approval
	asked    bool // the approval is new
	entry    audit.Entry
}

// standing is what can change while an action is examined, or runs.
type standing struct {
	policy  *policy.Policy
	chain   grant.Chain
	freezes []grant.Freeze
	history *action.History
}

// same reports whether step 4 would read the same of both.
func (s *standing) same(other *standing) bool {
	return s.history == other.history && slices.Equal(s.chain, other.chain) && slices.Equal(s.freezes, other.freezes)
}

// admit is steps 1 to 6. Whatever it returns, a permit or a refusal, is on
// disk, except that a flood of refusals is counted; if the log cannot be
// written, nothing is admitted.
func (g *Gate) admit(ctx context.Context, c Caller, a *action.Action) (*permit, error) {
	t, err := g.try(ctx, c, a)
	switch {
	case err != nil:
		return nil, err
	case t.decision.Verdict != action.Allow:
		return nil, t.problem()
	}
	return &permit{gate: g, attempt: t}, nil
}

// try returns the attempt that settled the action.
func (g *Gate) try(ctx context.Context, c Caller, a *action.Action) (*attempt, error) {
	for restarts := 0; ; {
		t, begun := &attempt{id: action.NewID("act"), caller: c, action: a}, time.Now()
		err := g.examine(ctx, t)
		if err == nil {
			t.prompt()
			err = g.Store.Update(func(tx *store.Tx) error { return g.settle(tx, t) })
		}
		if g.observe(t, begun, err); err == nil {
			g.announce(t)
		}
		switch {
		case errors.Is(err, errStale) && restarts < maxRestarts:
			restarts++
		case errors.Is(err, errPreviewed):
			return nil, err
		case err != nil:
			return nil, action.Problemf(action.Unavailable, "nothing was done, because it could not be checked and logged: %v", err)
		case t.decision.Verdict == action.Ask && t.approval != nil && c.Waiting != nil:
			c.Waiting(t.problem())
			if !g.Await(ctx, t.approval.ID) {
				return t, nil
			}
		default:
			return t, nil
		}
	}
}

// examine is steps 1 to 4. It holds no lock, so settle checks its premises again.
func (g *Gate) examine(ctx context.Context, t *attempt) (err error) {
	if t.credential, err = g.identify(t.caller); err != nil {
		return err
	}
	if err := t.load(&g.Store.View); err != nil {
		return err
	}
	t.in.Now = g.Store.Now()
	t.match()
	t.mismatch = cmp.Or(g.tooFast(&t.standing, t.in.Now), t.mismatch)
	if err := g.loadWatchKey(t); err != nil {
		return err
	}
	t.recall()
	if t.decision, t.vetted = t.vet(t.in.Now); !t.vetted {
		return nil
	}
	found, err := g.lookUp(ctx, t)
	if found {
		t.decide()
		t.hashStream(ctx)
	}
	if t.decision.Verdict == action.Allow { // settle seldom changes that, and holds the lock the shorter
		t.entry = t.toEntry(g.process)
		return t.entry.Encode()
	}
	return err
}

// settle is steps 5 and 6, under the lock on the log's head. A revocation, a
// freeze or a new policy is therefore either before this entry, and holds for
// it, or after it.
func (g *Gate) settle(tx *store.Tx, t *attempt) error {
	examined := t.policy
	if err := t.load(&tx.View); err != nil {
		return err
	}
	if t.policy.Version != examined.Version || t.watchKey == nil && t.history != nil && len(t.history.Read) > 0 {
		return errStale
	}
	changed := !t.recalled.same(&t.standing)
	if changed {
		t.recall()
	}
	switch refusal, ok := t.vet(tx.Now); {
	case !ok:
		t.decision, t.ruled = refusal, ""
	case !t.vetted:
		return errStale
	case t.ruled != "" && changed:
		t.decide()
	}

	if t.decision.Verdict == action.Ask {
		if err := t.askPerson(tx); err != nil {
			return err
		}
	}
	if t.decision.Verdict == action.Allow {
		if t.caller.advised != nil && t.caller.advised.Preview {
			return errPreviewed
		}
		if err := countUse(tx, t.chain); err != nil {
			return err
		}
	}
	if changed || t.entry.Decision != action.Allow || t.decision.Verdict != action.Allow {
		t.entry = t.toEntry(g.process)
	}
	if g.inFlood(t, tx.Now) {
		return nil
	}
	if err := t.remember(tx); err != nil {
		return err
	}
	return audit.Append(tx, &t.entry)
}

// load reads the attempt's standing.
func (t *attempt) load(v *store.View) (err error) {
	if t.standing, err = readStanding(v, t.credential); err != nil {
		return err
	}
	t.in.Chain = t.chain
	if t.history != nil {
		t.in.History = *t.history
	}
	return nil
}

func readStanding(v *store.View, credential string) (s standing, err error) {
	if s.policy, err = v.Policy(); err != nil || credential == "" {
		return s, err
	}
	if s.chain, err = v.Chain(credential); err != nil {
		return s, fmt.Errorf("reading the grant: %w", err)
	}
	if s.freezes, err = v.Freezes(); err != nil {
		return s, err
	}
	s.history, err = v.History(s.chain[0])
	return s, err
}

// match is the first half of step 2. Nothing that an unknown caller sends is parsed.
func (t *attempt) match() {
	a := t.action
	if t.credential == "" {
		t.in.Call = policy.Call{Kind: a.Kind, Door: a.Door, Service: a.Service, Resource: a.Path}
		return
	}
	t.in.Call, t.request, t.mismatch = t.policy.Match(a, t.chain, t.in.Now)
}

// vet is the verdict of steps 1 and 2: everything that needs no record.
func (t *attempt) vet(now time.Time) (refusal action.Decision, ok bool) {
	if p := cmp.Or(t.inForce(&t.in.Call, now), t.chain.UsedUp(), t.mismatch); p != nil {
		return action.Refuse(p.Code, p.Detail), false
	}
	return t.policy.Permits(&t.in)
}

// decide is step 4.
func (t *attempt) decide() {
	t.decision = t.policy.Decide(&t.in)
	t.ruled = t.decision.Verdict
}

// inForce refuses unless the chain is alive and no freeze stops the call.
func (s *standing) inForce(call *policy.Call, now time.Time) *action.Problem {
	if len(s.chain) == 0 {
		return errUnknownToken()
	}
	if p := s.chain.Check(now); p != nil {
		return p
	}
	for _, f := range s.freezes {
		if f.Stops(call.Service, call.Tool, call.Scope, call.Effect) {
			return action.Problemf(action.Frozen, "the owner has frozen %s", f)
		}
	}
	return nil
}

// countUse counts an admitted action against every ancestor that has a limit.
func countUse(tx *store.Tx, chain grant.Chain) error {
	for _, g := range chain {
		if g.Uses > 0 {
			if err := tx.UseGrant(g.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
