package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

const (
	// maxPending bounds how many questions one grant can put to its person.
	maxPending = 64
	// awaitPoll is how often a waiting call looks for its answer.
	awaitPoll = 100 * time.Millisecond
)

// confirm is step 5. It spends the approval for exactly this action if there is
// one, and otherwise leaves one pending.
func (t *attempt) confirm(tx *store.Tx) error {
	question, err := t.question(tx.Now)
	if err != nil {
		return err
	}
	earlier, err := tx.ApprovalsOfShape(question.Shape)
	if err != nil {
		return err
	}
	for _, a := range earlier {
		status := a.StatusAt(tx.Now)
		open := status == action.Pending || status == action.Approved
		switch {
		case a.Digest == question.Digest && (open || status == action.Rejected && tx.Now.Before(a.Expires)):
			return t.takeAnswer(tx, a)
		case a.Credential == question.Credential && open:
			a.Status = action.Void // its facts or the policy have changed
			if err := tx.PutApproval(a); err != nil {
				return err
			}
		}
	}

	waiting, err := tx.CountPending(question.Credential, tx.Now)
	if err != nil {
		return err
	}
	if waiting >= maxPending {
		t.decision = action.Refuse(action.RateLimited, fmt.Sprintf("%d approvals of this grant are waiting already", waiting))
		return nil
	}
	question.Warnings = append(warnings(earlier), t.earlierRefusals()...)
	t.approval, t.asked = question, true
	return tx.PutApproval(question)
}

func (t *attempt) takeAnswer(tx *store.Tx, a *action.Approval) error {
	t.approval = a
	switch a.Status {
	case action.Approved:
		t.decision.Verdict, t.decision.Reason = action.Allow, "approved by "+a.AnsweredBy
		a.Status, a.ActionID, a.Outcome = action.Spent, t.id, action.Unknown
		return tx.PutApproval(a)
	case action.Rejected:
		t.decision.Verdict, t.decision.Code, t.decision.Reason = action.Deny, action.ApprovalRejected, "rejected by "+a.AnsweredBy
	}
	return nil
}

// question returns the approval that would cover this action and no other.
func (t *attempt) question(now time.Time) (*action.Approval, error) {
	g, call := t.chain[0], &t.in.Call
	a := &action.Approval{
		ID: action.NewID("apr"), Status: action.Pending, Created: now, Expires: now.Add(t.policy.ApprovalLife),
		User: g.User.ID, Issuer: g.User.Issuer, Approver: cmp.Or(t.decision.Approver, g.User.ID),
		Agents: t.chain.Agents(), Host: g.Host, Session: g.Session, Credential: g.ID, Purpose: g.Purpose,
		PolicyVersion: t.policy.Version,
		Kind:          call.Kind, Service: call.Service, Tool: call.Tool, Scope: call.Scope, Resource: call.Resource,
		Reason: loggedText(t.decision.Reason), Shape: t.shape(),
	}
	shown, err := t.shown()
	if err != nil {
		return nil, err
	}
	for _, f := range shown {
		if f.Agent {
			a.AgentWords = append(a.AgentWords, f)
		} else {
			a.Facts = append(a.Facts, f)
		}
	}
	facts, err := a.Facts.MarshalJSON()
	if err != nil {
		return nil, err
	}
	said, err := a.AgentWords.MarshalJSON()
	if err != nil {
		return nil, err
	}
	a.Digest = digest("procura approval v1", a.Shape, a.Credential, a.Resource, a.Approver, a.PolicyVersion, string(facts), string(said))
	return a, nil
}

// shown returns what the person sees: the policy's facts, and then every value
// of the action, each marked by whether the agent chose it.
func (t *attempt) shown() (action.Facts, error) {
	shown, call, tool := slices.Clone(t.decision.Show), &t.in.Call, t.tool()
	if call.Kind == action.HTTP && t.request != nil && !slices.ContainsFunc(shown, func(f action.Fact) bool { return !f.Agent }) {
		shown = append(shown, action.Fact{Name: "Request", Value: t.request.Method + " " + t.request.Path})
	}
	var values action.Facts
	if call.IsShell() {
		values = shellWords(call.ShellArgs(), t.decision.Reason)
	} else if len(call.Args) > 0 {
		if err := values.UnmarshalJSON(call.Args); err != nil {
			return nil, err
		}
	}
	for _, f := range slices.Concat(values, t.agentHeaders(tool)) {
		f.Agent = tool == nil || !slices.ContainsFunc(tool.Set, func(s policy.Setting) bool { return s.Name == f.Name && !s.Value.FromAgent })
		shown = append(shown, f)
	}
	return shown, nil
}

// agentHeaders returns the agent's headers that can change what a request means.
func (t *attempt) agentHeaders(tool *policy.Tool) (headers action.Facts) {
	if t.request == nil || tool == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(t.request.Header)) {
		value := strings.Join(t.request.Header[name], ", ")
		switch {
		case name == "Accept", name == "Accept-Language", name == "User-Agent":
		case name == "Content-Type" && (value == "application/json" || tool.Protocol == policy.Git):
		case slices.ContainsFunc(tool.Set, func(s policy.Setting) bool { return s.In == policy.InHeader && strings.EqualFold(s.Name, name) }):
		default:
			headers = append(headers, action.Fact{Name: "header " + name, Value: value})
		}
	}
	return headers
}

// shape is equal for the same action by the same user, under any grant.
func (t *attempt) shape() string {
	user, call := t.chain[0].User, &t.in.Call
	return digest("procura shape v1", user.Issuer, user.ID, call.Service, call.Tool, call.Resource, string(call.Args), call.BodyHash)
}

// digest hashes its parts, each after its length.
func digest(parts ...string) string {
	h := sha256.New()
	for _, p := range parts {
		fmt.Fprintf(h, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// warnings tells of the latest run and the latest rejection of the same action.
func warnings(earlier []*action.Approval) (lines []string) {
	var ran, rejected bool
	for _, a := range earlier {
		at := a.Created.Format(time.RFC3339)
		switch {
		case a.Status == action.Rejected && !rejected:
			rejected = true
			lines = append(lines, fmt.Sprintf("The same action, asked at %s, was rejected by %s.", at, a.AnsweredBy))
		case a.Status != action.Spent || a.Outcome == action.NotRun || ran:
		case a.Outcome == action.Unknown:
			ran = true
			lines = append(lines, fmt.Sprintf("The same action, asked at %s, was started and its outcome is unknown: it may have run (%s).", at, a.ActionID))
		default:
			ran = true
			lines = append(lines, fmt.Sprintf("The same action, asked at %s, already ran (%s).", at, a.ActionID))
		}
	}
	return lines
}

// Await waits until an approval is no longer pending, or its grant has ended.
// It reports false if ctx ends or the approval expires first.
func (g *Gate) Await(ctx context.Context, id string) bool {
	tick := time.NewTicker(awaitPoll)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-tick.C:
		}
		a, err := g.Store.Approval(id)
		if err != nil || g.Store.Sync() != nil {
			return false
		}
		now := g.Store.Now()
		if status := a.StatusAt(now); status != action.Pending {
			return status != action.Expired
		}
		if chain, err := g.Store.Chain(a.Credential); err != nil || chain.Check(now) != nil {
			return true // the next attempt says why
		}
	}
}

// hashStream reads a streamed body to its end once step 4 has found that an
// approval must cover it, and decides again. No other body is put on disk.
func (t *attempt) hashStream(ctx context.Context) {
	if t.decision.Code != action.InvalidRequest || t.decision.Rule != policy.Unhashed {
		return
	}
	_, _, err := t.action.Body.Peek(policy.MaxBody)
	if err == nil {
		t.in.Call.BodyHash, err = t.action.Body.Spool(ctx, policy.MaxSpooled)
	}
	if err != nil {
		t.decision.Reason += ": " + err.Error()
		return
	}
	t.decide()
}
