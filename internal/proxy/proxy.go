// Package proxy is the door for unmodified programs: an HTTP proxy whose
// password is the agent's token. It decides nothing.
//
// A request for a connected service, inside CONNECT or in absolute form, becomes
// an action like one at any other door. Any other host is a tunnel, which the
// gate admits as a whole and which carries no credential.
package proxy

import (
	"cmp"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/server"
)

const door = "proxy"

// ApprovalHeader names a policy to apply besides the owner's: under `never`, a
// host that is not listed is refused without a question.
const ApprovalHeader = "Procura-Approval"

// A Proxy is the handler for [server.Server.Proxy]. Set it up before it serves.
type Proxy struct {
	// Hosts are tunnelled to besides those that the policy lists for the agent.
	// They never open a private address.
	Hosts []string
	// Held, if set, is told when a request starts to wait for an approval. It
	// must not block.
	Held func(*action.Problem)

	gate      *gate.Gate
	password  string // stands for fixed
	fixed     gate.Caller
	configs   sync.Map     // address → *tls.Config
	announced atomic.Value // the id of the latest approval that the person was told of
}

// New returns a proxy that takes agents' tokens as passwords.
func New(g *gate.Gate) *Proxy { return &Proxy{gate: g} }

// For returns a proxy for a sandbox. Besides tokens it takes the password in
// [Proxy.URL], which stands for c, even if c has no token.
func For(g *gate.Gate, c gate.Caller) *Proxy {
	return &Proxy{gate: g, password: grant.NewToken("prp"), fixed: c}
}

// URL returns the value of HTTPS_PROXY for a proxy from [For] that listens at addr.
func (p *Proxy) URL(addr net.Addr) string { return URL(addr, p.password) }

// URL returns the value of HTTPS_PROXY for a proxy at addr.
func URL(addr net.Addr, password string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("procura", password), Host: addr.String()}).String()
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, ok := p.callerOf(r)
	if !ok {
		challenge(w, action.Problemf(action.InvalidToken, "the proxy takes the agent's token as its password: http://agent:TOKEN@HOST:PORT"))
		return
	}
	// A service that another process has just connected must not be taken for a tunnel.
	if err := p.gate.Store.Sync(); err != nil {
		server.WriteProblem(w, err)
		return
	}
	connect := r.Method == http.MethodConnect
	at := origin{tls: connect || r.URL.Scheme == "https"}
	at.address = policy.Address(r.URL.Host, at.tls)
	mounts, err := p.mounts(at.address)
	switch {
	case err != nil:
		server.WriteProblem(w, err)
	case mounts == nil:
		p.tunnel(w, r, c, at)
	case connect:
		at.tls = mounts[0].TLS
		p.intercept(w, r, c, at)
	default:
		r.TLS = nil // that is the proxy's own
		p.request(w, r, c, at)
	}
}

func (p *Proxy) callerOf(r *http.Request) (c gate.Caller, ok bool) {
	user, password, ok := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
	c.Token = cmp.Or(password, user)
	if p.password != "" && subtle.ConstantTimeCompare([]byte(c.Token), []byte(p.password)) == 1 {
		c = p.fixed
	}
	// An unmodified program cannot repeat its request, so the request waits.
	c.Waiting, c.Prompt = p.held, nil
	return c, ok
}

// challenge refuses the use of the proxy itself.
func challenge(w http.ResponseWriter, err error) {
	problem := *action.AsProblem(err)
	if problem.Status == http.StatusUnauthorized {
		problem.Status = http.StatusProxyAuthRequired
		w.Header().Set("Proxy-Authenticate", `Basic realm="procura"`)
	}
	server.WriteProblem(w, &problem)
}

// An origin is where a program believes that it is sending its requests.
type origin struct {
	address string
	tls     bool
}

func (p *Proxy) mounts(address string) ([]policy.Mount, error) {
	current, err := p.gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	return current.Mounts()[address], nil
}

// request sends one request for a connected host down the gate's path.
func (p *Proxy) request(w http.ResponseWriter, r *http.Request, c gate.Caller, at origin) {
	a := &action.Action{Kind: action.HTTP, Door: door, Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, Header: r.Header}
	if r.ContentLength != 0 {
		a.Body = action.NewBody(server.BodyOf(w, r), r.ContentLength)
	}
	a.Upgrade, a.Flaw = opensSocket(r), p.route(a, r, at)
	switch reply, err := p.gate.Do(r.Context(), c, a); {
	case err == nil && reply.Socket != nil:
		relaySocket(w, r, reply)
	case err == nil:
		server.WriteReply(w, reply)
	case refuseGit(w, a, action.AsProblem(err)):
	case r.URL.IsAbs():
		challenge(w, err)
	default:
		server.WriteProblem(w, err)
	}
}

// route gives the action its service, or says why it has none.
func (p *Proxy) route(a *action.Action, r *http.Request, at origin) *action.Problem {
	a.Service = at.address
	if !at.agrees(r) {
		return action.Problemf(action.InvalidRequest, "the host of CONNECT, the TLS server name and the Host header must all be %s", at.address)
	}
	current, err := p.gate.Store.Policy()
	if err != nil {
		return action.AsProblem(err)
	}
	service, path := current.Route(at.address, at.tls, a.Method, a.Path)
	if service == "" {
		return action.Problemf(action.NotListed, "the policy has services at %s, and none of them has this URL", at.address)
	}
	a.Service, a.Path = service, path
	return nil
}

// agrees reports whether all that names a request's host names this origin. A
// client sends no server name for an IP address.
func (at origin) agrees(r *http.Request) bool {
	_, port, _ := net.SplitHostPort(at.address)
	if at.tls && r.TLS != nil && r.TLS.ServerName != "" && policy.Address(net.JoinHostPort(r.TLS.ServerName, port), true) != at.address {
		return false
	}
	return policy.Address(r.Host, at.tls) == at.address
}
