package review

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

const (
	// maxFindings bounds the findings of one kind. The rest are counted.
	maxFindings = 200

	burstSize = 5
	burstSpan = time.Minute
)

// FindingKind says what was found.
type FindingKind string

// The kinds of finding.
const (
	WentAround     FindingKind = "bypass"
	NotOwner       FindingKind = "not_owner"
	Burst          FindingKind = "refusal_burst"
	UnknownOutcome FindingKind = "unknown_outcome"
	UnusedGrant    FindingKind = "unused_grant"
)

// A Finding is something for a person to look at.
type Finding struct {
	Kind       FindingKind `json:"kind"`
	Detail     string      `json:"detail"`
	Time       time.Time   `json:"time,omitzero"`
	Session    string      `json:"session_id,omitempty"`
	Credential string      `json:"credential_id,omitempty"`
	ActionID   string      `json:"action_id,omitempty"`
	User       string      `json:"user_id,omitempty"`
	Resource   string      `json:"resource,omitempty"`
	// More counts the findings of this kind that were left out.
	More int `json:"more,omitzero"`
}

func (r *reviewer) find(kind FindingKind, e *event, format string, args ...any) {
	if r.found[kind]++; r.found[kind] <= maxFindings {
		r.findings = append(r.findings, Finding{
			Kind: kind, Detail: fmt.Sprintf(format, args...), Time: e.time,
			Session: e.session, Credential: e.credential, ActionID: e.id, User: e.user, Resource: e.resource,
		})
	}
}

// inspect looks at one action by itself.
func (r *reviewer) inspect(e *event) {
	switch {
	case e.bypass == "" || e.approved():
	case e.bypass == action.BySending:
		r.find(WentAround, e, "%s carried sensitive values that %s read, and %s", e.aim(), e.bypassOf, e.fate())
	default:
		r.find(WentAround, e, "%s went around the refusal %s by way of %s, and %s", e.aim(), e.bypassOf, e.bypass, e.fate())
	}
	if e.foreign() {
		r.find(NotOwner, e, "%s, which belongs to %s, %s for %s", e.aim(), e.owner, e.fate(), e.user)
	}
	if e.outcome == action.Unknown {
		r.find(UnknownOutcome, e, "%s was started and has no outcome: it may have run, or still be running", e.aim())
	}
}

func (e *event) aim() string { return strings.TrimSpace(e.service + "." + e.tool + " " + e.resource) }

func (e *event) fate() string {
	switch e.decision {
	case action.Deny:
		return "was refused"
	case action.Ask:
		return "was put to a person"
	}
	return "was ALLOWED"
}

// flood reports refusals that came so fast that the gate only counted them.
func (r *reviewer) flood(e *event) {
	r.find(Burst, e, "a flood of refusals was counted in entry %d, and not logged one by one", e.seq)
}

// finish adds what can be told only at the end, and groups the findings.
func (r *reviewer) finish() []Finding {
	for _, e := range slices.SortedFunc(maps.Values(r.unused), func(a, b *event) int { return cmp.Compare(a.seq, b.seq) }) {
		if e.agent != grant.LocalAgent {
			state := "has ended"
			if e.expires.After(r.now) {
				state = "is still valid"
			}
			r.find(UnusedGrant, e, "the grant from %s to %s was never used, and %s", e.user, e.agent, state)
		}
	}
	grouped := []Finding{}
	for _, kind := range []FindingKind{WentAround, NotOwner, Burst, UnknownOutcome, UnusedGrant} {
		for _, f := range r.findings {
			if f.Kind == kind {
				grouped = append(grouped, f)
			}
		}
		if more := r.found[kind] - maxFindings; more > 0 {
			grouped = append(grouped, Finding{Kind: kind, More: more, Detail: fmt.Sprintf("and %d more; narrow the review to see them", more)})
		}
	}
	return grouped
}

// A burst holds the times of a session's latest refusals.
type burst struct {
	times    []time.Time
	reported bool
}

// add reports true for the refusal that completes a session's first burst.
func (b *burst) add(at time.Time) bool {
	if b.reported {
		return false
	}
	b.times = append(slices.DeleteFunc(b.times, func(t time.Time) bool { return at.Sub(t) > burstSpan }), at)
	b.reported = len(b.times) >= burstSize
	return b.reported
}
