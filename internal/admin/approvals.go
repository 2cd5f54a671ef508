package admin

import (
	"errors"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

// rejectionStands is how long a repeat of a rejected action is refused without
// asking. After it the person is asked again, and is reminded of their answer.
const rejectionStands = time.Minute

// Approval returns an approval, with its status as of now.
func (a Admin) Approval(id string) (*action.Approval, error) {
	s := a.Gate.Store
	if err := s.Sync(); err != nil {
		return nil, err
	}
	return approvalAt(&s.View, id, s.Now())
}

// Pending returns the approvals that wait for an answer, oldest first.
func (a Admin) Pending() ([]*action.Approval, error) {
	s := a.Gate.Store
	if err := s.Sync(); err != nil {
		return nil, err
	}
	p, err := s.Policy()
	if err != nil {
		return nil, err
	}
	pending, err := s.PendingApprovals(s.Now())
	return slices.DeleteFunc(pending, func(a *action.Approval) bool { return a.PolicyVersion != p.Version }), err
}

func approvalAt(v *store.View, id string, now time.Time) (*action.Approval, error) {
	approval, err := v.Approval(id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, action.Problemf(action.NotFound, "there is no approval %s", id)
	}
	if err != nil {
		return nil, err
	}
	approval.Status = approval.StatusAt(now)
	if approval.Status != action.Pending && approval.Status != action.Approved {
		return approval, nil
	}
	chain, err := v.Chain(approval.Credential)
	if err != nil {
		return nil, err
	}
	p, err := v.Policy()
	if err != nil {
		return nil, err
	}
	if p.Version != approval.PolicyVersion || chain.Check(now) != nil {
		approval.Status = action.Void
	}
	return approval, nil
}

// Answer approves or rejects what was shown under digest. The caller has made
// sure that a.By may answer: the owner, or the approval's approver.
func (a Admin) Answer(id, digest string, approve bool) (approval *action.Approval, err error) {
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		if approval, err = approvalAt(&tx.View, id, tx.Now); err != nil {
			return err
		}
		// A yes that is not spent yet can be taken back.
		if approval.Status != action.Pending && (approve || approval.Status != action.Approved) {
			return action.Problemf(action.Conflict, "the approval %s is %s, and takes no answer", id, approval.Status)
		}
		if digest != approval.Digest {
			return action.Problemf(action.Conflict, "the digest is not that of the approval %s", id)
		}
		approval.Status, approval.AnsweredBy = action.Approved, a.By
		if !approve {
			approval.Status, approval.Expires = action.Rejected, tx.Now.Add(rejectionStands)
			if err := gate.Rejected(tx, approval); err != nil {
				return err
			}
		}
		if err := tx.PutApproval(approval); err != nil {
			return err
		}
		if err := a.recordAnswer(tx, approval); err != nil || !approve || approval.Kind != audit.KindGrant {
			return err
		}
		return gate.Widen(tx, approval)
	})
	return approval, err
}

func (a Admin) recordAnswer(tx *store.Tx, approval *action.Approval) error {
	chain, err := tx.Chain(approval.Credential)
	if err != nil {
		return err
	}
	leaf := audit.About(audit.KindApproval, chain[0])
	leaf.Event, leaf.ApprovalID = string(approval.Status), approval.ID
	leaf.Audience, leaf.Tool, leaf.Scope, leaf.PolicyVersion = approval.Service, approval.Tool, approval.Scope, approval.PolicyVersion
	return a.record(tx, leaf, map[string]string{"digest": approval.Digest})
}

// Answerable returns the oldest approvals that keep accepts and that can still
// be answered, at most limit of them.
func (a Admin) Answerable(keep func(*action.Approval) bool, limit int) (open []*action.Approval, err error) {
	all, err := a.Pending()
	all = slices.DeleteFunc(all, func(q *action.Approval) bool { return !keep(q) })
	return all[:min(len(all), limit)], err
}
