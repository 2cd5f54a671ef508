package action

import (
	"strings"
	"time"
)

// Status is the state of an approval.
type Status string

// The states of an approval. Only Pending takes an answer.
const (
	Pending  Status = "pending"
	Approved Status = "approved"
	Rejected Status = "rejected"
	Spent    Status = "spent"
	Expired  Status = "expired"
	// Void means that something in the action, or its grant, changed.
	Void Status = "void"
)

// An Approval is the question put to a person about one action, with its answer.
// Its JSON form is stored, and is what a host's page is built from.
type Approval struct {
	ID     string `json:"approval_id"`
	Status Status `json:"status"`
	// Digest binds the answer to everything that was shown.
	Digest  string    `json:"digest"`
	Created time.Time `json:"created_at"`
	Expires time.Time `json:"expires_at"`

	User   string `json:"user_id"`
	Issuer string `json:"user_issuer"`
	// Approver is the one user who may answer, or a role: see ApproverRole.
	Approver string `json:"approver"`
	// Agents is the chain that asks, the acting agent first.
	Agents        []string `json:"agents"`
	Host          string   `json:"host,omitempty"`
	Session       string   `json:"session_id"`
	Credential    string   `json:"credential_id"`
	Purpose       string   `json:"purpose,omitempty"`
	PolicyVersion string   `json:"policy_version"`

	Kind     Kind   `json:"kind"`
	Service  string `json:"service"`
	Tool     string `json:"tool"`
	Scope    string `json:"scope"`
	Resource string `json:"resource"`
	// Reason says why the person is asked.
	Reason string `json:"reason"`
	// Facts come from the checked action and the service's records.
	Facts Facts `json:"facts"`
	// AgentWords are the arguments, and whatever else only the agent vouches for.
	AgentWords Facts `json:"agent_words"`
	// Warnings tell of earlier runs and refusals of the same action.
	Warnings []string `json:"warnings,omitempty"`
	// Shape is a hash of the user, the tool and its arguments: equal for "the
	// same action" under any grant.
	Shape string `json:"shape"`

	// InClient says that a coding agent puts this question to its person itself.
	InClient bool `json:"in_client,omitzero"`

	AnsweredBy string `json:"answered_by,omitempty"`
	// ActionID is the action that spent it, and Outcome what became of that.
	ActionID string  `json:"action_id,omitempty"`
	Outcome  Outcome `json:"outcome,omitempty"`
}

// StatusAt is Status, with expiry taken into account.
func (a *Approval) StatusAt(now time.Time) Status {
	if (a.Status == Pending || a.Status == Approved) && !now.Before(a.Expires) {
		return Expired
	}
	return a.Status
}

// ApproverRole returns the role whose holders may answer, all but the user
// themselves, if the policy named the approver as "role:NAME".
func (a *Approval) ApproverRole() (role string, ok bool) {
	return strings.CutPrefix(a.Approver, RolePrefix)
}

// RolePrefix marks an approver that is a role.
const RolePrefix = "role:"
