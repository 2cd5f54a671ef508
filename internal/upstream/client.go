// Package upstream makes the gate's calls to services. It is the one place where
// a credential is put on a request, and so also where it is taken out of
// whatever comes back: headers, bodies, streams and errors.
package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/procura/procura/internal/redact"
)

// The most that a buffered reply may hold, after decompression.
const (
	maxReply      = 8 << 20
	maxTokenReply = 1 << 20
)

// A Target is where a service is and how it takes its credential.
type Target struct {
	URL string
	CA  string // PEM; when set, the only roots that are trusted
	// Auth is bearer, header:NAME, basic:USER, query:NAME or none. Login, oauth
	// and delegated send a bearer.
	Auth string
}

// A Request is a call that the gate has checked.
type Request struct {
	Method     string
	Path       string // already escaped; appended to the target's path byte for byte
	Query      string // already escaped, without the "?"
	Header     http.Header
	Body       []byte
	BodyStream io.Reader // in place of Body; the caller closes it
	Length     int64     // of BodyStream; -1 if unknown
	// Write is set if the request must never be sent twice, whatever its method
	// and headers. A read is sent again if a reused connection drops it.
	Write bool
	// Stream is set if the reply may be of any type and size.
	Stream  bool
	Framing Framing
}

// A Response is a service's answer, decompressed and without the secret. Body is
// JSON or empty, unless Status is 400 or more. Header has no Content-Length
// where decompressing or filtering could make it wrong.
type Response struct {
	Status int
	Header http.Header
	Body   []byte        // unless the request set Stream
	Stream io.ReadCloser // if it did; the caller closes it
	Socket io.Writer     // if a WebSocket is open; Stream is its other half
}

// An Error is a call that gave no usable answer. It never holds the secret.
type Error struct {
	Sent   bool // the request may have reached the service
	Status int  // of the answer, if there was one
	Err    error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// scrub makes err fit to leave the package. Errors quote what services send, so
// one that has to be changed also loses its chain, which holds the original.
func scrub(filter *redact.Filter, err error) *Error {
	clean := Error{Err: err}
	if e, ok := errors.AsType[*Error](err); ok {
		clean = *e
	}
	if text := redact.Visible(filter.String(clean.Error())); text != clean.Error() {
		clean.Err = errors.New(text)
	}
	return &clean
}

// A Client calls services over pooled connections. It is safe for concurrent use.
type Client struct {
	timeout     time.Duration // for a whole buffered call
	idleTimeout time.Duration // for a stream on which nothing moves

	mu       sync.Mutex
	pools    map[roots]*pool
	services map[serviceKey]*service
}

// NewClient returns a client that has done no work yet.
func NewClient() *Client {
	return &Client{
		timeout:     30 * time.Second,
		idleTimeout: 10 * time.Minute,
		pools:       map[roots]*pool{},
		services:    map[serviceKey]*service{},
	}
}

// Close closes the connections that are not in use.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pools {
		p.closeIdle()
	}
}

// Do sends r to t with the secret added. An error status is an answer like any
// other; a redirect is an error. Errors, also those of the stream, are of type
// [*Error].
func (c *Client) Do(ctx context.Context, t Target, secret string, r Request) (*Response, error) {
	s, err := c.service(t, secret)
	if err != nil {
		return nil, scrub(redact.New(secret), err)
	}
	resp, err := c.exchange(ctx, s, r, maxReply)
	if err != nil {
		return nil, scrub(s.filter, err)
	}
	if !r.Stream {
		if resp.Body, err = checkBody(resp, s.filter); err != nil {
			return nil, scrub(s.filter, &Error{Sent: true, Status: resp.Status, Err: err})
		}
	}
	s.filter.Header(resp.Header)
	return resp, nil
}

// exchange makes one call. Only a stream is filtered here, since a login has to
// read the secret in its reply.
func (c *Client) exchange(ctx context.Context, s *service, r Request, limit int) (*Response, error) {
	req, err := s.request(r)
	if err != nil {
		return nil, err
	}
	call := c.begin(ctx, r)
	raw, err := call.send(s, req) //nolint:bodyclose // call.end closes it
	if err != nil {
		call.end()
		return nil, &Error{Sent: call.connected.Load(), Err: call.explain(s.base.Host, err)}
	}
	call.reply = raw.Body
	resp := &Response{Status: raw.StatusCode, Header: raw.Header}
	if socket, open := raw.Body.(io.ReadWriteCloser); open && r.Framing == WebSocket && raw.StatusCode == http.StatusSwitchingProtocols {
		resp.Stream, resp.Socket = newSocket(call, s, raw), socket
		return resp, nil
	}
	gzipped, err := checkHead(raw, s.filter)
	if err == nil && r.Stream {
		resp.Stream = newStream(call, s, raw, gzipped, r.Framing)
		return resp, nil
	}
	defer call.end()
	if err == nil {
		resp.Body, err = readBody(raw, gzipped, limit)
	}
	if err == nil && raw.ContentLength < 0 { // a service may answer a cut by ending its reply in good order
		err = context.Cause(call.ctx)
	}
	if err != nil {
		return nil, &Error{Sent: true, Status: resp.Status, Err: call.explain(s.base.Host, err)}
	}
	return resp, nil
}
