package launch

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/proxy"
	"github.com/procura/procura/internal/server"
)

// A Relay is the [Door] to a gate elsewhere. It swaps its password for a token,
// which so stays outside the sandbox.
type Relay struct {
	gate            *url.URL
	token, password string
}

// NewRelay returns a relay to the gate at a URL that procura.New accepts.
func NewRelay(gateURL, token string) (*Relay, error) {
	u, err := url.Parse(gateURL)
	return &Relay{gate: u, token: token, password: grant.NewToken("prp")}, err
}

// URL implements [Door].
func (l *Relay) URL(addr net.Addr) string { return proxy.URL(addr, l.password) }

// ServeHTTP passes on a request for a proxy.
func (l *Relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(basic(l.password))) == 1 {
		r.Header.Set("Proxy-Authorization", basic(l.token))
	}
	switch {
	case r.Method == http.MethodConnect:
		l.connect(w, r)
	case r.URL.IsAbs():
		// The header is the gate's, and must never travel inside a tunnel of Go's own making.
		if r.URL.Scheme != "http" {
			server.WriteProblem(w, action.Problemf(action.InvalidRequest, "use CONNECT for a URL that is not http"))
			return
		}
		pass(w, r, &http.Transport{Proxy: http.ProxyURL(l.gate), DisableCompression: true, DisableKeepAlives: true}, func(p *httputil.ProxyRequest) {
			p.Out.Header["Proxy-Authorization"] = r.Header["Proxy-Authorization"]
		})
	default:
		noRoute(w, r)
	}
}

// connect hands the request, and then the connection, to the gate.
func (l *Relay) connect(w http.ResponseWriter, r *http.Request) {
	secure := l.gate.Scheme == "https"
	dial := new(net.Dialer).DialContext
	if secure {
		dial = new(tls.Dialer).DialContext
	}
	far, err := dial(r.Context(), "tcp", policy.Address(l.gate.Host, secure))
	if err != nil {
		unreachable(w, r, err)
		return
	}
	defer far.Close()
	defer context.AfterFunc(r.Context(), func() { far.Close() })()
	// After a refusal the gate hangs up, so that the connection cannot go on to its other routes.
	request := &http.Request{Method: r.Method, URL: &url.URL{Opaque: r.Host}, Host: r.Host, Header: r.Header, Close: true}
	request.Header.Set("Connection", "close")
	if err := request.Write(far); err != nil {
		unreachable(w, r, err)
		return
	}
	proxy.Join(w, r, far)
}

// Routes returns the remote gate's routes for agents, and no others.
func (l *Relay) Routes() http.Handler {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: 32}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		clean := path.Clean(r.URL.Path)
		forAgents := slices.ContainsFunc([]string{"/api/", "/v1/agent/", "/mcp/", "/healthz/"}, func(prefix string) bool {
			return strings.HasPrefix(r.URL.Path+"/", prefix) && strings.HasPrefix(clean+"/", prefix)
		})
		if !forAgents {
			noRoute(w, r)
			return
		}
		pass(w, r, transport, func(p *httputil.ProxyRequest) { p.SetURL(l.gate) })
	})
}

func pass(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, rewrite func(*httputil.ProxyRequest)) {
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = r.URL.RawQuery
			rewrite(p)
		},
		Transport: transport, FlushInterval: -1, ErrorHandler: unreachable, ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

func unreachable(w http.ResponseWriter, _ *http.Request, err error) {
	server.WriteProblem(w, action.Problemf(action.Unavailable, "reaching the gate: %v", err))
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	server.WriteProblem(w, action.Problemf(action.NotFound, "the gate has no route %s %.200q", r.Method, r.URL.Path))
}
