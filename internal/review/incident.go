package review

import (
	"context"
	"errors"
	"fmt"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
)

// An Incident is what Contain did, and what the credential had touched by then.
type Incident struct {
	Revoked []string       `json:"revoked"`
	Frozen  []grant.Freeze `json:"frozen"`
	Trace   *Trace         `json:"trace"`
}

// Contain revokes what an id names and freezes its kind of action for everybody:
// an action's own tool, or every tool that the credential or session got to use.
// It revokes first, so the list of resources is final. With an error it returns
// what it did do, if anything.
func Contain(ctx context.Context, owner admin.Admin, id string) (*Incident, error) {
	s := owner.Gate.Store
	found, err := locate(ctx, s, id)
	if err != nil {
		return nil, err
	}
	if found.Session == "" {
		return nil, fmt.Errorf("%s came with no valid token, so there is nothing to revoke; `procura freeze` stops everything", id)
	}
	revoked, err := owner.Revoke(found.selector)
	if err != nil && action.AsProblem(err).Code != action.NotFound { // one that the store has forgotten is over
		return nil, err
	}
	in := &Incident{}
	for _, g := range revoked {
		in.Revoked = append(in.Revoked, g.ID)
	}
	if in.Trace, err = TraceOf(ctx, s, id); err != nil {
		return in, err
	}
	kinds := in.Trace.kinds
	if a := in.Trace.Action; a != nil {
		kinds = []grant.Freeze{{Service: a.Audience, Tool: a.Tool}}
	}
	p, err := s.Policy()
	if err != nil {
		return in, err
	}
	for _, f := range kinds {
		if f.Tool == "" || admin.CheckFreeze(p, f) != nil { // no such tool: it is refused anyway
			continue
		}
		if failed := owner.Freeze(f); failed != nil {
			err = errors.Join(err, failed)
		} else {
			in.Frozen = append(in.Frozen, f)
		}
	}
	return in, err
}
