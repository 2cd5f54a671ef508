package mcpclient

import (
	"context"
	"crypto/rand"
	"encoding/json" // the SDK's types are written for it
	"errors"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/upstream"
)

// callTimeout is how long a call may go without progress.
const callTimeout = 2 * time.Minute

var (
	errSilent     = errors.New("timed out: no answer and no progress for two minutes")
	errNeedsInput = errors.New("the server asks for a model's or a person's input, which the gate does not pass on")
)

// A Call calls a tool, gets a prompt or reads a resource.
type Call struct {
	Kind action.OfferKind
	Name string
	// Args is a JSON object; a resource's has its "uri".
	Args     []byte
	Progress func(action.Progress)
}

// The statuses that stand for a server's two ways to fail. The body of the first
// is the tool's result, and of the second {"error":{"code":…,"message":…}}.
const (
	StatusToolError     = http.StatusUnprocessableEntity
	StatusProtocolError = http.StatusBadRequest
)

// Do makes a call, once, and returns the result as the body. When ctx ends, the
// server is told. Errors are of type [*upstream.Error].
func (p *Pool) Do(ctx context.Context, s *Server, call Call) (*upstream.Response, error) {
	c, _, err := p.get(ctx, s)
	if err != nil {
		return nil, &upstream.Error{Err: err}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(callTimeout, func() {
		cancel(errSilent)
		c.end() // it may have stopped reading, too
	})
	defer silence.Stop()
	token := rand.Text()
	c.listeners.Store(token, func(progress action.Progress) {
		c.unused.Reset(unusedLife)
		if silence.Reset(callTimeout); call.Progress != nil {
			call.Progress(progress)
		}
	})
	defer c.listeners.Delete(token)

	result, status, err := c.send(ctx, call, sdk.Meta{"progressToken": token})
	if answer, ok := answerIn(err); ok {
		result, status, err = map[string]any{"error": &jsonrpc.Error{Code: answer.Code, Message: answer.Message}}, StatusProtocolError, nil
	}
	var body []byte
	if err == nil {
		body, err = json.Marshal(result)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, &upstream.Error{Sent: true, Err: c.scrub(err)}
	}
	return &upstream.Response{Status: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: c.filter.Bytes(body)}, nil
}

// answerIn returns the server's own error, if that is what err is. The SDK wraps
// a transport's failures, which are no answer, in errors of the same type.
func answerIn(err error) (*jsonrpc.Error, bool) {
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	return answer, ok && (answer.Code < -32005 || answer.Code > -32003)
}

// send returns only the members of a result that are meant for the agent.
func (c *conn) send(ctx context.Context, call Call, meta sdk.Meta) (result any, status int, err error) {
	if call.Kind == action.OfferedTool {
		r, err := c.session.CallTool(ctx, &sdk.CallToolParams{Meta: meta, Name: call.Name, Arguments: json.RawMessage(call.Args)})
		switch {
		case err != nil || r.NeedsInput():
			return failure(err)
		case r.IsError:
			return &sdk.CallToolResult{Content: r.Content, StructuredContent: r.StructuredContent, IsError: true}, StatusToolError, nil
		}
		return &sdk.CallToolResult{Content: r.Content, StructuredContent: r.StructuredContent}, http.StatusOK, nil
	}
	var args map[string]string
	if err := json.Unmarshal(call.Args, &args); err != nil {
		return failure(err)
	}
	if call.Kind == action.OfferedPrompt {
		r, err := c.session.GetPrompt(ctx, &sdk.GetPromptParams{Meta: meta, Name: call.Name, Arguments: args})
		if err != nil || r.NeedsInput() {
			return failure(err)
		}
		return map[string]any{"messages": r.Messages}, http.StatusOK, nil
	}
	r, err := c.session.ReadResource(ctx, &sdk.ReadResourceParams{Meta: meta, URI: args["uri"]})
	if err != nil || r.NeedsInput() {
		return failure(err)
	}
	return map[string]any{"contents": r.Contents}, http.StatusOK, nil
}

func failure(err error) (any, int, error) {
	if err == nil {
		err = errNeedsInput
	}
	return nil, 0, err
}

func (c *conn) progress(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
	token, _ := req.Params.ProgressToken.(string)
	if listener, ok := c.listeners.Load(token); ok {
		listener.(func(action.Progress))(action.Progress{Done: req.Params.Progress, Total: req.Params.Total, Message: c.filter.String(req.Params.Message)})
	}
}
