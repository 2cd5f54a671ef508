package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
)

// Limits on text from a caller, as it is logged.
const (
	maxLoggedName = 64
	maxLoggedText = 2048
)

// toEntry returns the attempt as the log keeps it.
func (t *attempt) toEntry(process string) audit.Entry {
	call, d := &t.in.Call, t.decision
	leaf := audit.Leaf{Kind: call.Kind}
	if len(t.chain) > 0 {
		leaf = audit.About(call.Kind, t.chain[0])
	}
	leaf.ActionID, leaf.Host = t.id, cmp.Or(leaf.Host, process)
	leaf.Instance = cmp.Or(loggedName(t.caller.Instance), leaf.Instance)
	leaf.Door, leaf.Audience, leaf.Tool, leaf.Scope = call.Door, loggedName(call.Service), loggedName(call.Tool), call.Scope
	leaf.PolicyVersion, leaf.Decision, leaf.Code, leaf.Rule = t.policy.Version, d.Verdict, d.Code, d.Rule
	leaf.Confirmation = t.confirmation()
	if t.approval != nil {
		leaf.ApprovalID = t.approval.ID
	}
	if d.Verdict != action.Allow {
		leaf.Outcome = action.NotRun
	}

	if t.bypass != nil {
		leaf.Bypass, leaf.BypassOf = t.bypass.Way, t.bypass.Of
	}

	in := t.policy.Logged(&t.in)
	in.Call.Service, in.Call.Tool, in.Call.Resource = leaf.Audience, leaf.Tool, loggedText(call.Resource)
	if args, found := redact.KeysInJSON(in.Call.Args); found {
		in.Call.Args, in.Withheld = args, append(in.Withheld, "args")
	}
	facts := t.policy.LoggedFacts(*call, slices.Concat(d.Log, d.Show))
	for i, f := range facts {
		if !f.Agent {
			continue
		}
		text := f.Text()
		if logged := loggedText(text); logged != text {
			facts[i].Value = logged
		}
	}
	details := &audit.Details{Reason: loggedText(d.Reason), Facts: facts, Input: in, Ruled: t.ruled, TraceID: t.trace().ID}
	t.hideWatched(details)
	entry := audit.Entry{Leaf: leaf, Details: details}
	if call.IsShell() {
		t.describeShell(&entry)
	}
	return entry
}

func (t *attempt) confirmation() string {
	switch {
	case t.approval == nil:
		return audit.NotRequired
	case t.decision.Verdict == action.Allow:
		return audit.Confirmed
	case t.decision.Verdict == action.Deny:
		return audit.Declined
	}
	return audit.Awaited
}

// loggedName returns s if it can pass for a name, since a leaf is never erased.
func loggedName(s string) string {
	plain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-_.:/", r)
	}
	if len(s) > maxLoggedName || strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }) || redact.Keys(s) != s {
		return "?"
	}
	return s
}

// loggedText returns a caller's text without what looks like a key, and cut short.
func loggedText(s string) string {
	if s = redact.Keys(s[:min(len(s), 4*maxLoggedText)]); len(s) > maxLoggedText {
		return s[:maxLoggedText] + "…"
	}
	return s
}

// howToAnswer names the command or the page for the attempt's approval.
func (t *attempt) howToAnswer() string {
	if s := t.policy.SignIn; s != nil && t.approval.Issuer == s.Issuer {
		return s.URL + policy.ConsolePath + "#/approvals/" + t.approval.ID
	}
	return "procura approve " + t.approval.ID
}

// problem returns what the caller is told when the attempt got no permit.
func (t *attempt) problem() *action.Problem {
	call, d := &t.in.Call, t.decision
	p := action.Problemf(d.Code, "%s", loggedText(d.Reason))
	switch {
	case d.Verdict == action.Ask && call.IsShell():
		p = action.Problemf(action.ApprovalRequired, "it %s, and waits for a person's approval: %s", p.Detail, t.howToAnswer())
	case d.Verdict == action.Ask && call.IsTunnel():
		p = action.Problemf(action.ApprovalRequired, "a connection to %s waits for a person's approval: %s", call.Resource, t.howToAnswer())
	case d.Verdict == action.Ask:
		p = action.Problemf(action.ApprovalRequired, "%s on %s waits for a person's approval: %s", call.Tool, call.Service, t.howToAnswer())
	case d.Code == action.NotPermitted:
		p.Detail = fmt.Sprintf("%s is not permitted here, or what it names does not exist", call.Tool)
	case d.Code == action.LookupFailed:
		p.Detail = fmt.Sprintf("%s could not be checked against the service's records; the log says why", call.Tool)
	}
	if tool := t.tool(); tool != nil && len(tool.Instead) > 0 && d.Verdict == action.Deny {
		p.Next = "You may use " + strings.Join(tool.Instead, " or ") + " instead. Otherwise: " + p.Next
	}
	p.ActionID = t.id
	if t.approval != nil {
		p.ApprovalID = t.approval.ID
	}
	return p
}

// tool returns the tool that the attempt was matched to, or nil.
func (t *attempt) tool() *policy.Tool {
	service, problem := t.policy.Service(t.in.Call.Service)
	if problem != nil {
		return nil
	}
	return service.Tool(t.in.Call.Tool)
}
