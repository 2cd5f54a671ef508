package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/store"
)

// An Adviser decides about commands and files, and leaves executing to the
// caller. It is a [Gate], or the client of a gate elsewhere.
type Adviser interface {
	ShellSettings(context.Context, Caller) (policy.Shell, error)
	Advise(context.Context, Caller, *Proposal) (*Advice, error)
	Report(context.Context, Caller, *Result) error
}

// A Proposal is a classified command, or use of files, that its caller would execute.
type Proposal struct {
	// Door is hook or exec.
	Door   string           `json:"door"`
	Tool   string           `json:"tool"`
	Args   action.ShellArgs `json:"args"`
	Client Client           `json:"client,omitzero"`
	// ClientAsks says that the coding agent puts a question to its person itself.
	ClientAsks bool `json:"client_asks,omitzero"`
	// Preview says that the command will come again through Exec, which decides.
	// If it would be allowed, nothing is logged or spent now.
	Preview bool `json:"preview,omitzero"`
}

// A Client is a coding agent's account of who is acting. It is logged, and
// carries no authority.
type Client struct {
	Name     string `json:"name"`
	Session  string `json:"session,omitempty"`
	SubAgent string `json:"sub_agent,omitempty"`
}

// Advice is allow, or ask if the client asks. A refusal is an error instead.
type Advice struct {
	Verdict action.Verdict `json:"decision"`
	Reason  string         `json:"reason"`
	// Confirmed says that a person approved this very action.
	Confirmed  bool   `json:"confirmed,omitzero"`
	ActionID   string `json:"action_id,omitempty"`
	Seq        int64  `json:"seq,omitzero"`
	ApprovalID string `json:"approval_id,omitempty"`
}

// A Result is what became of an action that was handed off. With no outcome it
// is still running, and its caller must stop it if Report refuses.
type Result struct {
	ActionID string         `json:"action_id"`
	Seq      int64          `json:"seq"`
	Outcome  action.Outcome `json:"outcome,omitempty"`
	Status   *int           `json:"status,omitzero"`
	Error    string         `json:"error,omitempty"`
}

// An Answer is what came of a question on the caller's terminal.
type Answer int

// The answers. The zero value means that no question was put.
const (
	Yes Answer = iota + 1
	No
	NoTerminal
)

// errPreviewed undoes the transaction of a preview that would be allowed.
var errPreviewed = errors.New("the preview would be allowed")

// ShellSettings returns what a caller needs in order to classify. An unknown
// caller learns nothing, and goes on to a refusal that is logged.
func (g *Gate) ShellSettings(_ context.Context, c Caller) (policy.Shell, error) {
	if c.LocalUser == "" {
		if err := g.Store.Sync(); err != nil {
			return policy.Shell{}, err
		}
		if credential, err := g.identify(c); err != nil || credential == "" {
			return policy.Shell{Approval: policy.Dangerous}, err
		}
	}
	p, err := g.Store.Policy()
	if err != nil {
		return policy.Shell{}, err
	}
	return p.Shell, nil
}

// Advise admits a command or a use of files, and logs it as handed off.
func (g *Gate) Advise(ctx context.Context, c Caller, p *Proposal) (*Advice, error) {
	if p.Door != "hook" && p.Door != "exec" {
		return nil, action.Problemf(action.InvalidRequest, "the door must be hook or exec")
	}
	c.advised, c.client = p, p.Client
	t, err := g.try(ctx, c, p.action())
	switch {
	case errors.Is(err, errPreviewed):
		return &Advice{Verdict: action.Allow, Reason: "goes through procura exec"}, nil
	case err != nil:
		return nil, err
	case t.decision.Verdict == action.Deny, t.decision.Verdict == action.Ask && !p.ClientAsks:
		return nil, t.problem()
	}
	return &Advice{
		Verdict: t.decision.Verdict, Reason: loggedText(t.decision.Reason), Confirmed: t.entry.Confirmation == audit.Confirmed,
		ActionID: t.id, Seq: t.entry.Seq, ApprovalID: t.entry.ApprovalID,
	}, nil
}

func (p *Proposal) action() *action.Action {
	a := &action.Action{Kind: action.File, Door: p.Door, Service: action.Shell, Tool: p.Tool}
	if p.Tool == action.ToolExec {
		a.Kind = action.Command
	}
	a.Args, _ = json.Marshal(&p.Args, jsontext.AllowInvalidUTF8(true)) // step 2 refuses what is missing
	return a
}

// Report logs the outcome of an action that was handed off to this caller, even
// if its grant has ended since.
func (g *Gate) Report(_ context.Context, c Caller, r *Result) error {
	p, err := g.handedOff(c, r)
	switch {
	case err != nil:
		return err
	case r.Outcome == "":
		if problem := p.recheck(); problem != nil {
			return problem
		}
		return nil
	case r.Outcome != action.Done && r.Outcome != action.NotRun:
		return action.Problemf(action.InvalidRequest, "the outcome must be done or not_run")
	}
	var failure error
	if r.Error != "" {
		failure = errors.New(r.Error)
	}
	p.finish(r.Outcome, r.Status, failure)
	return nil
}

// handedOff reads back from the log as much of a permit as it takes to watch and finish it.
func (g *Gate) handedOff(c Caller, r *Result) (*permit, error) {
	credential, err := g.identify(c)
	if err != nil {
		return nil, err
	}
	if credential == "" {
		return nil, errUnknownToken()
	}
	t := &attempt{id: r.ActionID, caller: c, credential: credential}
	err = g.Store.Rows(r.Seq, r.Seq, func(row store.Row) error { return json.Unmarshal(row.Leaf, &t.entry.Leaf) })
	if err != nil {
		return nil, err
	}
	e := &t.entry
	if e.ActionID != r.ActionID || e.Credential != credential || e.Outcome != action.HandedOff {
		return nil, action.Problemf(action.NotFound, "no such action was handed off under this grant")
	}
	t.in.Call = policy.Call{Kind: e.Kind, Service: e.Audience, Tool: e.Tool, Scope: e.Scope, Effect: action.Write}
	if e.Class == "free" {
		t.in.Call.Effect = action.Read
	}
	if e.ApprovalID != "" {
		t.approval, err = g.Store.Approval(e.ApprovalID)
	}
	return &permit{gate: g, attempt: t}, err
}

// prompt puts a command's question to the caller's terminal, before the log is
// locked. A service call is never approved there, since agents type into theirs.
func (t *attempt) prompt() {
	if t.decision.Verdict == action.Ask && t.in.Call.Kind == action.Command && t.caller.Prompt != nil {
		t.answer = t.caller.Prompt(t.decision.Reason)
	}
}

// askPerson is step 5: by the terminal's answer, by the client's own prompt, or
// by an approval.
func (t *attempt) askPerson(tx *store.Tx) error {
	d, p := &t.decision, t.caller.advised
	switch {
	case t.answer == Yes:
		d.Verdict, d.Reason = action.Allow, "approved on the terminal: it "+d.Reason
	case t.answer == No:
		*d = action.Refuse(action.ApprovalRejected, "the owner declined: it "+d.Reason)
	case t.answer == NoTerminal:
		*d = action.Refuse(action.NoTerminal, "no terminal to ask on, and it "+d.Reason)
	case p == nil || !p.ClientAsks:
		return t.confirm(tx)
	case p.Preview: // the client's yes reaches Exec as the answer to this approval
		if err := t.confirm(tx); err != nil || d.Verdict != action.Ask {
			return err
		}
		t.approval.InClient = true
		return tx.PutApproval(t.approval)
	}
	return nil
}

// describeShell adds what is particular to a command or a use of files to its entry.
func (t *attempt) describeShell(e *audit.Entry) {
	e.Class = loggedName(t.in.Call.ShellArgs().Class)
	switch {
	case t.answer == Yes && e.Decision == action.Allow:
		e.Confirmation = audit.Confirmed
	case t.answer == No:
		e.Confirmation = audit.Declined
	case t.ruled == action.Ask && t.approval == nil:
		e.Confirmation = audit.Awaited
	}
	if t.caller.advised != nil && (e.Decision == action.Allow || e.Decision == action.Ask && t.approval == nil) {
		e.Outcome = action.HandedOff
	}
	client := t.caller.client
	e.Instance = cmp.Or(loggedName(client.Session), e.Instance)
	for _, f := range [][2]string{{"client", client.Name}, {"client_session", client.Session}, {"sub_agent", client.SubAgent}} {
		if f[1] != "" {
			e.Details.Facts = append(e.Details.Facts, action.Fact{Name: f[0], Value: loggedText(f[1]), Agent: true})
		}
	}
}

// shellWords is what a person is shown of a command or a use of files. The
// digest covers the rest, and the text with its keys, through the shape.
func shellWords(args action.ShellArgs, reason string) action.Facts {
	words := action.Facts{{Name: "command", Value: redact.Keys(args.Command)}, {Name: "folder", Value: args.Cwd}}
	if len(args.Files) > 0 {
		words = action.Facts{{Name: "files", Value: args.Files}}
	}
	return append(words, action.Fact{Name: "it", Value: loggedText(reason)})
}
