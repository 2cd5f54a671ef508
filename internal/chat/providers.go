package chat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/redact"
)

// Mock is a scripted model. "run: COMMAND" calls the shell tool, "call: SERVICE
// TOOL JSON" calls a service, and it repeats whatever a tool answers.
func Mock(_ context.Context, messages []Message) (Message, error) {
	last, turn := messages[len(messages)-1], Message{Role: "assistant"}
	call := ToolCall{ID: fmt.Sprint("call_", len(messages)), Type: "function"}
	var args map[string]any
	switch verb, rest, _ := strings.Cut(last.Content, ":"); {
	case last.Role == "tool":
		turn.Content = last.Content
		return turn, nil
	case verb == "run":
		call.Function.Name, args = "shell", map[string]any{"command": strings.TrimSpace(rest)}
	case verb == "call":
		service, rest, _ := strings.Cut(strings.TrimSpace(rest), " ")
		tool, rest, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if call.Function.Name, args = "call", (map[string]any{"service": service, "tool": tool}); rest != "" {
			args["args"] = jsontext.Value(rest)
		}
	default:
		turn.Content = "I am a script. Say `run: COMMAND` or `call: SERVICE TOOL JSON`."
		return turn, nil
	}
	text, err := json.Marshal(args, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		turn.Content = "The arguments of a call must be one JSON object."
		return turn, nil
	}
	call.Function.Arguments = string(text)
	turn.ToolCalls = []ToolCall{call}
	return turn, nil
}

const tools = `[
{"type":"function","function":{"name":"shell","description":"Run a bash command in the project.",
 "parameters":{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}}},
{"type":"function","function":{"name":"call","description":"Call a tool of a service.",
 "parameters":{"type":"object","properties":{"service":{"type":"string"},"tool":{"type":"string"},"args":{"type":"object"}},"required":["service","tool"]}}}]`

const (
	maxAnswer     = 8 << 20
	modelPatience = 10 * time.Minute // a local model can be this slow
)

// OpenAI is any endpoint that speaks OpenAI's chat completions. Key may be empty.
type OpenAI struct{ URL, Model, Key string }

// Next is a [Provider].
func (o OpenAI) Next(ctx context.Context, messages []Message) (Message, error) {
	body, err := json.Marshal(map[string]any{"model": o.Model, "messages": messages, "tools": jsontext.Value(tools)}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return Message{}, err
	}
	status, body, err := o.post(ctx, body)
	if err != nil {
		return Message{}, fmt.Errorf("reaching the model: %w; start Ollama, or give --url", err)
	}
	var answer struct {
		Choices []struct {
			Message Message `json:"message"`
		} `json:"choices"`
	}
	if status != http.StatusOK || json.Unmarshal(body, &answer) != nil || len(answer.Choices) == 0 {
		return Message{}, fmt.Errorf("%s answered %d with no message; check --url and --model: %.300s", o.URL, status, body)
	}
	return answer.Choices[0].Message, nil
}

func (o OpenAI) post(ctx context.Context, body []byte) (status int, answer []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(o.URL, "/")+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); o.Key != "" {
		req.Header.Set("Authorization", "Bearer "+o.Key)
	}
	client := http.Client{Timeout: modelPatience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(reply.Body, maxAnswer))
	return reply.StatusCode, redact.New(o.Key).Bytes(answer), err
}
