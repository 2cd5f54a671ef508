package upstream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// writeIdleTime is how long a connection for writes is kept. A server that
// closes an idle connection just as a request arrives leaves the outcome
// unknown. A read is simply sent again; a write cannot be, so it never uses a
// connection that has been idle for as long as servers commonly allow (2 s up).
const writeIdleTime = time.Second

const (
	readIdleTime = 90 * time.Second
	maxIdle      = 256 // connections to one host
	maxReplyHead = 1 << 20
)

// roots says whom to trust. Without PEM it is the system's roots, which take
// milliseconds to load and so are left alone otherwise.
type roots struct {
	pem       string
	andSystem bool
}

// A pool holds the connections that were verified against one set of roots.
type pool struct {
	config        *tls.Config
	reads, writes *http.Transport
	lines         sync.Map // scheme://host → *lines
}

// linesTo returns nil for a host that is reached through a proxy.
func (p *pool) linesTo(u *url.URL) *lines {
	host, err := httpguts.PunycodeHostPort(u.Hostname())
	if proxy, errProxy := p.reads.Proxy(&http.Request{URL: u}); !haveLines || err != nil || errProxy != nil || proxy != nil {
		return nil
	}
	port, config := "80", (*tls.Config)(nil)
	if u.Scheme == "https" {
		port, config = "443", p.config
	}
	address := net.JoinHostPort(host, cmp.Or(u.Port(), port))
	known, ok := p.lines.Load(u.Scheme + "://" + address)
	if !ok {
		known, _ = p.lines.LoadOrStore(u.Scheme+"://"+address, newLines(address, config))
	}
	return known.(*lines)
}

func (p *pool) closeIdle() {
	p.reads.CloseIdleConnections()
	p.writes.CloseIdleConnections()
	for _, ls := range p.lines.Range {
		ls.(*lines).closeIdle(0)
		ls.(*lines).http2.CloseIdleConnections()
	}
}

func (c *Client) pool(trust roots) (*pool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pools[trust]; p != nil {
		return p, nil
	}
	certs, err := trust.load()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: certs, MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	p := &pool{config: config, reads: newTransport(config, readIdleTime), writes: newTransport(config, writeIdleTime)}
	c.pools[trust] = p
	return p, nil
}

// load returns nil for the system's roots alone, as crypto/tls expects.
func (r roots) load() (certs *x509.CertPool, err error) {
	if r.pem == "" {
		return nil, nil
	}
	certs = x509.NewCertPool()
	if r.andSystem {
		if certs, err = x509.SystemCertPool(); err != nil {
			return nil, fmt.Errorf("loading the system's root certificates: %w", err)
		}
	}
	if !certs.AppendCertsFromPEM([]byte(r.pem)) {
		return nil, errors.New("the service's ca holds no certificate; give it a PEM file with a BEGIN CERTIFICATE block")
	}
	return certs, nil
}

func newTransport(config *tls.Config, idle time.Duration) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:        config.Clone(),
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		DisableCompression:     true, // the reply is gunzipped in one place, under its limit
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idle,
		MaxResponseHeaderBytes: maxReplyHead,
	}
}
