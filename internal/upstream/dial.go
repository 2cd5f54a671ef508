package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"
)

const dialTimeout = 30 * time.Second

// ErrAddress is Dial's error for a host that leads to an address which is not allowed.
var ErrAddress = errors.New("the address is not allowed")

// Dial opens a tunnel's connection, through the machine's HTTPS_PROXY if that
// applies. allowed judges each address as it is dialled, so a name cannot be
// checked as one address and reached as another.
func Dial(ctx context.Context, address string, allowed func(netip.Addr) bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	target := &url.URL{Scheme: "https", Host: address}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: target})
	if err != nil {
		return nil, errors.New("the machine's HTTPS_PROXY is not a URL")
	}
	if proxy == nil {
		dialer := net.Dialer{Control: func(_, dialled string, _ syscall.RawConn) error {
			if at, err := netip.ParseAddrPort(dialled); err != nil || !allowed(at.Addr()) {
				return ErrAddress
			}
			return nil
		}}
		return dialer.DialContext(ctx, "tcp", address)
	}
	// The proxy resolves the name itself. Often this machine cannot.
	known, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", target.Hostname())
	if slices.ContainsFunc(known, func(a netip.Addr) bool { return !allowed(a) }) {
		return nil, ErrAddress
	}
	conn, err := dialThrough(ctx, proxy, address)
	if err != nil {
		return nil, fmt.Errorf("through the machine's proxy %s: %w", proxy.Host, err)
	}
	return conn, nil
}

func dialThrough(ctx context.Context, proxy *url.URL, address string) (_ net.Conn, err error) {
	var conn net.Conn
	switch host := proxy.Hostname(); proxy.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, cmp.Or(proxy.Port(), "80")))
	case "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, cmp.Or(proxy.Port(), "443")))
	default:
		err = fmt.Errorf("a tunnel needs an http or https proxy, not %s", proxy.Scheme)
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, _ := proxy.User.Password(); proxy.User != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	var resp *http.Response
	in := bufio.NewReader(conn)
	if err = req.Write(conn); err == nil {
		resp, err = http.ReadResponse(in, req) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %d", resp.StatusCode)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Buffered{Conn: conn, Early: in}, nil
}

// A Buffered is a connection from which a little too much may have been read.
type Buffered struct {
	net.Conn
	Early *bufio.Reader
}

func (c *Buffered) Read(b []byte) (int, error) {
	if c.Early.Buffered() > 0 {
		return c.Early.Read(b)
	}
	return c.Conn.Read(b)
}

// CloseWrite implements [CloseWrite].
func (c *Buffered) CloseWrite() error { return CloseWrite(c.Conn) }

// CloseWrite tells the other end that nothing more comes, and leaves the
// connection open for reading if it can.
func CloseWrite(c io.Closer) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
