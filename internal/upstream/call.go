package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

var (
	errTimeout = errors.New("timed out")
	errDropped = errors.New("the service dropped the request without answering, and a write is never sent twice")
)

// A call is one request in flight, with its clock.
type call struct {
	ctx           context.Context
	cancel        context.CancelCauseFunc
	timer         *time.Timer
	timeout       time.Duration
	write, stream bool
	reply         io.ReadCloser

	connected atomic.Bool // there was a connection to send it on
	written   atomic.Bool // sending began; kept for writes only
}

func (c *Client) begin(ctx context.Context, r Request) *call {
	k := &call{timeout: c.timeout, write: r.Write, stream: r.Stream}
	if r.Stream {
		k.timeout = c.idleTimeout
	}
	k.ctx, k.cancel = context.WithCancelCause(ctx)
	k.timer = time.AfterFunc(k.timeout, func() { k.cancel(errTimeout) })
	return k
}

// gotConn runs before each attempt to send. By itself net/http sends a request
// again if it is a GET or has an Idempotency-Key, and over HTTP/2 after some
// resets whatever it is. This stops any attempt at a write after one has begun.
func (k *call) gotConn(info httptrace.GotConnInfo) {
	k.connected.Store(true)
	if !k.written.Load() {
		return
	}
	// HTTP/2 looks at the context before it writes, and shares its connection.
	// HTTP/1 does neither.
	k.cancel(errDropped)
	if conn, ok := info.Conn.(*tls.Conn); !ok || conn.ConnectionState().NegotiatedProtocol != "h2" {
		_ = info.Conn.Close()
	}
}

// send goes straight to a line or a transport, which follow no redirect, keep no
// cookie, and do not put the URL, with a query credential, in their errors.
func (k *call) send(s *service, req *http.Request) (*http.Response, error) {
	switch {
	case k.write:
		return k.through(s.pool.writes, req)
	case k.stream || req.Body != nil || s.lines == nil || !wellFormed(req): // the transport says what is wrong
		return k.through(s.pool.reads, req)
	}
	return s.lines.roundTrip(k, req)
}

func (k *call) through(t *http.Transport, req *http.Request) (*http.Response, error) {
	if k.stream && req.Body != nil && req.GetBody == nil {
		req.Body = upload{req.Body, k}
	}
	trace := &httptrace.ClientTrace{GotConn: k.gotConn}
	if k.write {
		trace.WroteHeaderField = func(string, []string) { k.written.Store(true) }
	}
	return t.RoundTrip(req.WithContext(httptrace.WithClientTrace(k.ctx, trace)))
}

// An upload is a streamed request body, whose progress winds the idle clock.
type upload struct {
	io.ReadCloser
	call *call
}

func (u upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	u.call.timer.Reset(u.call.timeout)
	return n, err
}

// end frees the call's connection and clock.
func (k *call) end() {
	k.timer.Stop()
	if k.reply != nil {
		_ = k.reply.Close()
	}
	k.cancel(errEnded)
}

var errEnded = errors.New("the call has ended")

// explain names the cause of a failed call to host.
func (k *call) explain(host string, err error) error {
	if cause := context.Cause(k.ctx); cause != nil && !errors.Is(cause, errEnded) {
		err = cause
	}
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case errors.Is(err, errTimeout) && k.stream:
		err = fmt.Errorf("%w: nothing moved for %v", err, k.timeout)
	case errors.Is(err, errTimeout):
		err = fmt.Errorf("%w: no complete answer within %v", err, k.timeout)
	case unknownCA:
		err = fmt.Errorf("%w; if the service has its own CA, give it with --ca or as ca: in the policy", err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		err = fmt.Errorf("the answer was cut short: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("calling %s: %w", host, err)
}
