package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// A Request is an agent's wish for more authority.
type Request struct {
	Scopes   grant.Patterns `json:"scopes,omitempty"`
	Services grant.Patterns `json:"services,omitempty"`
	Why      string         `json:"why,omitempty"`
}

// Request asks the grant's user to widen it. It returns nil once the grant holds
// what is asked for. Nobody is asked for what could not be given.
func (g *Gate) Request(ctx context.Context, c Caller, r Request) error {
	for {
		var waits *action.Problem
		t := &attempt{}
		err := g.asAgent(c, audit.KindGrant, func(tx *store.Tx, s *standing) (err error) {
			waits, err = s.ask(tx, r, t)
			return err
		})
		if err != nil || waits == nil {
			return err
		}
		if g.announce(t); c.Waiting == nil {
			return waits
		}
		if c.Waiting(waits); !g.Await(ctx, waits.ApprovalID) {
			return waits
		}
	}
}

// ask leaves an approval pending, unless the grant already holds all of r.
func (s *standing) ask(tx *store.Tx, r Request, t *attempt) (waits *action.Problem, err error) {
	if err := r.check(); err != nil {
		return nil, action.Problemf(action.InvalidRequest, "%v", err)
	}
	own := s.chain[0]
	r.Scopes, r.Services = slices.DeleteFunc(slices.Clone(r.Scopes), own.Scopes.Match), slices.DeleteFunc(slices.Clone(r.Services), own.Services.Match)
	if len(r.Scopes)+len(r.Services) == 0 {
		return nil, nil
	}
	if _, err := s.widened(r, tx.Now); err != nil {
		return nil, err
	}

	*t = attempt{standing: *s, decision: action.Decision{Verdict: action.Ask, Reason: "the agent asks for more authority, for as long as its grant lasts"}}
	for name, patterns := range map[string]grant.Patterns{"scopes": r.Scopes, "services": r.Services} {
		if len(patterns) > 0 {
			t.decision.Show = append(t.decision.Show, action.Fact{Name: name, Value: patterns})
		}
	}
	slices.SortFunc(t.decision.Show, func(a, b action.Fact) int { return cmp.Compare(a.Name, b.Name) })
	t.in.Call = policy.Call{
		Kind: audit.KindGrant, Service: "procura", Tool: "request", Scope: strings.Join(r.Scopes, " "), Resource: own.ID,
		BodyHash: digest(fmt.Sprintf("%q %q", r.Scopes, r.Services)),
	}
	if t.in.Call.Args, err = json.Marshal(Request{Why: strings.ToValidUTF8(loggedText(r.Why), "�")}); err != nil {
		return nil, err
	}
	if err := t.confirm(tx); err != nil {
		return nil, err
	}
	if t.decision.Verdict != action.Ask {
		return nil, t.problem()
	}
	waits = t.problem()
	waits.Detail = "the request waits for the user's answer: " + t.howToAnswer()
	if !t.asked {
		return waits, nil // it is in the log already
	}
	leaf := audit.About(audit.KindGrant, own)
	leaf.Event, leaf.By, leaf.Decision, leaf.ApprovalID = "requested", own.ID, action.Ask, t.approval.ID
	r.Why = loggedText(r.Why)
	return waits, audit.Record(tx, leaf, t.decision.Reason, r)
}

func (r Request) check() error {
	if len(r.Scopes)+len(r.Services) == 0 || strings.TrimSpace(r.Why) == "" {
		return errors.New("a request names scopes or services, and says why")
	}
	return grant.Spec{Scopes: r.Scopes, Services: r.Services, Purpose: r.Why}.Check()
}

// widened returns the grant with r added, if the user, the agent and every
// ancestor may hold that.
func (s *standing) widened(r Request, now time.Time) (*grant.Grant, error) {
	wide := *s.chain[0]
	wide.Scopes, wide.Services = slices.Concat(wide.Scopes, r.Scopes), slices.Concat(wide.Services, r.Services)
	for _, g := range s.chain[1:] {
		if beyond := cmp.Or(r.Scopes.Beyond(g.Scopes), r.Services.Beyond(g.Services)); beyond != "" {
			return nil, action.Problemf(action.OutOfScope, "%s is wider than the grant of %s, which has to ask for it first", beyond, g.Agent)
		}
	}
	if err := s.policy.MayHold(&wide, now); err != nil {
		return nil, action.Problemf(action.OutOfScope, "%v", err)
	}
	return &wide, nil
}

// Widen spends the yes to a request: it adds to the grant what the person was shown.
func Widen(tx *store.Tx, a *action.Approval) error {
	var r Request
	shown, err := a.Facts.MarshalJSON()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(shown, &r); err != nil {
		return err
	}
	s, err := readStanding(&tx.View, a.Credential)
	if err != nil {
		return err
	}
	wide, err := s.widened(r, tx.Now)
	if err != nil {
		return err
	}
	a.Status, a.Outcome = action.Spent, action.Done
	if err := errors.Join(tx.UpdateGrant(wide), tx.PutApproval(a)); err != nil {
		return err
	}
	leaf := audit.About(audit.KindGrant, wide)
	leaf.Event, leaf.By, leaf.ApprovalID, leaf.Confirmation = "widened", a.AnsweredBy, a.ID, audit.Confirmed
	return audit.Record(tx, leaf, "widened by "+a.AnsweredBy, wide)
}

// AwaitOwn waits, until ctx ends, for the answer to one of the caller's
// approvals, and returns its status.
func (g *Gate) AwaitOwn(ctx context.Context, c Caller, id string) (action.Status, error) {
	_, chain, err := g.Identify(c)
	if err != nil {
		return "", err
	}
	a, err := g.Store.Approval(id)
	if errors.Is(err, store.ErrNotFound) || err == nil && a.Credential != chain[0].ID {
		return "", action.Problemf(action.NotFound, "this grant has no approval %.100q", id)
	}
	if err != nil {
		return "", err
	}
	g.Await(ctx, id)
	if a, err = g.Store.Approval(id); err != nil {
		return "", err
	}
	return a.StatusAt(g.Store.Now()), nil
}
