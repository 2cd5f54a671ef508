package gate

import (
	"fmt"
	"slices"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

// maxDenials is how many refusals a session remembers.
const maxDenials = 32

// remember adds the attempt to its session's history, if it is news.
func (t *attempt) remember(tx *store.Tx) error {
	if t.history == nil {
		return nil
	}
	h, call, d := *t.history, &t.in.Call, t.decision
	tool := call.Service + "." + call.Tool
	switch {
	case d.Verdict == action.Allow && !slices.Contains(h.Used, tool):
		h.Used = append(slices.Clip(h.Used), tool)
	case d.Verdict == action.Deny && d.Code.Refusal() && d.Code != action.RateLimited:
		denial := action.Denial{
			ActionID: t.id, Time: tx.Now, Credential: t.credential, Door: call.Door, Code: d.Code, Shape: t.shape(),
			Service: loggedName(call.Service), Tool: loggedName(call.Tool), Resource: loggedText(call.Resource),
		}
		others := slices.DeleteFunc(slices.Clone(h.Denied), func(old action.Denial) bool { return old.Shape == denial.Shape })
		h.Denied = append(others[max(0, len(others)-maxDenials+1):], denial)
	default:
		return nil
	}
	return tx.SetHistory(t.chain[0], &h)
}

// earlierRefusals tells the person of refusals that concerned the same resource.
func (t *attempt) earlierRefusals() (lines []string) {
	call := &t.in.Call
	for _, d := range t.history.Denied {
		if d.Service == call.Service && d.Resource == call.Resource && d.Code != action.ApprovalRejected && d.Code != action.InvalidRequest {
			lines = append(lines, fmt.Sprintf("Earlier in this session, %s on this resource was refused: %s (%s).", d.Tool, d.Code, d.ActionID))
		}
	}
	return lines
}
