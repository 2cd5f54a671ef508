package action

import "time"

// History is what one user's agents did earlier in a session. Rules see it as
// session.denied and session.used.
type History struct {
	// Denied holds the latest refusals, oldest first.
	Denied []Denial `json:"denied,omitempty"`
	// Used lists the tools that were admitted, each once, as SERVICE.TOOL.
	Used []string `json:"used,omitempty"`
}

// A Denial is a refusal as its session remembers it.
type Denial struct {
	ActionID   string    `json:"action_id"`
	Time       time.Time `json:"time"`
	Credential string    `json:"credential_id"`
	Door       string    `json:"door"`
	Service    string    `json:"service"`
	Tool       string    `json:"tool,omitempty"`
	Resource   string    `json:"resource,omitempty"`
	Code       Code      `json:"code"`
	// Shape is a hash of the tool and its arguments, equal for a plain repeat.
	Shape string `json:"shape"`
}
