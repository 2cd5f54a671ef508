package action

import "time"

// History is what one user's agents did earlier in a session. Rules see it as
// session.denied and session.used.
type History struct {
	// Denied holds the latest refusals, oldest first.
	Denied []Denial `json:"denied,omitempty"`
	// Used lists the tools that were admitted, each once, as SERVICE.TOOL.
	Used []string `json:"used,omitempty"`
	// Asked holds, for each open question, the refusal that a no would be. The
	// agent need not come back to learn of it.
	Asked []Question `json:"asked,omitempty"`
	// Hosts lists the addresses to which a person has approved tunnels.
	Hosts []string `json:"hosts,omitempty"`
	// Read holds the latest replies with sensitive values, oldest first. It never
	// enters the log.
	Read []Reading `json:"read,omitempty"`
}

// A Denial is a refusal as its session remembers it.
type Denial struct {
	ActionID   string    `json:"action_id"`
	Time       time.Time `json:"time"`
	Credential string    `json:"credential_id"`
	Door       string    `json:"door"`
	Service    string    `json:"service"`
	Tool       string    `json:"tool,omitempty"`
	Scope      string    `json:"scope,omitempty"`
	Resource   string    `json:"resource,omitempty"`
	Effect     Effect    `json:"effect,omitempty"`
	Code       Code      `json:"code"`
	Marks
	// Bypass is set if the refused action was itself a way around something.
	Bypass *Bypass `json:"bypass,omitzero"`
	// Lifted says that a person has since approved an action on the same thing.
	Lifted bool `json:"lifted,omitzero"`
}

// A Question is an action that waits for an approval.
type Question struct {
	ApprovalID string `json:"approval_id"`
	Denial     Denial `json:"denial"`
}

// Marks are what the bypass rule compares between two attempts. They are only
// ever tested for equality, so the log can keep labels in their place.
type Marks struct {
	// Shape stands for the tool and its arguments, and is equal for a plain repeat.
	Shape string `json:"shape,omitempty"`
	// Targets stand for the resource, or for the files of a command.
	Targets []string `json:"targets,omitempty"`
	// Path stands for a request's path, by which one that fits no tool is known.
	Path string `json:"path,omitempty"`
	// Authority holds, by id, what each grant of the chain allowed under the policy.
	Authority map[string]string `json:"authority,omitempty"`
}

// A Reading is a reply that gave the session sensitive values.
type Reading struct {
	ActionID string `json:"action_id"`
	Service  string `json:"service"`
	Tool     string `json:"tool"`
	// Digests holds a hash of each value, back to back. It is Keyed unless the
	// store has no key. Lengths has a bit set for each length that a value has.
	Digests []byte `json:"digests"`
	Keyed   bool   `json:"keyed,omitzero"`
	Lengths uint64 `json:"lengths"`
}

// A Bypass is an attempt to get around a refusal, or to pass on sensitive values.
type Bypass struct {
	Way Way `json:"way"`
	// Of is the action that was refused, or that read the values, and the rest
	// describes it.
	Of       string `json:"of"`
	Service  string `json:"service"`
	Tool     string `json:"tool,omitempty"`
	Resource string `json:"resource,omitempty"`
	Code     Code   `json:"code,omitempty"`
}

// Way says how a bypass was tried.
type Way string

// The ways.
const (
	ByTool      Way = "tool"
	ByDoor      Way = "door"
	BySubAgent  Way = "sub_agent"
	ByArguments Way = "arguments"
	BySending   Way = "sensitive"
)
