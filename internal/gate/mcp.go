package gate

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/upstream/mcpclient"
)

// callOffer is steps 7 and 8 for an MCP server. A caller that leaves cancels the call.
func (p *permit) callOffer(ctx context.Context, service *policy.Service) (*upstream.Response, error) {
	tool := service.Tool(p.in.Call.Tool)
	out := p.outgoing(service, p.request)
	if out.Progress = p.caller.Progress; out.Progress != nil && len(tool.Mask)+len(tool.Sensitive) > 0 {
		out.Progress = func(progress action.Progress) {
			progress.Message = "" // free text has no fields to find
			p.caller.Progress(progress)
		}
	}
	ctx, stop := p.watch(ctx)
	defer stop()
	response, err := p.gate.Sender.Send(ctx, out)
	if err != nil {
		return nil, p.failed(ctx, err)
	}
	if len(tool.Mask) > 0 {
		if response.Body, err = redact.MaskResult(response.Body, tool.Mask); err != nil {
			err = action.Problemf(action.UpstreamFailed, "%s answered, and the result cannot be masked: %v", service.Name, err)
		}
	}
	if err == nil && len(tool.Sensitive) > 0 {
		err = p.noteSensitive(tool, redact.ResultData(response.Body))
	}
	p.finish(action.Done, &response.Status, err)
	return response, err
}

// checkPin is the part of step 3 that compares an offer with what its owner
// accepted, so that nobody is asked about a call which would not be made.
func (g *Gate) checkPin(ctx context.Context, t *attempt) bool {
	n, live := g.Sender.(network)
	if !live || t.in.Call.Kind != action.MCP {
		return true
	}
	service, _ := t.policy.Service(t.in.Call.Service) // step 2 found it
	if _, err := n.accepted(ctx, service, t.chain[0].User, t.tool()); err != nil {
		problem := action.AsProblem(err)
		t.decision = action.Refuse(problem.Code, problem.Detail)
		return false
	}
	return true
}

// accepted returns the way to a server that still defines a tool as it is pinned.
func (n network) accepted(ctx context.Context, s *policy.Service, user grant.User, tool *policy.Tool) (*mcpclient.Server, error) {
	if tool.Offer.Pin == nil {
		return nil, action.Problemf(action.NotConnected, "%s of %s has not been accepted yet; the owner can do that with `procura connect %[2]s`", tool.Name, s.Name)
	}
	server, err := n.server(ctx, s, user)
	if err != nil {
		return nil, err
	}
	offered, err := n.gate.servers.List(ctx, server, tool.Offer.Kind)
	if problem, ok := errors.AsType[*action.Problem](err); ok {
		return nil, problem
	}
	if err != nil {
		return nil, action.Problemf(action.NotConnected, "%s cannot be reached: %v", s.Name, err)
	}
	if !bytes.Equal(offered[tool.Offer.Name], tool.Offer.Pin) {
		return nil, action.Problemf(action.NotConnected, "%s of %s is withheld, since its definition has changed; the owner sees how with `procura connect %[2]s`", tool.Name, s.Name)
	}
	return server, nil
}

// sendOffer is Send for an MCP server. The answer to a lookup is the record alone.
func (n network) sendOffer(ctx context.Context, out *Outgoing) (*upstream.Response, error) {
	tool := out.Service.Tool(strings.TrimPrefix(out.Path, "/"))
	server, err := n.accepted(ctx, out.Service, out.Chain[0].User, tool)
	if err != nil {
		return nil, err
	}
	call := mcpclient.Call{Kind: tool.Offer.Kind, Name: tool.Offer.Name, Args: out.Body, Progress: out.Progress}
	if out.Lookup {
		var problem *action.Problem
		if call.Args, problem = tool.LookupArgs(out.Query); problem != nil {
			return nil, problem
		}
	}
	// A server may ignore a cancellation, so one whose authority has ended is ended.
	endIfCut := func() {
		if _, cut := errors.AsType[*action.Problem](context.Cause(ctx)); cut && server.Start != nil {
			n.gate.servers.End(server.Key)
		}
	}
	stop := context.AfterFunc(ctx, endIfCut) // in case it has stopped reading
	response, err := n.gate.servers.Do(ctx, server, call)
	if stop() {
		endIfCut()
	}
	switch {
	case err != nil || !out.Lookup:
	case response.Status != http.StatusOK:
		response.Status = http.StatusNotFound
	default:
		response.Body, err = recordOf(response.Body)
	}
	return response, err
}

// recordOf returns a result's structured content, or else its text: as the JSON
// that it holds, or as {"text": …}.
func recordOf(result []byte) ([]byte, error) {
	var r struct {
		Structured jsontext.Value `json:"structuredContent"`
		Content    []struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	if err := json.Unmarshal(result, &r); err != nil || r.Structured != nil || len(r.Content) == 0 {
		return r.Structured, err
	}
	if text := jsontext.Value(r.Content[0].Text); (text.Kind() == '{' || text.Kind() == '[') && text.IsValid() {
		return text, nil
	}
	return json.Marshal(r.Content[0])
}
