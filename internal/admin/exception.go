package admin

import (
	"context"
	"errors"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// An Exception is a draft of the narrowest rule that would allow a refused action.
type Exception struct {
	// About says what it allows or, if there are no Changes, why none is drafted.
	About   string   `json:"about"`
	Changes []string `json:"changes"`
	// Version is that of the policy with the rule in it.
	Version string `json:"policy_version"`
}

// DraftException changes nothing.
func (a Admin) DraftException(ctx context.Context, actionID string) (Exception, error) {
	refused, err := a.refusal(ctx, actionID)
	if err != nil {
		return Exception{}, err
	}
	current, err := a.Gate.Store.Policy()
	if err != nil {
		return Exception{}, err
	}
	next, about, err := except(current, refused)
	if err != nil {
		return Exception{About: err.Error()}, nil //nolint:nilerr // that none can be drafted is an answer
	}
	return Exception{About: about, Changes: policy.Diff(current, next), Version: next.Version}, nil
}

// AddException puts a draft in force, if it still leads to the version that was shown.
func (a Admin) AddException(ctx context.Context, source, actionID, version string) error {
	refused, err := a.refusal(ctx, actionID)
	if err != nil {
		return err
	}
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		next, _, err := except(current, refused)
		if err != nil {
			return err
		}
		if next.Version != version {
			return errors.New("the policy has changed since this rule was drafted: draft it again")
		}
		_, err = a.setPolicy(tx, next, source)
		return err
	})
}

func except(p *policy.Policy, m *audit.Match) (next *policy.Policy, about string, err error) {
	next, err = p.Edit(func(e *policy.Editor) (err error) {
		about, err = e.Exception(p, m.Details.Input, action.Decision{Code: m.Code, Rule: m.Rule, Reason: m.Details.Reason})
		return err
	})
	return next, about, err
}

func (a Admin) refusal(ctx context.Context, id string) (*audit.Match, error) {
	for m, err := range audit.Search(ctx, a.Gate.Store, audit.Query{ActionID: id, Decision: action.Deny, NewestFirst: true}) {
		if err != nil || m.ActionID == id && m.Details != nil && m.Details.Input != nil {
			return m, err
		}
	}
	return nil, action.Problemf(action.NotFound, "the log keeps no details of a refusal %.100q", id)
}
