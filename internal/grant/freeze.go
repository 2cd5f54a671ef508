package grant

import (
	"strings"

	"github.com/procura/procura/internal/action"
)

// A Freeze pauses the actions that match all of its fields; the zero Freeze
// pauses everything.
type Freeze struct {
	Service string `json:"service,omitempty"`
	Tool    string `json:"tool,omitempty"`
	Scope   string `json:"scope,omitempty"` // a pattern
	Writes  bool   `json:"writes,omitzero"`
}

// Stops reports whether the freeze pauses such an action.
func (f Freeze) Stops(service, tool, scope string, effect action.Effect) bool {
	return (f.Service == "" || f.Service == service) &&
		(f.Tool == "" || f.Tool == tool) &&
		(f.Scope == "" || Patterns{f.Scope}.Match(scope)) &&
		(!f.Writes || effect != action.Read)
}

func (f Freeze) String() string {
	words := []string{"all actions"}
	if f.Writes {
		words[0] = "all writes"
	}
	if f.Tool != "" {
		words = append(words, "of the tool", f.Tool)
	}
	if f.Service != "" {
		words = append(words, "on", f.Service)
	}
	if f.Scope != "" {
		words = append(words, "under the scope", f.Scope)
	}
	return strings.Join(words, " ")
}
