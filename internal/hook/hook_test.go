package hook

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

// A refuser is a gate that says no to everything.
type refuser struct{ gate.Adviser }

func (refuser) ShellSettings(context.Context, gate.Caller) (policy.Shell, error) {
	return policy.Shell{Approval: policy.Confined}, nil
}

func (refuser) Advise(context.Context, gate.Caller, *gate.Proposal) (*gate.Advice, error) {
	return nil, action.Problemf(action.NotListed, "no")
}

// FuzzAnswer checks that no input crashes a hook, or keeps a refusal from its client.
func FuzzAnswer(f *testing.F) {
	for _, t := range tools {
		for _, subject := range []string{"procura get s / | jq .", "*** Delete File: @a"} {
			f.Add(fmt.Appendf(nil, `{"cwd":"a","tool_name":%q,"tool_input":{%q:TEXT}}`, t.name, t.subject), subject)
		}
	}
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, input []byte, text string) {
		quoted, _ := jsontext.AppendQuote(nil, text) // so that most changes leave the JSON valid
		input = bytes.ReplaceAll(input, []byte("TEXT"), quoted)
		for _, client := range Clients() {
			asked := false
			h := Hook{Client: client, Command: gate.Command{Place: gate.Place{Dir: home, Home: home}}}
			h.Gate = func() (gate.Adviser, error) { asked = true; return refuser{}, nil }
			out, err := h.Answer(t.Context(), input)
			if len(out) > 0 && (err != nil || !jsontext.Value(out).IsValid()) {
				t.Errorf("%s is told %q, %v", client, out, err)
			}
			if asked && err == nil && !bytes.Contains(out, []byte(`ecision":"deny"`)) {
				t.Errorf("the gate refused, and %s is told %q", client, out)
			}
		}
	})
}
