package audit

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// A Line is an entry as `procura audit` prints it. In JSON an action's line has
// every member that is not marked omitzero, and other lines only those with a value.
type Line struct {
	Seq      int64       `json:"seq"`
	Time     time.Time   `json:"time"`
	Kind     action.Kind `json:"kind"`
	Event    string      `json:"event,omitzero"`
	ActionID string      `json:"action_id"`

	User       string `json:"user_id"`
	Issuer     string `json:"user_issuer"`
	Agent      string `json:"agent_id"`
	Instance   string `json:"agent_instance"`
	Session    string `json:"session_id"`
	Credential string `json:"credential_id"`
	// Agents is the chain that acts, the acting agent first.
	Agents  []string `json:"agent_chain"`
	Host    string   `json:"host"`
	By      string   `json:"by,omitzero"`
	Door    string   `json:"door"`
	TraceID string   `json:"trace_id,omitzero"`

	Audience        string     `json:"audience"`
	Scope           string     `json:"scope"`
	Resource        string     `json:"resource"`
	PolicyVersion   string     `json:"policy_version"`
	Purpose         string     `json:"purpose"`
	Expires         *time.Time `json:"expires_at"`
	DelegatedBy     *string    `json:"delegated_by"`
	DelegationScope []string   `json:"delegation_scope"`
	Depth           int        `json:"depth"`

	Tool    string         `json:"tool"`
	Command *string        `json:"command,omitzero"`
	Class   *string        `json:"class,omitzero"`
	Args    jsontext.Value `json:"args"`
	Facts   action.Facts   `json:"facts"`

	Decision     action.Verdict `json:"decision"`
	Code         action.Code    `json:"code"`
	Rule         string         `json:"rule"`
	Reason       string         `json:"reason"`
	Confirmation string         `json:"human_confirmation"`
	ApprovalID   string         `json:"approval_id"`
	Bypass       action.Way     `json:"bypass,omitzero"`
	BypassOf     string         `json:"bypass_of,omitzero"`

	Executed *bool          `json:"executed"`
	Outcome  action.Outcome `json:"outcome"`
	Status   *int           `json:"status"`
	// Error is what went wrong while the action ran.
	Error string `json:"error,omitzero"`

	Before int64          `json:"before,omitzero"`
	Data   jsontext.Value `json:"data,omitzero"`
	Erased bool           `json:"erased,omitzero"`
}

// MarshalJSONTo implements json.MarshalerTo.
func (l Line) MarshalJSONTo(enc *jsontext.Encoder) error {
	type plain Line
	isAction := (&Leaf{Kind: l.Kind}).IsAction()
	line, err := json.Marshal((*plain)(&l), lenient, json.OmitZeroStructFields(!isAction))
	if err != nil {
		return err
	}
	return enc.WriteValue(line)
}

// Ended returns what became of an action, and its status if it has one.
func (m *Match) Ended() (action.Outcome, *int) {
	if m.Result != nil {
		return m.Result.Outcome, m.Result.Status
	}
	return cmp.Or(m.Outcome, action.Unknown), m.Status
}

// Line returns the match as it is printed.
func (m *Match) Line() Line {
	l := Line{
		Seq: m.Seq, Time: m.Time, Kind: m.Kind, Event: m.Event, ActionID: m.ActionID,
		User: m.User, Issuer: m.Issuer, Agent: m.Agent, Instance: m.Instance, Session: m.Session, Credential: m.Credential,
		Host: m.Host, By: m.By, Door: m.Door, Audience: m.Audience, Scope: m.Scope, PolicyVersion: m.PolicyVersion,
		DelegationScope: m.DelegationScope, Depth: m.Depth, Tool: m.Tool, Decision: m.Decision, Code: m.Code, Rule: m.Rule,
		Confirmation: m.Confirmation, ApprovalID: m.ApprovalID, Before: m.Before, Erased: m.Erased,
		Bypass: m.Bypass, BypassOf: m.BypassOf,
	}
	if !m.Expires.IsZero() {
		l.Expires = &m.Expires
	}
	if m.DelegatedBy != "" {
		l.DelegatedBy = &m.DelegatedBy
	}
	if m.Details != nil {
		l.addDetails(m.Details)
	}
	if m.IsAction() {
		l.addAction(m)
	}
	return l
}

func (l *Line) addDetails(d *Details) {
	l.Reason, l.Facts, l.Data, l.TraceID = d.Reason, d.Facts, d.Data, d.TraceID
	var granted grant.Grant
	if l.Kind == KindGrant && json.Unmarshal(d.Data, &granted, lenient) == nil {
		l.Purpose = granted.Purpose
	}
	if d.Input == nil {
		return
	}
	l.Resource, l.Args = d.Input.Call.Resource, d.Input.Call.Args
	for _, g := range d.Input.Chain {
		l.Agents, l.Purpose = append(l.Agents, g.Agent), cmp.Or(l.Purpose, g.Purpose)
	}
}

func (l *Line) addAction(m *Match) {
	l.Outcome, l.Status = m.Ended()
	if l.Outcome == action.Done || l.Outcome == action.NotRun {
		l.Executed = new(l.Outcome == action.Done)
	}
	if m.Result != nil && m.Result.Details != nil {
		l.Error = m.Result.Details.Reason
	}
	if len(l.Args) == 0 && m.Details != nil {
		l.Args = jsontext.Value("{}")
	}
	if m.Kind == action.Command {
		l.Command, l.Class = new(""), &m.Class
		if m.Details != nil && m.Details.Input != nil {
			*l.Command = m.Details.Input.Call.ShellArgs().Command
		}
	}
}
