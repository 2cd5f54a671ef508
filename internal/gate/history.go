package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// maxDenials is how many refusals a session remembers.
const maxDenials = 32

// recall gives step 4 what it needs to compare the attempt with its session's
// past. A session with no refusal and no sensitive reply pays nothing.
func (t *attempt) recall() {
	if t.recalled = t.standing; t.history == nil {
		return
	}
	t.in.Freezes = t.freezes
	if a := t.action; len(t.in.Call.Args) == 0 && a.Method != "" {
		t.in.Unmatched = &policy.Unmatched{Method: loggedName(strings.ToUpper(a.Method)), More: a.Query != "" || a.Body != nil && a.Body.Length != 0}
	}
	if len(t.history.Denied) > 0 {
		t.in.Marks = t.policy.Marks(&t.in, t.request)
	}
	t.findCarried()
	t.bypass = t.policy.Bypass(&t.in)
}

// remember adds the attempt to its session's history, if it is news.
func (t *attempt) remember(tx *store.Tx) error {
	if t.history == nil {
		return nil
	}
	h, call, d := *t.history, &t.in.Call, t.decision
	tool := call.Service + "." + call.Tool
	news := d.Verdict == action.Allow && !slices.Contains(h.Used, tool)
	if news {
		h.Used = append(slices.Clip(h.Used), tool)
	}
	if call.IsTunnel() && d.Verdict == action.Allow && t.ruled == action.Ask && !slices.Contains(h.Hosts, call.Resource) {
		h.Hosts, news = append(slices.Clip(h.Hosts), call.Resource), true
	}
	switch {
	case d.Verdict == action.Ask && t.approval != nil && !slices.ContainsFunc(h.Asked, about(t.approval)):
		h.Asked = append(slices.Clone(h.Asked[max(0, len(h.Asked)-maxPending+1):]), action.Question{ApprovalID: t.approval.ID, Denial: t.denial()})
	case d.Verdict == action.Allow && t.ruled == action.Ask && len(h.Denied)+len(h.Asked) > 0:
		h.Denied, h.Asked = slices.Clone(h.Denied), slices.DeleteFunc(slices.Clone(h.Asked), about(t.approval))
		for i := range h.Denied { // the person's yes is new authority
			h.Denied[i].Lifted = h.Denied[i].Lifted || policy.SameAim(&h.Denied[i], &t.in)
		}
	case d.Verdict == action.Deny && d.Code.Refusal() && d.Code != action.RateLimited:
		h.Denied = withDenial(h.Denied, t.denial())
	case !news:
		return nil
	}
	return tx.SetHistory(t.chain[0], &h)
}

func about(a *action.Approval) func(action.Question) bool {
	return func(q action.Question) bool { return a != nil && q.ApprovalID == a.ID }
}

// Rejected adds a person's no to the history of the session that asked.
func Rejected(tx *store.Tx, a *action.Approval) error {
	asker := &grant.Grant{Session: a.Session, User: grant.User{Issuer: a.Issuer, ID: a.User}}
	old, err := tx.History(asker)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(old.Asked, about(a))
	if i < 0 {
		return nil
	}
	h, d := *old, old.Asked[i].Denial
	d.Code, d.Time = action.ApprovalRejected, tx.Now
	h.Denied, h.Asked = withDenial(h.Denied, d), slices.Delete(slices.Clone(h.Asked), i, i+1)
	return tx.SetHistory(asker, &h)
}

func (t *attempt) denial() action.Denial {
	call, d := t.entry.Details.Input.Call, t.decision // as logged, with nothing sensitive
	return action.Denial{
		ActionID: t.id, Time: t.in.Now, Credential: t.credential, Door: call.Door,
		Service: call.Service, Tool: call.Tool, Scope: call.Scope, Resource: call.Resource, Effect: call.Effect,
		Code: d.Code, Marks: t.policy.Marks(&t.in, t.request), Bypass: t.bypass,
	}
}

// withDenial adds a refusal to the list. Malformed calls are forgotten first, so
// that a run of them cannot push out one that matters.
func withDenial(list []action.Denial, d action.Denial) []action.Denial {
	list = slices.DeleteFunc(slices.Clone(list), func(old action.Denial) bool {
		return old.Shape == d.Shape && old.Credential == d.Credential && old.Door == d.Door && old.Code == d.Code
	})
	if len(list) >= maxDenials {
		i := max(0, slices.IndexFunc(list, func(old action.Denial) bool { return !policy.Withholds(old.Code) }))
		list = slices.Delete(list, i, i+1)
	}
	return append(list, d)
}

// earlierRefusals tells the person what the action seems to be a way around.
func (t *attempt) earlierRefusals() []string {
	switch b := t.bypass; {
	case b == nil:
		return nil
	case b.Way == action.BySending:
		return []string{fmt.Sprintf("This passes on sensitive values that the session read with %s on %s (%s).", b.Tool, b.Service, b.Of)}
	default:
		return []string{fmt.Sprintf("Earlier in this session, %s on %q was refused: %s (%s). This goes for the same thing another way.",
			b.Tool, b.Resource, b.Code, b.Of)}
	}
}
