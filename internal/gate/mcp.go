package gate

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/upstream/mcpclient"
)

// listPatience is how long a listing waits for a server to say what it offers.
const listPatience = 8 * time.Second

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

// A Listed is a tool that a caller could use, on its service.
type Listed struct {
	Service string
	Tool    *policy.Tool
}

// List returns the tools, prompts or resources of one service, or with "" of all,
// that the caller's grant could use. An offer that is not pinned, or no longer
// as it is pinned, is left out. One whose server cannot be reached stays, so
// that calling it tells why.
func (g *Gate) List(ctx context.Context, c Caller, service string, kind action.OfferKind) ([]Listed, error) {
	p, chain, err := g.Identify(c)
	if err != nil {
		return nil, err
	}
	freezes, err := g.Store.Freezes()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	names := p.ServiceNames()
	lists := make([][]Listed, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		if s, problem := p.Service(name); problem == nil && (service == "" || service == name) && chain.UsedUp() == nil {
			usable := p.Usable(s, policy.Input{Chain: chain, Freezes: freezes, Now: g.Store.Now()})
			asking.Go(func() { lists[i] = g.listOf(ctx, s, usable, chain[0].User, kind) })
		}
	}
	asking.Wait()
	return slices.Concat(lists...), nil
}

func (g *Gate) listOf(ctx context.Context, s *policy.Service, usable []*policy.Tool, user grant.User, kind action.OfferKind) (list []Listed) {
	offered := sync.OnceValues(func() (mcpclient.Definitions, error) { return g.Offered(ctx, s, user, kind) })
	for _, t := range usable {
		switch {
		case t.Offer == nil && kind == action.OfferedTool && t.Body != policy.StreamBody:
			list = append(list, Listed{s.Name, t})
		case t.Offer != nil && t.Offer.Kind == kind && t.Offer.Pin != nil:
			if now, err := offered(); err != nil || bytes.Equal(now[t.Offer.Name], t.Offer.Pin) {
				list = append(list, Listed{s.Name, t})
			}
		}
	}
	return list
}

// Offered returns what an MCP server offers a user now. It starts the server, so
// it is for the owner, and for a grant that could use one of them.
func (g *Gate) Offered(ctx context.Context, s *policy.Service, user grant.User, kind action.OfferKind) (mcpclient.Definitions, error) {
	n, live := g.Sender.(network)
	if !live {
		return nil, action.Problemf(action.NotConnected, "a policy's tests reach no MCP server")
	}
	server, err := n.server(ctx, s, user)
	if err != nil {
		return nil, err
	}
	return g.servers.List(ctx, server, kind)
}

// ResourceAt returns the resource that a caller means by a URI, among those of a
// service or of all: one that is listed by that URI, before any template.
func (g *Gate) ResourceAt(c Caller, service, uri string) (_, tool string) {
	p, chain, err := g.Identify(c)
	if err != nil {
		return "", ""
	}
	var found Listed
	for _, name := range p.ServiceNames() {
		s, problem := p.Service(name)
		if problem != nil || s.MCP == nil || service != "" && service != name {
			continue
		}
		for _, t := range s.Tools() {
			if t.Offer.Kind != action.OfferedResource || !t.Offer.Covers(uri) {
				continue
			}
			if found.Tool == nil || !t.Offer.IsTemplate() && found.Tool.Offer.IsTemplate() ||
				found.Service != name && !chain.Holds(found.Service, found.Tool.Scope) {
				found = Listed{name, t}
			}
		}
	}
	if found.Tool == nil {
		return "", ""
	}
	return found.Service, found.Tool.Name
}
