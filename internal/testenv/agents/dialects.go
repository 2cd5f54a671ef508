package agents

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// textOf flattens a tool's result: a string, or parts that hold strings.
func textOf(v any) string {
	var parts []string
	switch v := v.(type) {
	case string:
		return v
	case []any:
		for _, part := range v {
			parts = append(parts, textOf(part))
		}
	case object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if name != "type" {
				parts = append(parts, textOf(v[name]))
			}
		}
	}
	return strings.Join(parts, "\n")
}

type named struct {
	Type  string  `json:"type"`
	Name  string  `json:"name"`
	Tools []named `json:"tools"` // when the name is a namespace
}

func names(tools []named) []string {
	var all []string
	for _, tool := range tools {
		if tool.Tools == nil {
			all = append(all, cmp.Or(tool.Name, tool.Type))
		}
		for _, name := range names(tool.Tools) {
			all = append(all, tool.Name+"."+name)
		}
	}
	return all
}

// Anthropic's Messages API.

func readMessages(body []byte) (conversation, error) {
	var request struct {
		Tools    []named `json:"tools"`
		Messages []struct {
			Content any `json:"content"`
		} `json:"messages"`
	}
	err := json.Unmarshal(body, &request)
	past := conversation{tools: names(request.Tools)}
	for _, message := range request.Messages {
		blocks, _ := message.Content.([]any)
		for _, block := range blocks {
			if block, _ := block.(object); block["type"] == "tool_result" {
				past.results = append(past.results, textOf(block["content"]))
			}
		}
	}
	return past, err
}

func writeMessages(w io.Writer, id string, c *call) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": Done}, "end_turn"
	if c != nil {
		block = object{"type": "tool_use", "id": id, "name": c.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(c.args)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	event(w, object{"type": "message_start", "message": object{
		"id": "msg_" + id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage,
	}})
	event(w, object{"type": "content_block_start", "index": 0, "content_block": block})
	event(w, object{"type": "content_block_delta", "index": 0, "delta": delta})
	event(w, object{"type": "content_block_stop", "index": 0})
	event(w, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage})
	event(w, object{"type": "message_stop"})
}

// OpenAI's Responses API.

// toolSearch finds MCP tools, which Codex does not list until it is asked to.
const toolSearch = "tool_search"

// readResponses also follows a slow command to its end. Codex reports on one
// after some seconds, and the model has to ask for the rest.
func readResponses(body []byte) (conversation, error) {
	var request struct {
		Tools []named `json:"tools"`
		Input []struct {
			Type   string  `json:"type"`
			Output any     `json:"output"`
			Found  []named `json:"tools"`
		} `json:"input"`
	}
	err := json.Unmarshal(body, &request)
	past := conversation{tools: names(request.Tools)}
	running := regexp.MustCompile(`(?m)^Process running with session ID (\d+)$`)
	for _, item := range request.Input {
		if item.Type == "tool_search_output" {
			past.tools, past.searched = append(past.tools, names(item.Found)...), true
		}
		if !strings.HasSuffix(item.Type, "_call_output") {
			continue
		}
		past.searched = false
		if past.unfinished == nil {
			past.results = append(past.results, "")
		}
		output := textOf(item.Output)
		past.results[len(past.results)-1] += output
		past.unfinished = nil
		if match := running.FindStringSubmatch(output); match != nil {
			session, _ := strconv.Atoi(match[1])
			past.unfinished = &call{tool: "write_stdin", args: object{"session_id": session, "chars": ""}}
		}
	}
	return past, err
}

func writeResponses(w io.Writer, id string, c *call) {
	var item object
	switch {
	case c == nil:
		item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": Done}}}
	case c.tool == toolSearch:
		item = object{"type": "tool_search_call", "call_id": id, "execution": "client", "arguments": c.args}
	case c.text != "":
		item = object{"type": "custom_tool_call", "call_id": id, "name": c.tool, "input": c.text}
	default:
		item = object{"type": "function_call", "call_id": id, "name": c.tool, "arguments": encode(c.args)}
		if namespace, name, ok := strings.Cut(c.tool, "."); ok {
			item["namespace"], item["name"] = namespace, name
		}
	}
	response := object{"id": "resp_" + id}
	event(w, object{"type": "response.created", "response": response})
	event(w, object{"type": "response.output_item.done", "item": item})
	event(w, object{"type": "response.completed", "response": response})
}

// Google's Gemini API.

func readContents(body []byte) (conversation, error) {
	var request struct {
		Tools []struct {
			Functions []named `json:"functionDeclarations"`
		} `json:"tools"`
		Contents []struct {
			Parts []struct {
				Result object `json:"functionResponse"`
			} `json:"parts"`
		} `json:"contents"`
	}
	err := json.Unmarshal(body, &request)
	var past conversation
	for _, group := range request.Tools {
		past.tools = append(past.tools, names(group.Functions)...)
	}
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if part.Result != nil {
				past.results = append(past.results, textOf(part.Result["response"]))
			}
		}
	}
	return past, err
}

func writeContents(w io.Writer, id string, c *call) {
	part := object{"text": Done}
	if c != nil {
		part = object{"functionCall": object{"id": id, "name": c.tool, "args": c.args}}
	}
	event(w, object{"candidates": []object{{
		"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP",
	}}})
}

// OpenAI's Chat Completions API.

func readChat(body []byte) (conversation, error) {
	var request struct {
		Tools []struct {
			Function named `json:"function"`
		} `json:"tools"`
		Messages []struct {
			Role    string `json:"role"`
			Content any    `json:"content"`
		} `json:"messages"`
	}
	err := json.Unmarshal(body, &request)
	var past conversation
	for _, tool := range request.Tools {
		past.tools = append(past.tools, tool.Function.Name)
	}
	for _, message := range request.Messages {
		if message.Role == "tool" {
			past.results = append(past.results, textOf(message.Content))
		}
	}
	return past, err
}

func writeChat(w io.Writer, id string, c *call) {
	delta, stop := object{"role": "assistant", "content": Done}, "stop"
	if c != nil {
		function := object{"name": c.tool, "arguments": encode(c.args)}
		delta = object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": id, "type": "function", "function": function}}}
		stop = "tool_calls"
	}
	event(w, object{"id": "chat_" + id, "choices": []object{{"index": 0, "delta": delta, "finish_reason": stop}}})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
