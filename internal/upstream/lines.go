package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// lines are the connections to one host for buffered reads that send no body,
// which most calls are. net/http's transport passes each HTTP/1.1 call between
// three goroutines, which costs more than deciding it. A host that speaks
// HTTP/2 is still left to a transport.
type lines struct {
	address string
	config  *tls.Config // nil for plain HTTP

	http2       *http.Transport
	speaksHTTP2 atomic.Bool
	spare       chan net.Conn // the connection that showed it, for http2 to take over

	mu    sync.Mutex
	idle  []*line // the longest idle first
	sweep *time.Timer
}

func newLines(address string, config *tls.Config) *lines {
	ls := &lines{address: address, http2: newTransport(config, readIdleTime), spare: make(chan net.Conn, 1)}
	if config != nil {
		ls.config = config.Clone()
		ls.config.ServerName, _, _ = net.SplitHostPort(address)
		ls.config.NextProtos = []string{"h2", "http/1.1"}
	}
	ls.http2.DialTLSContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		select {
		case conn := <-ls.spare:
			return conn, nil
		default:
			conn, _, err := ls.dial(ctx)
			return conn, err
		}
	}
	return ls
}

func (ls *lines) dial(ctx context.Context) (conn net.Conn, under *socket, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if conn, err = new(net.Dialer).DialContext(ctx, "tcp", ls.address); err != nil {
		return nil, nil, err
	}
	under = &socket{TCPConn: conn.(*net.TCPConn)}
	conn = under
	if under.raw, err = under.SyscallConn(); err == nil && ls.config != nil {
		secure := tls.Client(under, ls.config)
		conn, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = under.Close()
		return nil, nil, err
	}
	return conn, under, nil
}

// roundTrip sends a read. If a kept line drops it unanswered, as a server may at
// any time, it goes again on a new one.
func (ls *lines) roundTrip(k *call, req *http.Request) (*http.Response, error) {
	if ls.speaksHTTP2.Load() {
		return k.through(ls.http2, req)
	}
	if l := ls.take(); l != nil {
		if resp, answered, err := ls.exchange(k, l, req); answered {
			return resp, err
		}
	}
	conn, under, err := ls.dial(k.ctx)
	if err != nil {
		return nil, err
	}
	if secure, ok := conn.(*tls.Conn); ok && secure.ConnectionState().NegotiatedProtocol == "h2" {
		return ls.handOver(k, conn, req)
	}
	resp, _, err := ls.exchange(k, newLine(conn, under), req)
	return resp, err
}

func (ls *lines) handOver(k *call, conn net.Conn, req *http.Request) (*http.Response, error) {
	if ls.speaksHTTP2.Swap(true) {
		_ = conn.Close()
		return k.through(ls.http2, req)
	}
	ls.spare <- conn
	resp, err := k.through(ls.http2, req)
	select {
	case <-ls.spare: // another call's connection served
		_ = conn.Close()
	default:
	}
	return resp, err
}

func (ls *lines) exchange(k *call, l *line, req *http.Request) (resp *http.Response, answered bool, err error) {
	release := context.AfterFunc(k.ctx, l.close)
	if err = k.ctx.Err(); err == nil {
		k.connected.Store(true)
		err = l.send(req)
	}
	if answered = err == nil; answered {
		resp, err = l.receive(req)
	}
	if err != nil {
		release()
		l.close()
		return nil, answered, err
	}
	resp.Body = &lineBody{
		body: resp.Body, lines: ls, line: l, release: release,
		ended: resp.Body == http.NoBody, last: resp.Close || resp.StatusCode < http.StatusOK,
	}
	return resp, true, nil
}

// take returns the line that was used last, or nil.
func (ls *lines) take() *line {
	for {
		ls.mu.Lock()
		n := len(ls.idle)
		if n == 0 {
			ls.mu.Unlock()
			return nil
		}
		l := ls.idle[n-1]
		ls.idle = slices.Delete(ls.idle, n-1, n)
		ls.mu.Unlock()
		if time.Since(l.idled) < readIdleTime && l.drained() {
			return l
		}
		l.close()
	}
}

func (ls *lines) put(l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.idle) >= maxIdle {
		l.close()
		return
	}
	l.idled, ls.idle = time.Now().Round(0), append(ls.idle, l)
	if ls.sweep == nil {
		ls.sweep = time.AfterFunc(readIdleTime/2, func() { ls.closeIdle(readIdleTime / 2) })
	}
}

// closeIdle closes the lines that have not been used for some time.
func (ls *lines) closeIdle(age time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for len(ls.idle) > 0 && time.Since(ls.idle[0].idled).Abs() >= age {
		ls.idle[0].close()
		ls.idle = slices.Delete(ls.idle, 0, 1)
	}
	if len(ls.idle) > 0 {
		ls.sweep.Reset(age)
	} else {
		ls.sweep = nil
	}
}
