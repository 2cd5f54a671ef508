package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/server"
	"github.com/procura/procura/internal/upstream"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// intercept answers CONNECT in the service's place. The connection carries no
// authority: the gate checks the caller afresh for each request on it.
func (p *Proxy) intercept(w http.ResponseWriter, r *http.Request, c gate.Caller, at origin) {
	var config *tls.Config
	_, _, err := p.gate.Identify(c)
	if err == nil && at.tls {
		config, err = p.config(at.address)
	}
	if err != nil {
		challenge(w, err)
		return
	}
	conn, err := takeOver(w, established)
	if err != nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	conn = watchedConn{conn, cancel}
	only := make(oneConn, 1)
	if config != nil {
		only <- tls.Server(conn, config)
	} else {
		only <- conn
	}
	close(only)

	var running sync.RWMutex // each request holds it for reading
	inner := server.HTTP(ctx, &running, func(w http.ResponseWriter, r *http.Request) { p.request(w, r, c, at) })
	_ = inner.Serve(only) // it returns at once, and the connection is served on
	<-ctx.Done()
	conn.Close()
	running.Lock() // every outcome is queued
}

// config returns the TLS settings for standing in for a service.
func (p *Proxy) config(address string) (*tls.Config, error) {
	kept, _ := p.configs.Load(address)
	if config, ok := kept.(*tls.Config); ok && current(config.Certificates[0].Leaf) {
		return config, nil
	}
	certificate, err := p.gate.Certificate(address)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	p.configs.Store(address, config)
	return config, nil
}

// current also reports false for a certificate that was made while the clock was ahead.
func current(c *x509.Certificate) bool {
	return time.Since(c.NotBefore) > 0 && time.Until(c.NotAfter) > 24*time.Hour
}

// A oneConn is a listener with a single connection.
type oneConn chan net.Conn

func (l oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (oneConn) Close() error   { return nil }
func (oneConn) Addr() net.Addr { return new(net.TCPAddr) }

// A watchedConn tells when it is closed.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// takeOver hijacks the connection and sends head on it.
func takeOver(w http.ResponseWriter, head string) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		server.WriteProblem(w, err)
		return nil, err
	}
	if _, err := io.WriteString(conn, head); err != nil {
		conn.Close()
		return nil, err
	}
	return &upstream.Buffered{Conn: conn, Early: buffered.Reader}, nil
}
