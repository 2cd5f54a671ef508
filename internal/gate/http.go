package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
)

// A Reply is a service's answer, filtered. If it has a Stream, the caller must
// close that.
type Reply struct {
	upstream.Response
	ActionID string
	// Kind is MCP if the body is an MCP server's result.
	Kind action.Kind
	// ServiceURL is the base that links in the reply are relative to.
	ServiceURL string
}

// Do admits a call to a service and executes it. Its error is an [*action.Problem].
func (g *Gate) Do(ctx context.Context, c Caller, a *action.Action) (*Reply, error) {
	p, err := g.admit(ctx, c, a)
	if err != nil {
		return nil, err
	}
	service, _ := p.policy.Service(p.in.Call.Service) // step 2 found it
	execute := p.send
	if service.MCP != nil {
		execute = p.callOffer
	}
	response, err := execute(ctx, service)
	if err != nil {
		problem := *action.AsProblem(err)
		problem.ActionID = p.id
		return nil, &problem
	}
	return &Reply{Response: *response, ActionID: p.id, Kind: p.in.Call.Kind, ServiceURL: service.URL}, nil
}

// send is steps 7 and 8 for a request.
func (p *permit) send(ctx context.Context, service *policy.Service) (*upstream.Response, error) {
	tool := service.Tool(p.in.Call.Tool)
	out := p.outgoing(service, p.request)
	out.Write, out.Stream = p.in.Call.Effect != action.Read, tool.Stream
	if p.request.Upgrade {
		out.Framing = upstream.WebSocket
	} else if tool.Protocol == policy.Git {
		out.Framing = upstream.GitPackets
	}
	if p.request.Streamed && p.action.Body != nil {
		out.BodyStream, out.Length = p.action.Body.Reader(), p.action.Body.Length
	}
	if out.Write && !out.Stream {
		ctx = context.WithoutCancel(ctx) // learn the outcome even if the caller has gone
	}

	ctx, stop := p.watch(ctx)
	response, err := p.gate.Sender.Send(ctx, out)
	if err != nil {
		defer stop()
		return nil, p.failed(ctx, err)
	}
	status := response.Status
	if response.Stream != nil {
		response.Stream = &stream{ctx: ctx, body: response.Stream, end: func(failure error) {
			stop()
			p.finish(action.Done, &status, failure)
		}}
		return response, nil
	}
	stop()
	if err = mask(response, tool); err == nil {
		linkNextPage(response, tool)
		err = p.noteSensitive(tool, response.Body)
	}
	p.finish(action.Done, &status, err)
	return response, err
}

// failed logs a call that brought no usable reply, and returns its problem.
func (p *permit) failed(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*upstream.Error](err)
	if cut, wasCut := errors.AsType[*action.Problem](context.Cause(ctx)); wasCut {
		err = cut
	} else if ok {
		err = action.Problemf(action.UpstreamFailed, "%s: %v", p.in.Call.Service, err)
	}
	switch {
	case !ok || !failure.Sent:
		p.finish(action.NotRun, nil, err)
	case failure.Status == 0:
		p.finish(action.Unknown, nil, err)
	default:
		p.finish(action.Done, &failure.Status, err)
	}
	return err
}

// mask hides the tool's masked fields. What cannot be masked is withheld.
func mask(r *upstream.Response, tool *policy.Tool) error {
	if len(tool.Mask) == 0 || len(r.Body) == 0 {
		return nil
	}
	body, err := redact.Mask(r.Body, tool.Mask)
	if err != nil {
		return action.Problemf(action.UpstreamFailed, "the service answered %d %s, with a body that is not JSON and so cannot be masked",
			r.Status, http.StatusText(r.Status))
	}
	r.Body = body
	for _, name := range []string{"Content-Length", "Etag", "Content-Md5", "Digest", "Content-Digest", "Repr-Digest"} {
		r.Header.Del(name) // each describes the unmasked body
	}
	return nil
}

// A stream logs its action's outcome when it ends.
type stream struct {
	ctx  context.Context
	body io.ReadCloser
	end  func(failure error)
	once sync.Once
}

func (s *stream) Read(b []byte) (int, error) {
	n, err := s.body.Read(b)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		s.once.Do(func() { s.end(nil) })
	} else if err != nil {
		if cause := context.Cause(s.ctx); cause != nil {
			err = cause
		}
		s.once.Do(func() { s.end(fmt.Errorf("the reply was cut short: %w", err)) })
	}
	return n, err
}

func (s *stream) Close() error {
	s.once.Do(func() { s.end(errors.New("the caller left before the reply ended")) })
	return s.body.Close()
}
