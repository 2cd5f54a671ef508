package gate

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream/mcpclient"
)

// listPatience is how long a listing waits for a server to say what it offers.
const listPatience = 8 * time.Second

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
	services := p.Services()
	lists := make([][]Listed, len(services))
	var asking sync.WaitGroup
	for i, s := range services {
		if (service == "" || service == s.Name) && chain.UsedUp() == nil {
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
	for _, s := range p.Services() {
		if s.MCP == nil || service != "" && service != s.Name {
			continue
		}
		for _, t := range s.Tools() {
			if t.Offer.Kind != action.OfferedResource || !t.Offer.Covers(uri) {
				continue
			}
			if found.Tool == nil || !t.Offer.IsTemplate() && found.Tool.Offer.IsTemplate() ||
				found.Service != s.Name && !chain.Holds(found.Service, found.Tool.Scope) {
				found = Listed{s.Name, t}
			}
		}
	}
	if found.Tool == nil {
		return "", ""
	}
	return found.Service, found.Tool.Name
}
