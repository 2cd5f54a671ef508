// Package hook is the door for coding agents. It turns a client's account of a
// tool call into a proposal, and the gate's advice into that client's answer.
// It also installs itself in the clients' settings.
//
// Clients run the tool when a hook fails in a way that they do not expect, so
// whoever calls [Hook.Answer] must turn every error into exit code 2 with text
// on the standard error, which all of them obey.
package hook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// A Hook answers one client.
type Hook struct {
	Client Client
	// Gate opens the gate. It is not called for a tool that the hook leaves alone.
	Gate   func() (gate.Adviser, error)
	Caller gate.Caller
	// Command is how `procura exec` would run a command here. Its Dir and
	// Project are set from the request.
	Command gate.Command
	// SessionDir is where the client was started, if it says so apart from the request.
	SessionDir string
	// Procura is shell text that starts this program on this gate.
	Procura string
}

// A request is what every client sends; OpenCode's plugin copies the others.
type request struct {
	Event    string                    `json:"hook_event_name"`
	Session  string                    `json:"session_id"`
	SubAgent string                    `json:"agent_id"`
	Cwd      string                    `json:"cwd"`
	Mode     string                    `json:"permission_mode"`
	Tool     string                    `json:"tool_name"`
	Input    map[string]jsontext.Value `json:"tool_input"`
}

// Answer returns what to print for a request, which may be nothing.
func (h *Hook) Answer(ctx context.Context, input []byte) ([]byte, error) {
	var r request
	if err := json.Unmarshal(input, &r, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, fmt.Errorf("the input is not a tool call as %s sends it: %w", h.Client, err)
	}
	if r.Event == "PostToolUse" || r.Event == "AfterTool" {
		return nil, nil
	}
	if r.Tool == "" {
		return nil, errors.New("the input names no tool")
	}
	u, err := h.Client.use(&r)
	if err != nil {
		return nil, fmt.Errorf("reading the call of %.64q: %w", r.Tool, err)
	}
	var decided ruling
	if u.kind != other {
		decided, err = h.rule(ctx, &r, u)
	}
	if problem, refused := errors.AsType[*action.Problem](err); refused {
		text, _ := json.Marshal(problem, jsontext.AllowInvalidUTF8(true)) // it holds only text and a number
		decided = ruling{verdict: action.Deny, reason: string(text)}
	} else if err != nil {
		return nil, err
	}
	return h.Client.answer(&r, decided)
}

func (h *Hook) rule(ctx context.Context, r *request, u use) (ruling, error) {
	g, err := h.Gate()
	if err != nil {
		return ruling{}, err
	}
	settings, err := g.ShellSettings(ctx, h.Caller)
	if err != nil {
		return ruling{}, err
	}
	c := h.situate(r, u)
	p := &gate.Proposal{Door: "hook", Client: c.Client, ClientAsks: h.Client.asks(r)}
	if u.kind == command || u.kind == foreignCommand {
		h.proposeCommand(p, &c, u, settings)
	} else {
		proposeFiles(p, c.Place, r, u, settings)
	}
	advice, err := g.Advise(ctx, h.Caller, p)
	if err != nil {
		return ruling{}, err
	}
	decided := ruling{verdict: advice.Verdict, reason: "Procura: it " + advice.Reason}
	switch {
	case p.Preview:
		decided.rewrite = h.throughExec(&c, advice)
	case p.Args.Execs && h.Client == Codex: // its model can type into a command's terminal, and no hook sees that
		decided.rewrite = "export " + ByIDVariable + "=1\n" + c.Text
	}
	if r.Mode == "plan" && p.ClientAsks && p.Args.Class != string(shell.Free) {
		decided.verdict = action.Ask // the person has told the client to change nothing yet
	}
	return decided, nil
}

// situate anchors the project where the session began, so that a change of
// folder does not change what a confined command may write.
func (h *Hook) situate(r *request, u use) gate.Command {
	c := h.Command
	c.Dir = c.Abs(r.Cwd)
	start := c.Dir
	if filepath.IsAbs(h.SessionDir) {
		start = h.SessionDir
	}
	c.Project = sandbox.FindProject(start, c.Home)
	c.Dir, c.Text = c.Abs(u.dir), u.command
	c.Client = gate.Client{Name: string(h.Client), Session: r.Session, SubAgent: r.SubAgent}
	return c
}

func proposeFiles(p *gate.Proposal, place gate.Place, r *request, u use, settings policy.Shell) {
	switch u.kind {
	case search:
		p.Tool, p.Args = action.ToolRead, place.Search(u.files, u.glob, settings)
	case write:
		p.Tool, p.Args = action.ToolWrite, place.Files(u.files, true, settings)
		content, _ := json.Marshal(r.Input, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it was just decoded
		p.Args.Content = fmt.Sprintf("%x", sha256.Sum256(content))
		if u.deletes != "" && p.Args.Confinable {
			p.Args.Confinable, p.Args.Reason = false, fmt.Sprintf("deletes %.100q", u.deletes)
		}
	default:
		p.Tool, p.Args = action.ToolRead, place.Files(u.files, false, settings)
	}
}
