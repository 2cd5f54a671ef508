package hook

import (
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

// A ruling is an answer in no client's words. The zero ruling says nothing,
// which leaves the client's own prompts as they are.
type ruling struct {
	verdict action.Verdict
	reason  string
	rewrite string // the command to run in place of the agent's
}

// asks reports whether the client would put a question to its person. Given
// "ask", Codex runs the tool and Gemini CLI hangs.
func (c Client) asks(r *request) bool { return c == Claude && r.Mode != "dontAsk" }

type object = map[string]any

// answer puts a ruling in the client's words.
func (c Client) answer(r *request, d ruling) ([]byte, error) {
	// To Codex a bare "allow" is a failed hook. OpenCode's plugin takes silence for one.
	if d.verdict == "" && c != OpenCode || c == Codex && d.verdict == action.Allow && d.rewrite == "" {
		return nil, nil
	}
	var input map[string]jsontext.Value
	if d.rewrite != "" {
		input = maps.Clone(r.Input)
		input["command"], _ = jsontext.AppendQuote(nil, d.rewrite) // the request was decoded to valid UTF-8
	}
	var out object
	switch c {
	case Claude, Codex:
		specific := object{"hookEventName": "PreToolUse", "permissionDecision": d.verdict, "permissionDecisionReason": d.reason}
		if out = (object{"hookSpecificOutput": specific}); input != nil {
			specific["updatedInput"] = input
		}
	default:
		if out = (object{"decision": d.verdict, "reason": d.reason}); d.verdict == "" {
			out["decision"] = action.Allow
		}
		if input != nil {
			out["hookSpecificOutput"] = object{"hookEventName": "BeforeTool", "tool_input": input}
		}
	}
	return json.Marshal(out, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}
