package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

const (
	maxListed = 100
	// A page in the background has no working timers, so its request waits for news.
	longestWait = 25 * time.Second
	newsPoll    = 250 * time.Millisecond
)

// A row is a value as text, so that no number is rounded on its way to the screen.
type row struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func rows(facts action.Facts, text func(action.Fact) string) (all []row) {
	for _, f := range facts {
		all = append(all, row{f.Name, text(f)})
	}
	return all
}

// A question is an approval as one viewer is shown it.
type question struct {
	*action.Approval
	Facts      []row `json:"facts"`
	AgentWords []row `json:"agent_words"`
	MayApprove bool  `json:"may_approve"`
	MayReject  bool  `json:"may_reject"`
	// UserName is shown beside a provider's id, which tells a second person nothing.
	UserName string `json:"user_name,omitempty"`
}

// isApprover reports whether an approval names the viewer. A role never names the one who asks.
func (v Viewer) isApprover(a *action.Approval) bool {
	if role, ok := a.ApproverRole(); ok {
		return a.User != v.User.ID && slices.Contains(v.Roles, role)
	}
	return v.is(a.Issuer, a.Approver)
}

func (v Viewer) seesApproval(a *action.Approval) bool {
	return v.sees(a.Issuer, a.User) || v.isApprover(a)
}

func (v Viewer) question(a *action.Approval) question {
	return question{
		Approval: a, Facts: rows(a.Facts, action.Fact.Text), AgentWords: rows(a.AgentWords, action.Fact.Quoted),
		MayApprove: v.Role == Owner || v.Role.acts() && v.isApprover(a),
		MayReject:  v.Role.acts(),
	}
}

// question returns the approval in the path. Another's does not exist.
func (r *request) question() (question, error) {
	a, err := r.admin.Approval(r.PathValue("id"))
	if err != nil {
		return question{}, err
	}
	if !r.viewer.seesApproval(a) {
		return question{}, action.Problemf(action.NotFound, "there is no approval %s", a.ID)
	}
	return r.viewer.question(a), nil
}

func approval(r *request) (any, error) {
	q, err := r.question()
	if err == nil {
		q.UserName, err = r.admin.Gate.Store.NameOf(q.User)
	}
	return q, err
}

func answer(r *request) (any, error) {
	var in struct {
		Digest  string `json:"digest"`
		Approve bool   `json:"approve"`
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	q, err := r.question()
	if err != nil {
		return nil, err
	}
	if in.Approve && !q.MayApprove {
		return nil, action.Problemf(action.NotPermitted, "only %s can approve this", q.Approver)
	}
	a, err := r.admin.Answer(q.ID, in.Digest, in.Approve)
	if err != nil {
		return nil, err
	}
	return r.viewer.question(a), nil
}

// A pulse is what every page keeps up to date.
type pulse struct {
	User    string         `json:"user"`
	Role    Role           `json:"role"`
	Now     time.Time      `json:"now"`
	Size    int64          `json:"size"`
	Pending []question     `json:"pending"`
	Freezes []frozen       `json:"freezes"`
	Version string         `json:"version"`
	Updates *updatesStatus `json:"updates"`
}

type frozen struct {
	Freeze grant.Freeze `json:"freeze"`
	Words  string       `json:"words"`
}

func (c *Console) pulse(r *request) (any, error) {
	s := c.gate.Store
	size, err := c.sizeAfter(r.Context(), r.number("after"))
	if err != nil {
		return nil, err
	}
	p := pulse{User: cmp.Or(r.viewer.Name, r.viewer.User.Name()), Role: r.viewer.Role, Now: s.Now(), Size: size, Version: c.options.Version}
	pending, err := r.admin.Answerable(r.viewer.seesApproval, maxListed)
	if err != nil {
		return nil, err
	}
	for _, a := range pending {
		a.Facts, a.AgentWords = nil, nil // they may be long, and the list shows neither
		p.Pending = append(p.Pending, r.viewer.question(a))
	}
	freezes, err := s.Freezes()
	if err != nil {
		return nil, err
	}
	for _, f := range freezes {
		p.Freezes = append(p.Freezes, frozen{f, f.String()})
	}
	p.Updates, err = c.updatesStatus(r.admin)
	return p, err
}

// sizeAfter returns the log's size, once it is no longer known. With 0 it does not wait.
func (c *Console) sizeAfter(ctx context.Context, known int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	for {
		if known > 0 {
			time.Sleep(newsPoll) // first, so that a busy log does not make the page spin
		}
		head, err := c.gate.Store.Head()
		if err != nil || known <= 0 || head.Size != known || ctx.Err() != nil || c.ctx.Err() != nil {
			return head.Size, err
		}
	}
}
