// Package action holds the types that every layer shares: what an agent asks
// for, what is decided, and how a refusal is told.
package action

import (
	"crypto/rand"
	"net/http"
	"strings"
)

// Kind is the kind of an action, or of another entry in the log.
type Kind string

// The kinds of action.
const (
	HTTP    Kind = "http"
	MCP     Kind = "mcp"
	Command Kind = "command"
	File    Kind = "file"
)

// Shell is the built-in service that commands and files belong to.
const Shell = "shell"

// An Action is what a door received, before anything in it is checked.
type Action struct {
	Kind Kind
	// Door names the way in: cli, api, proxy, mcp, hook or exec.
	Door    string
	Service string

	// A call names its tool and gives the arguments as a JSON object.
	Tool string
	Args []byte

	// A request is matched to its tool. Path and Query are still escaped, and
	// Path is relative to the service's URL.
	Method, Path, Query string
	Header              http.Header
	Body                *Body

	// Upgrade says that the request opens a WebSocket.
	Upgrade bool

	// A tunnel has neither a tool nor a request.
	Tunnel *Tunnel

	// Flaw, if set, is why the door could not tell where a request is meant to
	// go. The gate refuses it with that, and logs it.
	Flaw *Problem
}

// Effect says whether a tool changes anything.
type Effect string

// The effects.
const (
	Read  Effect = "read"
	Write Effect = "write"
)

// Verdict is one of the three answers to an action.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// A Decision is a verdict with its grounds.
type Decision struct {
	Verdict Verdict
	// Code classes a refusal. It is empty unless the verdict is Deny.
	Code Code
	// Rule names the rule that refused, if one did.
	Rule string
	// Reason is for the log and the person. The agent is told it too, except
	// under NotPermitted, where it would reveal what the records hold.
	Reason string
	// Show is what the person sees when the verdict is Ask.
	Show []Fact
	// Log is what the tool's log key adds to the entry.
	Log []Fact
	// Approver is the user who may approve; empty means the grant's user.
	Approver string
}

// Refuse returns the decision to deny.
func Refuse(code Code, reason string) Decision {
	return Decision{Verdict: Deny, Code: code, Reason: reason}
}

// A Fact is one named value on a confirmation or in the log.
type Fact struct {
	Name string `json:"name"`
	// Value is a JSON value. Whole numbers are int64, so they stay exact.
	Value any `json:"value"`
	// Agent marks a value that the agent wrote and no record vouches for.
	Agent bool `json:"from_agent,omitzero"`
}

// Outcome is what became of an action.
type Outcome string

// The outcomes.
const (
	NotRun    Outcome = "not_run"
	Done      Outcome = "done"
	Unknown   Outcome = "unknown"
	HandedOff Outcome = "handed_off"
)

// NewID returns a random identifier of 80 bits, such as "act_k3vq…".
func NewID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:16])
}

// Tunnels is the built-in service of connections to hosts that are no service,
// and ToolConnect its one tool.
const (
	Tunnels     = "tunnel"
	ToolConnect = "connect"
)

// A Tunnel asks for a connection whose contents the gate does not see, and to
// which it adds no credential.
type Tunnel struct {
	// Address is HOST:PORT.
	Address string `json:"address"`
	// Approval is a policy to apply besides the owner's.
	Approval string `json:"approval,omitempty"`
	// Profile says that the owner's command, which started the agent, lists the host.
	Profile bool `json:"profile,omitzero"`
}
