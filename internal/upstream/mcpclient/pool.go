// Package mcpclient is the gate's side of its connections to MCP servers. Like
// package upstream, it takes the secret out of whatever comes back: results,
// definitions, errors, progress and a local server's standard error.
//
// The gate offers a server nothing of the agent's: no token, and no way to ask
// for a model's or a person's answer.
package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
)

const (
	maxConns   = 256
	maxMessage = 8 << 20
	// startTimeout bounds a server's start, and the listing of what it offers.
	startTimeout = time.Minute
	// unusedLife is how long a connection outlives its last use.
	unusedLife = 10 * time.Minute
	// exitPatience is how long a local server gets to end by itself.
	exitPatience = 250 * time.Millisecond
)

// The revisions to open with. A local server gets the handshake first, since many
// end or stay silent at any other first message; over HTTP each request has an answer.
const (
	newest            = "2026-07-28"
	lastWithHandshake = "2025-11-25"
)

// A Server says how to reach one server for one user.
type Server struct {
	// Key is equal for the calls that may share a connection. One that was opened
	// under other Settings is replaced.
	Key, Settings string
	// Secrets are taken out of all that the server says.
	Secrets []string
	// Start starts a local server, which ends with ctx.
	Start func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) (wait func() (int, error), err error)
	// Send, if there is no Start, sends a request to the server's URL.
	Send func(context.Context, upstream.Request) (*upstream.Response, error)
}

// A Pool keeps connections open, and opens again one that has ended. The zero
// Pool is ready, and safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	conns   map[string]*conn
	running sync.WaitGroup
}

// A conn is one user's connection to one server.
type conn struct {
	settings string
	filter   *redact.Filter
	life     context.Context
	end      context.CancelFunc
	unused   *time.Timer

	ready   chan struct{} // closed once session or err is set
	session *sdk.ClientSession
	err     error

	listings  map[action.OfferKind]*listing
	listeners sync.Map // progress token → func(action.Progress)
}

// get returns a connection that is ready, and whether it was open before.
func (p *Pool) get(ctx context.Context, s *Server) (c *conn, reused bool, err error) {
	p.mu.Lock()
	c = p.conns[s.Key]
	if reused = c != nil && c.settings == s.Settings && c.life.Err() == nil; !reused {
		c, err = p.replace(s)
	}
	p.mu.Unlock()
	if err != nil {
		return nil, false, err
	}
	c.unused.Reset(unusedLife)
	select {
	case <-c.ready:
		return c, reused, c.err
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
}

// replace runs under the pool's lock.
func (p *Pool) replace(s *Server) (*conn, error) {
	if old := p.conns[s.Key]; old != nil {
		old.end()
	} else if len(p.conns) >= maxConns {
		return nil, fmt.Errorf("the gate has %d connections to MCP servers open; one ends after %v without a call", maxConns, unusedLife)
	}
	c := &conn{settings: s.Settings, filter: redact.New(s.Secrets...), ready: make(chan struct{}), listings: newListings()}
	c.life, c.end = context.WithCancel(context.Background())
	c.unused = time.AfterFunc(unusedLife, c.end)
	if p.conns == nil {
		p.conns = map[string]*conn{}
	}
	p.conns[s.Key] = c
	p.running.Go(func() {
		c.run(s)
		c.unused.Stop()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.conns[s.Key] == c {
			delete(p.conns, s.Key)
		}
	})
	return c, nil
}

// End ends one connection, and with it a local server.
func (p *Pool) End(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.conns[key]; c != nil {
		c.end()
	}
}

// Close ends all connections, and waits for their servers to end.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, c := range p.conns {
		c.end()
	}
	p.mu.Unlock()
	p.running.Wait()
}

// run is the whole life of a connection.
func (c *conn) run(s *Server) {
	revision := newest
	if s.Start != nil {
		revision = lastWithHandshake
	}
	stop, err := c.connect(s, revision)
	if _, refused := answerIn(err); refused && revision != newest {
		stop, err = c.connect(s, newest)
	}
	if err != nil {
		c.err = c.scrub(err)
		c.end()
	}
	if close(c.ready); err != nil {
		return
	}
	go func() {
		defer c.end()
		_ = c.session.Wait() // the next call starts it again
	}()
	<-c.life.Done()
	stop()
	_ = c.session.Close() // nobody is left to tell
}

// connect sets the session, and returns the function that ends its transport.
func (c *conn) connect(s *Server, revision string) (stop func() string, err error) {
	transport, stop, err := c.open(s)
	if err != nil {
		return nil, err
	}
	starting, cancel := context.WithTimeout(c.life, startTimeout)
	defer cancel()
	if c.session, err = c.client(s.Start != nil).Connect(starting, transport, &sdk.ClientSessionOptions{ProtocolVersion: revision}); err != nil {
		return nil, fmt.Errorf("the server did not start to speak MCP: %w%s", err, stop())
	}
	return stop, nil
}

// open returns the transport, and a function that ends it and says how it ended.
func (c *conn) open(s *Server) (_ sdk.Transport, stop func() string, err error) {
	if s.Start != nil {
		return c.start(s)
	}
	return &sdk.StreamableClientTransport{
		Endpoint: "http://server", HTTPClient: &http.Client{Transport: sender{c.life, s.Send}},
		DisableStandaloneSSE: true, MaxEventSize: maxMessage,
	}, func() string { return "" }, nil
}

func (c *conn) client(local bool) *sdk.Client {
	options := &sdk.ClientOptions{
		Capabilities:                &sdk.ClientCapabilities{},
		MultiRoundTrip:              &sdk.MultiRoundTripOptions{Disabled: true}, // it would send a write again
		ProgressNotificationHandler: c.progress,
	}
	if local { // over HTTP, listening would hold a request open for each user
		options.ToolListChangedHandler = func(context.Context, *sdk.ToolListChangedRequest) {
			c.listings[action.OfferedTool].changed.Store(true)
		}
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "procura", Version: "1"}, options)
	client.AddSendingMiddleware(uncached)
	return client
}

// uncached keeps the SDK from answering in the server's place, for as long as the server likes.
func uncached(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, req)
		if err != nil {
			return result, err
		}
		switch r := result.(type) {
		case *sdk.ListToolsResult:
			r.TTLMs = 0
		case *sdk.ListPromptsResult:
			r.TTLMs = 0
		case *sdk.ListResourcesResult:
			r.TTLMs = 0
		case *sdk.ListResourceTemplatesResult:
			r.TTLMs = 0
		case *sdk.ReadResourceResult:
			r.TTLMs = 0
		}
		return result, nil
	}
}

// scrub makes an error fit to leave the package. A problem is the gate's own.
func (c *conn) scrub(err error) error {
	if problem, ok := errors.AsType[*action.Problem](err); ok {
		return problem
	}
	return errors.New(redact.Visible(c.filter.String(err.Error())))
}
