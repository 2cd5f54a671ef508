package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
)

const (
	// listingLife is how long a server that announces no change is believed.
	listingLife = 2 * time.Second
	maxOffers   = 10_000
)

// Definitions holds what a server says of its offers of one kind, as canonical
// JSON, by name or URI. It is shared, and must not be changed.
type Definitions map[string]jsontext.Value

type listing struct {
	changed atomic.Bool

	mu     sync.Mutex
	made   time.Time
	offers Definitions
}

func newListings() map[action.OfferKind]*listing {
	return map[action.OfferKind]*listing{action.OfferedTool: {}, action.OfferedPrompt: {}, action.OfferedResource: {}}
}

// List returns what a server offers now.
func (p *Pool) List(ctx context.Context, s *Server, kind action.OfferKind) (Definitions, error) {
	for retried := false; ; retried = true {
		c, reused, err := p.get(ctx, s)
		if err != nil {
			return nil, err
		}
		offers, err := c.list(ctx, kind)
		if err == nil {
			return offers, nil
		}
		if _, answered := answerIn(err); answered || ctx.Err() != nil {
			return nil, c.scrub(err)
		}
		if c.end(); !reused || retried { // else it died, or forgot its session, since the last call
			return nil, c.scrub(err)
		}
	}
}

func (c *conn) list(ctx context.Context, kind action.OfferKind) (Definitions, error) {
	l := c.listings[kind]
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.changed.Swap(false) && time.Since(l.made) < listingLife {
		return l.offers, nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	l.offers, l.made = Definitions{}, time.Time{}
	if err := c.fetch(ctx, kind, l.offers); err != nil {
		return nil, fmt.Errorf("listing its %ss: %w", kind, err)
	}
	l.made = time.Now()
	return l.offers, nil
}

// fetch leaves out of each definition what no agent is shown, and may change freely.
func (c *conn) fetch(ctx context.Context, kind action.OfferKind, into Definitions) error {
	switch has := c.session.InitializeResult().Capabilities; {
	case has == nil:
	case kind == action.OfferedTool && has.Tools != nil:
		return collect(c, into, c.session.Tools(ctx, nil), func(t *sdk.Tool) (string, any) {
			return t.Name, &sdk.Tool{Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.InputSchema, OutputSchema: t.OutputSchema}
		})
	case kind == action.OfferedPrompt && has.Prompts != nil:
		return collect(c, into, c.session.Prompts(ctx, nil), func(p *sdk.Prompt) (string, any) {
			return p.Name, &sdk.Prompt{Name: p.Name, Title: p.Title, Description: p.Description, Arguments: p.Arguments}
		})
	case kind == action.OfferedResource && has.Resources != nil:
		return errors.Join(collect(c, into, c.session.Resources(ctx, nil), func(r *sdk.Resource) (string, any) {
			return r.URI, &sdk.Resource{URI: r.URI, Name: r.Name, Title: r.Title, Description: r.Description, MIMEType: r.MIMEType}
		}), collect(c, into, c.session.ResourceTemplates(ctx, nil), func(r *sdk.ResourceTemplate) (string, any) {
			return r.URITemplate, &sdk.ResourceTemplate{URITemplate: r.URITemplate, Name: r.Name, Title: r.Title, Description: r.Description, MIMEType: r.MIMEType}
		}))
	}
	return nil
}

func collect[T any](c *conn, into Definitions, offers iter.Seq2[*T, error], define func(*T) (name string, definition any)) error {
	count := 0
	for offer, err := range offers {
		if answer, ok := answerIn(err); ok && answer.Code == jsonrpc.CodeMethodNotFound {
			return nil
		}
		if err != nil {
			return err
		}
		if count++; count > maxOffers || offer == nil {
			return fmt.Errorf("one is null, or there are more than %d", maxOffers)
		}
		name, definition := define(offer)
		encoded, err := json.Marshal(definition)
		canonical := jsontext.Value(c.filter.Bytes(encoded))
		if err = errors.Join(err, canonical.Canonicalize()); err != nil {
			return err
		}
		into[c.filter.String(name)] = canonical
	}
	return nil
}
