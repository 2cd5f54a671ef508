// Package audit is the log: append-only entries in a Merkle tree.
//
// # Format, version 1
//
// An entry is a leaf and its details, each one JSON object in UTF-8.
//
// The leaf, [Leaf], says who did what and how it was decided. It holds only
// identifiers and names, never an agent's or a service's text. Its exact bytes
// are record seq-1 of an RFC 6962 tree, hashed as golang.org/x/mod/sumdb/tlog
// does. Readers ignore members that they do not know.
//
// The details, [Details], hold the rest, and a random salt. The leaf's member
// "details" is the SHA-256 of their exact bytes, in hex. They can be erased: the
// tree still verifies, and the salt leaves nothing to guess them from.
//
// An action's outcome is a later entry of kind "outcome", whose member "of" is
// the action's seq.
package audit

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

// Format is the version of the leaves that this binary writes.
const Format = 1

// The kinds of entry that are not actions.
const (
	KindOutcome    action.Kind = "outcome"
	KindGrant      action.Kind = "grant"
	KindApproval   action.Kind = "approval"
	KindRevocation action.Kind = "revocation"
	KindFreeze     action.Kind = "freeze"
	KindPolicy     action.Kind = "policy"
	KindSecret     action.Kind = "secret"
	KindNote       action.Kind = "note"
	KindErasure    action.Kind = "erasure"
)

// The values of human_confirmation.
const (
	NotRequired = "not_required"
	Awaited     = "pending"
	Confirmed   = "approved_this_action"
	Declined    = "rejected"
)

// A Leaf is the part of an entry that is kept for good.
type Leaf struct {
	Format int         `json:"v,omitzero"`
	Seq    int64       `json:"seq,omitzero"`
	Time   time.Time   `json:"time,omitzero"`
	Kind   action.Kind `json:"kind"`
	// Event says what happened in an entry that is not an action.
	Event    string `json:"event,omitempty"`
	ActionID string `json:"action_id,omitempty"`

	User       string `json:"user_id,omitempty"`
	Issuer     string `json:"user_issuer,omitempty"`
	Agent      string `json:"agent_id,omitempty"`
	Instance   string `json:"agent_instance,omitempty"`
	Session    string `json:"session_id,omitempty"`
	Credential string `json:"credential_id,omitempty"`
	// Host is the application that minted the grant, or else the process in
	// which the gate ran.
	Host string `json:"host,omitempty"`
	// By is who made a change: the owner, a host, a person or a parent grant.
	By              string    `json:"by,omitempty"`
	Expires         time.Time `json:"expires_at,omitzero"`
	DelegatedBy     string    `json:"delegated_by,omitempty"`
	DelegationScope []string  `json:"delegation_scope,omitempty"`
	Depth           int       `json:"depth,omitzero"`

	Door          string `json:"door,omitempty"`
	Audience      string `json:"audience,omitempty"`
	Tool          string `json:"tool,omitempty"`
	Scope         string `json:"scope,omitempty"`
	PolicyVersion string `json:"policy_version,omitempty"`
	// Class is a command's class.
	Class string `json:"class,omitempty"`

	Decision     action.Verdict `json:"decision,omitempty"`
	Code         action.Code    `json:"code,omitempty"`
	Rule         string         `json:"rule,omitempty"`
	Confirmation string         `json:"human_confirmation,omitempty"`
	ApprovalID   string         `json:"approval_id,omitempty"`
	// Bypass marks a way around a refusal, and BypassOf is the action that was
	// refused, or that read the sensitive values.
	Bypass   action.Way `json:"bypass,omitempty"`
	BypassOf string     `json:"bypass_of,omitempty"`

	Of int64 `json:"of,omitzero"`
	// Outcome is on an action's own leaf only when no outcome entry is due.
	Outcome action.Outcome `json:"outcome,omitempty"`
	// Status is the HTTP status or the exit code.
	Status *int `json:"status,omitzero"`

	// Before is on an erasure, which covers the details of the entries with a
	// lower seq: those of User, or all of them if it names none.
	Before int64 `json:"before,omitzero"`

	DetailsHash string `json:"details,omitempty"`
}

// IsAction tells an attempt from the entries that record changes and outcomes.
func (l *Leaf) IsAction() bool {
	return l.Kind == action.HTTP || l.Kind == action.MCP || l.Kind == action.Command || l.Kind == action.File
}

// Details are the part of an entry that can be erased.
type Details struct {
	Salt   string       `json:"salt"`
	Reason string       `json:"reason,omitempty"`
	Facts  action.Facts `json:"facts,omitzero"`
	// Input is what step 4 needs to run again, and Ruled is what it answered,
	// before any approval. Ruled is empty if an earlier step refused.
	Input *policy.Input  `json:"input,omitzero"`
	Ruled action.Verdict `json:"ruled,omitempty"`
	// TraceID is the caller's W3C trace id.
	TraceID string `json:"trace_id,omitempty"`
	// Data is the subject of an entry that is not an action, such as the grant.
	Data jsontext.Value `json:"data,omitzero"`
}

// An Entry is a leaf and its details, which may be nil.
type Entry struct {
	Leaf
	Details *Details

	// leaf and details are set by Encode.
	leaf, details []byte
}

// About returns a leaf that names a grant and everyone behind it.
func About(kind action.Kind, g *grant.Grant) Leaf {
	return Leaf{
		Kind:            kind,
		User:            g.User.ID,
		Issuer:          g.User.Issuer,
		Agent:           g.Agent,
		Instance:        g.Instance,
		Session:         g.Session,
		Credential:      g.ID,
		Host:            g.Host,
		Expires:         g.Expires,
		DelegatedBy:     g.Parent,
		DelegationScope: g.Scopes,
		Depth:           g.Depth,
	}
}
