package policy

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// A Call is an action after step 2: matched to its tool, with typed arguments.
type Call struct {
	Kind     action.Kind   `json:"kind"`
	Door     string        `json:"door"`
	Service  string        `json:"service"`
	Tool     string        `json:"tool,omitempty"`
	Scope    string        `json:"scope,omitempty"`
	Resource string        `json:"resource,omitempty"`
	Effect   action.Effect `json:"effect,omitempty"`
	// Args is a JSON object with sorted keys; what the tool sets is in it too.
	Args jsontext.Value `json:"args,omitzero"`
	// BodyHash is the SHA-256, in hex, of the body that will be sent.
	BodyHash string `json:"body_sha256,omitempty"`
}

// A Request is what goes to a service, rebuilt from the checked values.
type Request struct {
	// Path is escaped and relative to the service's URL.
	Method, Path, Query string
	Header              http.Header
	// Body is the whole body, unless Streamed says that the action's own body
	// is passed on as it arrives.
	Body     []byte
	Streamed bool
	// Upgrade says that it opens a WebSocket.
	Upgrade bool
}

// A Lookup is a read that fills `record`, or `record.NAME` if it has a name.
type Lookup struct {
	Name, Service string
	Request       Request
}

// Input is everything that step 4 reads besides the policy. The log keeps its
// JSON form, from which the decision can be made again.
type Input struct {
	Call  Call        `json:"call"`
	Chain grant.Chain `json:"chain"`
	// Records holds each lookup's reply by the lookup's name.
	Records map[string]jsontext.Value `json:"records,omitempty"`
	History action.History            `json:"history,omitzero"`
	Now     time.Time                 `json:"now"`
	// Marks, Carries and Freezes are for the bypass rule. Carries is set when the
	// arguments hold sensitive values that the session read elsewhere.
	Marks   action.Marks   `json:"marks,omitzero"`
	Carries *action.Bypass `json:"carries,omitzero"`
	Freezes []grant.Freeze `json:"freezes,omitempty"`
	// Unmatched is set for a request that fits no tool. Its path is Call.Resource.
	Unmatched *Unmatched `json:"unmatched,omitzero"`
	// Withheld lists the values that were masked or cut before logging although
	// a rule reads them. Such an input cannot be decided again.
	Withheld []string `json:"withheld,omitempty"`
}

// Unmatched is what lets another policy try to match a request.
type Unmatched struct {
	Method string `json:"method"`
	// More says that it had a query or a body, which are not kept.
	More bool `json:"more,omitzero"`
}
