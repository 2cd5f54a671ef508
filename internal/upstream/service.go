package upstream

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/procura/procura/internal/redact"
)

// maxServices bounds the cache of services, which gains one for each new token.
const maxServices = 1024

type serviceKey struct {
	target Target
	secret string
}

// A service is a target and a secret, with the work that their calls share done.
type service struct {
	base   *url.URL
	path   string // of base, escaped, without a trailing slash
	pool   *pool
	lines  *lines // nil behind a proxy
	filter *redact.Filter

	header, parameter string // the name that carries the credential, if any
	credential        string
}

func (c *Client) service(t Target, secret string) (*service, error) {
	key := serviceKey{t, secret}
	c.mu.Lock()
	s := c.services[key]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s, err := c.newService(t.URL, roots{pem: t.CA})
	if err != nil {
		return nil, err
	}
	if err := s.authenticate(t.Auth, secret); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.services) >= maxServices {
		clear(c.services)
	}
	c.services[key] = s
	return s, nil
}

// newService returns a service that sends no credential.
func (c *Client) newService(address string, trust roots) (*service, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.User != nil {
		return nil, errors.New("the service's URL is not of the form https://host/path; correct it in the policy")
	}
	if base.Scheme != "https" && (base.Scheme != "http" || !isLoopback(base.Hostname())) {
		return nil, fmt.Errorf("refusing to call %s over %s: use https (plain http is only for a loopback address)", base.Host, base.Scheme)
	}
	p, err := c.pool(trust)
	if err != nil {
		return nil, err
	}
	return &service{base: base, path: strings.TrimRight(base.EscapedPath(), "/"), pool: p, lines: p.linesTo(base)}, nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

func (s *service) authenticate(auth, secret string) error {
	var pair string
	switch kind, name, _ := strings.Cut(auth, ":"); {
	case auth == "none":
	case auth == "bearer", auth == "login", auth == "oauth", auth == "delegated":
		s.header, s.credential = "Authorization", "Bearer "+secret
	case kind == "basic":
		pair = base64.StdEncoding.EncodeToString([]byte(name + ":" + secret))
		s.header, s.credential = "Authorization", "Basic "+pair
	case kind == "header" && name != "":
		s.header, s.credential = http.CanonicalHeaderKey(name), secret
	case kind == "query" && name != "":
		s.parameter, s.credential = name, secret
	default:
		return fmt.Errorf("unknown auth %q: use bearer, header:NAME, basic:USER, query:NAME, login, oauth, delegated or none", auth)
	}
	if secret == "" && auth != "none" {
		return errors.New("the service needs a secret and has none; store one with `procura connect`")
	}
	s.filter = redact.New(secret, pair)
	return nil
}

// request builds what goes on the wire, and changes nothing in r.
func (s *service) request(r Request) (*http.Request, error) {
	u, err := s.url(r)
	if err != nil {
		return nil, err
	}
	req := &http.Request{Method: r.Method, URL: u, Header: s.headers(r)}
	switch {
	case r.BodyStream != nil && r.Length != 0:
		req.Body, req.ContentLength = io.NopCloser(r.BodyStream), r.Length
	case len(r.Body) > 0:
		body := r.Body
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return req, nil
}

func (s *service) url(r Request) (*url.URL, error) {
	unescaped := func(c rune) bool { return c <= ' ' || c == 0x7f || c == '#' }
	path := s.path + r.Path
	if r.Path != "" && r.Path[0] != '/' || strings.HasPrefix(path, "//") ||
		strings.Contains(path, "?") || strings.ContainsFunc(path, unescaped) {
		return nil, fmt.Errorf("the path %q must start with one / and have its spaces, ? and # escaped", r.Path)
	}
	if strings.ContainsFunc(r.Query, unescaped) {
		return nil, errors.New("the query must have its spaces and # escaped")
	}
	// Opaque is the one field that net/url does not escape again.
	return &url.URL{Scheme: s.base.Scheme, Host: s.base.Host, Opaque: path, RawQuery: s.query(r.Query)}, nil
}

// query adds the credential, in place of any that the caller brought.
func (s *service) query(query string) string {
	if s.parameter == "" {
		return query
	}
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return pair == "" || name == s.parameter
	})
	return strings.Join(append(pairs, url.QueryEscape(s.parameter)+"="+url.QueryEscape(s.credential)), "&")
}

func (s *service) headers(r Request) http.Header {
	h := make(http.Header, len(r.Header)+5)
	for name, values := range r.Header {
		h[http.CanonicalHeaderKey(name)] = values
	}
	dropHopByHop(h)
	delete(h, "Authorization") // the caller's own token, or somebody else's key

	values := make([]string, 0, 5) // one allocation for all that are set below
	set := func(name, value string) {
		values = append(values, value)
		h[name] = slices.Clip(values[len(values)-1:])
	}
	if h["User-Agent"] == nil {
		set("User-Agent", "procura")
	}
	if h["Accept"] == nil && !r.Stream {
		set("Accept", "application/json")
	}
	if h["Content-Type"] == nil && len(r.Body) > 0 {
		set("Content-Type", "application/json")
	}
	if r.Stream { // a compressor holds events back
		set("Accept-Encoding", "identity")
	} else {
		set("Accept-Encoding", "gzip")
	}
	if r.Framing == WebSocket {
		set("Connection", "Upgrade")
		set("Upgrade", "websocket")
	}
	if s.header != "" {
		set(s.header, s.credential)
	}
	return h
}

// dropHopByHop removes the headers that describe one connection (RFC 9110, 7.6.1).
func dropHopByHop(h http.Header) {
	for _, names := range h["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for name := range h {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(h, name)
		}
	}
}
