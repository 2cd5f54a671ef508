package mcp

import (
	"context"
	"encoding/json" // the SDK's types are written for it
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream/mcpclient"
)

// How long a call stays open for an approval. Clients drop one that is silent
// for a minute, and only one with a progress token can be kept from being so.
const (
	waitWithProgress = 2 * time.Minute
	waitInSilence    = 45 * time.Second
	tick             = 10 * time.Second
	// WaitHeader holds another length of time for it, such as 5m or 0s.
	WaitHeader = "Procura-Wait"
)

// A reporter sends a request's progress, which must only ever rise.
type reporter struct {
	ctx     context.Context
	session *sdk.ServerSession
	token   any // nil if the client wants none

	mu    sync.Mutex
	ticks float64 // sent while waiting, before any of the tool's own
}

func (r *reporter) send(p action.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Total > 0 {
		p.Total += r.ticks
	}
	if r.token != nil { // an error means that the client has gone
		_ = r.session.NotifyProgress(r.ctx, &sdk.ProgressNotificationParams{ProgressToken: r.token, Progress: r.ticks + p.Done, Total: p.Total, Message: p.Message})
	}
}

func (r *reporter) waiting(p *action.Problem) {
	r.send(action.Progress{Message: p.Detail})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticks++
}

// do hands an action to the gate, and holds it while it waits for an approval.
// Only the gate takes the answer: the client is told, and never asked.
func (d *Door) do(v *visit, a *action.Action, progress *reporter) (*gate.Reply, error) {
	wait, err := time.ParseDuration(v.header.Get(WaitHeader))
	if err != nil {
		if wait = waitInSilence; progress.token != nil {
			wait = waitWithProgress
		}
	}
	caller, deadline := v.caller, sync.OnceValue(func() time.Time { return time.Now().Add(wait) })
	caller.Progress = progress.send
	for {
		reply, err := d.gate.Do(v.ctx, caller, a)
		pending, ok := errors.AsType[*action.Problem](err)
		if !ok || pending.Code != action.ApprovalRequired || !d.await(v.ctx, deadline(), pending, progress) {
			return reply, err
		}
	}
}

// await reports whether the approval was answered before the deadline.
func (d *Door) await(ctx context.Context, deadline time.Time, pending *action.Problem, progress *reporter) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for ctx.Err() == nil {
		progress.waiting(pending)
		round, cancel := context.WithTimeout(ctx, tick)
		answered := d.gate.Await(round, pending.ApprovalID)
		expired := round.Err() == nil
		if cancel(); answered || expired {
			return answered
		}
	}
	return false
}

func (d *Door) callTool(ctx context.Context, v *visit, req *sdk.CallToolRequest) *sdk.CallToolResult {
	a := d.action(v, action.OfferedTool, req.Params.Name, req.Params.Arguments)
	reply, err := d.do(v, a, &reporter{ctx: ctx, session: req.Session, token: req.Params.GetProgressToken()})
	var result *sdk.CallToolResult
	if err == nil {
		result, err = toolResult(reply)
	}
	if err != nil {
		return textResult(encode(action.AsProblem(err).Public()), true)
	}
	return result
}

func textResult(text []byte, failed bool) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(text)}}, IsError: failed}
}

func toolResult(reply *gate.Reply) (result *sdk.CallToolResult, err error) {
	if reply.Kind == action.MCP && reply.Status != mcpclient.StatusProtocolError {
		if err = json.Unmarshal(reply.Body, &result); err == nil && result.Content == nil {
			result.Content = []sdk.Content{}
		}
		return result, err
	}
	body := reply.Body
	if reply.Stream != nil {
		defer reply.Stream.Close()
		if body, err = io.ReadAll(io.LimitReader(reply.Stream, policy.MaxBody+1)); err == nil && len(body) > policy.MaxBody {
			err = errors.New("it is too large for a tool's result; fetch it with `procura call -o FILE`")
		}
		if err != nil {
			return nil, action.Problemf(action.UpstreamFailed, "the call was made, and its reply is incomplete: %v", err)
		}
	}
	failed := reply.Status >= http.StatusBadRequest
	result = textResult(body, failed)
	if !utf8.Valid(body) {
		file := &sdk.ResourceContents{URI: "urn:procura:" + reply.ActionID, MIMEType: reply.Header.Get("Content-Type"), Blob: body}
		result.Content[0] = &sdk.EmbeddedResource{Resource: file}
	}
	if status := (&sdk.TextContent{Text: "The service answered: " + http.StatusText(reply.Status)}); len(body) == 0 {
		result.Content[0] = status
	} else if failed && reply.Kind != action.MCP {
		result.Content = append(result.Content, status)
	}
	return result, nil
}

func (d *Door) getPrompt(ctx context.Context, v *visit, req *sdk.GetPromptRequest) (sdk.Result, error) {
	a := d.action(v, action.OfferedPrompt, req.Params.Name, encode(req.Params.Arguments))
	reply, err := d.do(v, a, &reporter{ctx: ctx, session: req.Session, token: req.Params.GetProgressToken()})
	result := &sdk.GetPromptResult{}
	return result, fill(result, reply, err, "")
}

func (d *Door) readResource(ctx context.Context, v *visit, req *sdk.ReadResourceRequest) (sdk.Result, error) {
	uri := req.Params.URI
	a := &action.Action{Kind: action.MCP, Door: "mcp", Path: uri, Args: encode(map[string]string{"uri": uri})}
	if a.Service, a.Tool = d.gate.ResourceAt(v.caller, v.service, uri); a.Tool == "" {
		a.Service, a.Flaw = v.service, action.Problemf(action.NotListed, "the policy lists no resource at that URI for this grant")
	}
	reply, err := d.do(v, a, &reporter{ctx: ctx, session: req.Session, token: req.Params.GetProgressToken()})
	result := &sdk.ReadResourceResult{}
	err = fill(result, reply, err, uri)
	result.Cacheable = private()
	return result, err
}

// fill fills the result of a prompt or a resource, whose failures are the protocol's errors.
func fill(result sdk.Result, reply *gate.Reply, err error, uri string) error {
	if err != nil {
		problem := action.AsProblem(err).Public()
		if problem.Code != action.NotListed && problem.Code != action.UnknownService {
			return rpcError(codeRefused, problem)
		}
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: problem.Detail, Data: encode(struct {
			*action.Problem
			URI string `json:"uri,omitempty"`
		}{problem, uri})}
	}
	if reply.Status == http.StatusOK {
		return json.Unmarshal(reply.Body, result)
	}
	var failure struct{ Error jsonrpc.Error }
	_ = json.Unmarshal(reply.Body, &failure) // a mask may have taken its code
	failure.Error.Data = encode(map[string]string{"action_id": reply.ActionID})
	return &failure.Error
}
