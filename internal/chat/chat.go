// Package chat is a minimal agent, to show what an agent on Procura needs: it
// holds no key and decides nothing, and hands every tool call to the gate.
package chat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
)

const (
	// maxSteps bounds the model's answers to one line of the person's.
	maxSteps = 25
	// maxResult is how much of a tool's output the model gets.
	maxResult = 32 << 10
)

// A Message is one turn, in the form of OpenAI's chat completions.
type Message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []ToolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

// A ToolCall is a model's wish to use a tool. Its arguments are JSON text.
type ToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// A Provider is a model: it returns the next turn.
type Provider func(context.Context, []Message) (Message, error)

// A Gate is what the tools are made of.
type Gate interface {
	Exec(context.Context, gate.Caller, *gate.Command) (int, error)
	Do(context.Context, gate.Caller, *action.Action) (*gate.Reply, error)
}

// An Agent holds one conversation.
type Agent struct {
	Provider Provider
	Gate     Gate
	Caller   gate.Caller
	// Command is how each command runs, and Prompt asks the person about one.
	Command gate.Command
	Prompt  func(command string) func(reason string) gate.Answer
	// Instructions tell the model of the services that it may call.
	Instructions string
	// Show is given each line for the person.
	Show func(format string, args ...any)

	messages []Message
}

// Say gives the model one line, and runs its tool calls until it answers.
func (a *Agent) Say(ctx context.Context, line string) error {
	if a.messages == nil {
		a.messages = []Message{{Role: "system", Content: "You help the user with the tools `shell` and `call`. " +
			"When a call is refused, do what its `next` says.\n\n" + a.Instructions}}
	}
	a.messages = append(a.messages, Message{Role: "user", Content: line})
	for range maxSteps {
		turn, err := a.Provider(ctx, a.messages)
		if err != nil {
			return err
		}
		if a.messages = append(a.messages, turn); turn.Content != "" {
			a.Show("%s", turn.Content)
		}
		if len(turn.ToolCalls) == 0 {
			return nil
		}
		for _, call := range turn.ToolCalls {
			a.Show("[%s %s]", call.Function.Name, call.Function.Arguments)
			a.messages = append(a.messages, Message{Role: "tool", ToolCallID: call.ID, Content: a.use(ctx, call)})
		}
	}
	return fmt.Errorf("the model was still calling tools after %d answers", maxSteps)
}

// use returns what the model is told of a call.
func (a *Agent) use(ctx context.Context, call ToolCall) string {
	var args struct {
		Command string         `json:"command"`
		Service string         `json:"service"`
		Tool    string         `json:"tool"`
		Args    jsontext.Value `json:"args"`
	}
	var out output
	err := json.Unmarshal([]byte(call.Function.Arguments), &args)
	switch name := call.Function.Name; {
	case err == nil && name == "shell" && args.Command != "":
		err = a.shell(ctx, args.Command, &out)
	case err == nil && name == "call":
		err = a.call(ctx, &action.Action{Service: args.Service, Tool: args.Tool, Args: args.Args}, &out)
	default: // the gate refuses this too, and so it is in the log
		err = a.call(ctx, &action.Action{Service: "chat", Tool: name}, &out)
	}
	if err != nil {
		problem, _ := json.Marshal(action.AsProblem(err), jsontext.AllowInvalidUTF8(true)) // it holds only text and a number
		return out.String() + string(problem)
	}
	return out.String()
}

func (a *Agent) shell(ctx context.Context, command string, out *output) error {
	c, who := a.Command, a.Caller
	c.Text, c.Stdout, c.Stderr, who.Prompt = command, out, out, a.Prompt(command)
	code, err := a.Gate.Exec(ctx, who, &c)
	if err == nil {
		out.end = fmt.Sprintf("[exit code %d]", code)
	}
	return err
}

func (a *Agent) call(ctx context.Context, act *action.Action, out *output) error {
	if act.Kind, act.Door = action.HTTP, "cli"; len(act.Args) == 0 {
		act.Args = []byte("{}")
	}
	reply, err := a.Gate.Do(ctx, a.Caller, act)
	if err != nil {
		return err
	}
	out.end = fmt.Sprintf("\n[status %d]", reply.Status)
	if reply.Stream == nil {
		_, err = out.Write(reply.Body)
		return err
	}
	_, err = io.Copy(out, io.LimitReader(reply.Stream, maxResult+1))
	return errors.Join(err, reply.Stream.Close())
}

// An output keeps the start of what is written to it.
type output struct {
	mu   sync.Mutex
	kept []byte
	cut  bool
	end  string
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := min(len(b), maxResult-len(o.kept))
	o.kept, o.cut = append(o.kept, b[:n]...), o.cut || n < len(b)
	return len(b), nil
}

func (o *output) String() string {
	if o.cut {
		return string(o.kept) + "\n[the rest was cut]\n" + o.end
	}
	return string(o.kept) + o.end
}
