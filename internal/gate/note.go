package gate

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/store"
)

// maxNote bounds a note's text and data together.
const maxNote = 32 << 10

// A Note is an agent's or a host's own words for the log. Nothing vouches for them.
type Note struct {
	// Type is one word, such as user_request, proposal, versions or task_end.
	Type string         `json:"type,omitempty"`
	Text string         `json:"text,omitempty"`
	Data jsontext.Value `json:"data,omitzero"`
}

// RecordNote logs a note under a grant, without what looks like a key.
func RecordNote(tx *store.Tx, g *grant.Grant, by string, n Note) error {
	if size := len(n.Text) + len(n.Data); size == 0 || size > maxNote {
		return action.Problemf(action.InvalidRequest, "a note needs text or data, of up to %d KiB", maxNote>>10)
	}
	if loggedName(n.Type) != n.Type {
		return action.Problemf(action.InvalidRequest, "a note's type is one short word, such as task_end")
	}
	n.Text = redact.Keys(n.Text)
	if len(n.Data) > 0 {
		n.Data, _ = redact.KeysInJSON(n.Data)
	}
	leaf := audit.About(audit.KindNote, g)
	leaf.Event, leaf.By = cmp.Or(n.Type, "note"), by
	return audit.Record(tx, leaf, "noted by "+by, n)
}

// Note adds the agent's own words to the log.
func (g *Gate) Note(c Caller, n Note) error {
	_, chain, err := g.Identify(c)
	if err != nil {
		return err
	}
	if n, err = g.UnwatchedNote(chain[0].Session, n); err != nil {
		return err
	}
	return g.asAgent(c, audit.KindNote, func(tx *store.Tx, s *standing) error {
		return RecordNote(tx, s.chain[0], s.chain[0].ID, n)
	})
}
