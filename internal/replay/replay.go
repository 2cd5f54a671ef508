// Package replay decides logged actions again: those of a bundle, offline, or
// the recent ones of the log under a policy that is not yet in force.
package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// An Entry is a line of the log and, for an action, what step 4 read and answered.
type Entry struct {
	Line  audit.Line     `json:"line"`
	Input *policy.Input  `json:"input,omitzero"`
	Ruled action.Verdict `json:"ruled,omitempty"`
}

func entryOf(m *audit.Match) *Entry {
	e := &Entry{Line: m.Line()}
	if m.Details != nil {
		e.Input, e.Ruled = m.Details.Input, m.Details.Ruled
	}
	return e
}

func (e *Entry) isAction() bool {
	return (&audit.Leaf{Kind: e.Line.Kind}).IsAction() || e.Input != nil
}

// Status is how a replayed decision compares with the logged one.
type Status string

// The statuses.
const (
	Same    Status = "same"
	Differs Status = "differs"
	// NotReplayable means that something the decision needs was erased or withheld.
	NotReplayable Status = "not_replayable"
	// NoRule is a refusal that no rule made: a malformed call, a rate limit or a
	// service that could not be reached.
	NoRule Status = "no_rule"
)

// A Result is one action, decided again.
type Result struct {
	Entry    *Entry `json:"-"`
	ActionID string `json:"action_id"`
	User     string `json:"user_id"`
	Service  string `json:"service"`
	Tool     string `json:"tool"`
	// Resource is the resource, or a command's text in quotes.
	Resource string `json:"resource"`
	Status   Status `json:"status"`
	// Logged and Replayed are the verdicts before any person's answer.
	Logged   action.Verdict `json:"logged"`
	Replayed action.Verdict `json:"replayed,omitempty"`
	Reason   string         `json:"reason"`
}

// verdict returns what the gate decided, before a person answered.
func (e *Entry) verdict() action.Verdict {
	l := &e.Line
	answered := l.Decision == action.Allow && l.Confirmation == audit.Confirmed ||
		l.Decision == action.Deny && (l.Code == action.ApprovalRejected || l.Code == action.NoTerminal || l.Code == action.RateLimited && e.Ruled == action.Ask)
	if answered {
		return action.Ask
	}
	return l.Decision
}

// madeByNoRule reports whether the action was refused before step 4, on grounds
// that the log's input does not hold.
func (e *Entry) madeByNoRule() bool {
	if e.Ruled != "" || e.Line.Decision != action.Deny || e.Line.Outcome != action.NotRun {
		return false
	}
	switch e.Line.Code {
	case action.GrantExpired, action.GrantRevoked, action.GrantUsedUp, action.Frozen, action.OutOfScope, action.ReadOnly:
		return false
	case action.NotPermitted:
		return len(e.Input.Call.Args) == 0
	}
	return true
}

// replay decides the entry under p. It was logged under then.
func (e *Entry) replay(then, p *policy.Policy) Result {
	l := &e.Line
	r := Result{Entry: e, ActionID: l.ActionID, User: l.User, Service: l.Audience, Tool: l.Tool, Resource: l.Resource, Logged: e.verdict()}
	if l.Command != nil {
		r.Resource = fmt.Sprintf("%.200q", *l.Command)
	}
	finish := func(status Status, reason string) Result {
		r.Status, r.Reason = status, reason
		return r
	}
	unlisted := l.Code == action.NotListed || l.Code == action.UnknownService
	switch {
	case e.Input == nil:
		return finish(NotReplayable, "its details were erased")
	case e.madeByNoRule() && (p == then || !unlisted || len(e.Input.Chain) == 0 || len(e.Input.Call.Args) > 0):
		return finish(NoRule, l.Reason)
	case !e.consistent():
		return finish(Differs, "its line does not describe its input")
	}
	d, err := p.Again(then, e.input())
	switch r.Replayed = d.Verdict; {
	case err != nil:
		return finish(NotReplayable, err.Error())
	case d.Verdict != r.Logged:
		return finish(Differs, d.Reason)
	case p == then && !e.sameGrounds(p, d):
		return finish(Differs, "on other grounds: "+d.Reason)
	}
	return finish(Same, d.Reason)
}

func (e *Entry) input() *policy.Input {
	in := *e.Input
	if e.Line.Code == action.GrantExpired { // it may have run out on the way to the log
		in.Now = e.Line.Time
	}
	return &in
}

func (e *Entry) consistent() bool {
	l, in := &e.Line, e.Input
	return len(in.Chain) > 0 && !slices.Contains(in.Chain, nil) &&
		l.User == in.Chain[0].User.ID && l.Agent == in.Chain[0].Agent && l.Credential == in.Chain[0].ID &&
		l.Audience == in.Call.Service && l.Tool == in.Call.Tool && l.Scope == in.Call.Scope && l.Resource == in.Call.Resource &&
		(len(in.Call.Args) == 0 || bytes.Equal(compact(l.Args), compact(in.Call.Args))) &&
		(e.Ruled == "" && l.Decision == action.Deny || e.Ruled == e.verdict())
}

func (e *Entry) sameGrounds(p *policy.Policy, d action.Decision) bool {
	var way action.Way
	if b := p.Bypass(e.Input); b != nil {
		way = b.Way
	}
	return way == e.Line.Bypass && (d.Verdict != action.Deny || d.Code == e.Line.Code && (e.Ruled == "" || d.Rule == e.Line.Rule))
}

// Replay decides each action of the bundle again, under the policy of its time
// or, unless it is nil, under other.
func (b *Bundle) Replay(other *policy.Policy) []Result {
	results := []Result{}
	for _, e := range b.Entries {
		if !e.isAction() {
			continue
		}
		then := b.policies[e.Line.PolicyVersion]
		if other == nil {
			results = append(results, e.replay(then, then))
			continue
		}
		r := e.replay(then, other)
		if r.Replayed != "" && namesPeople(then, &e.Input.Call) {
			r.Status, r.Replayed, r.Reason = NotReplayable, "", "its rules name people, who have other names in a bundle"
		}
		results = append(results, r)
	}
	return results
}

// namesPeople reports whether a pseudonym is in the rules for a call.
func namesPeople(p *policy.Policy, call *policy.Call) bool {
	var rules []*policy.Expr
	for _, role := range p.Roles {
		rules = append(rules, role.When)
	}
	if t := p.ToolOf(*call); t != nil {
		rules = append(append(rules, t.When...), t.Ask)
	}
	return slices.ContainsFunc(rules, func(e *policy.Expr) bool { return e != nil && strings.Contains(e.Source, pseudonymPrefix) })
}

// DryRun yields each action that q selects, as next would decide it. An error
// ends the sequence.
func DryRun(ctx context.Context, s *store.Store, q audit.Query, next *policy.Policy) iter.Seq2[Result, error] {
	q.Kinds = []action.Kind{action.HTTP, action.MCP, action.Command, action.File}
	return func(yield func(Result, error) bool) {
		versions := versions{next.Version: next}
		for m, err := range audit.Search(ctx, s, q) {
			var then *policy.Policy
			if err == nil {
				then, err = versions.get(s, m.PolicyVersion)
			}
			if err != nil {
				yield(Result{}, err)
				return
			}
			if !yield(entryOf(m).replay(then, next), nil) {
				return
			}
		}
	}
}

// versions holds the policies that have been read from the store.
type versions map[string]*policy.Policy

func (v versions) get(s *store.Store, version string) (p *policy.Policy, err error) {
	if v[version] != nil {
		return v[version], nil
	}
	if p, err = s.PolicyAt(version); errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("the log names the policy %s, which the store does not have; run `procura audit verify`", version)
	}
	v[version] = p
	return p, err
}
