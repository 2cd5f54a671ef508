package proxy

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/server"
	"github.com/procura/procura/internal/upstream"
)

// lingerTimeout is how long a client may go on once the far end has finished.
const lingerTimeout = 500 * time.Millisecond

// tunnel serves CONNECT, or one request in absolute form, for a host that is no service.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, c gate.Caller, at origin) {
	t := action.Tunnel{Address: at.address, Profile: policy.ListsHost(p.Hosts, at.address)}
	if r.Header.Get(ApprovalHeader) == policy.Never { // the others make no difference here
		t.Approval = policy.Never
	}
	r.Header.Del(ApprovalHeader)
	far, err := p.gate.Tunnel(r.Context(), c, t)
	if err != nil {
		challenge(w, err)
		return
	}
	carry(w, r, far)
}

// carry serves a request over a connection to its host, and closes that.
func carry(w http.ResponseWriter, r *http.Request, far net.Conn) {
	defer far.Close()
	if r.Method != http.MethodConnect {
		forward(w, r, far)
	} else if near, err := takeOver(w, established); err == nil {
		relay(r.Context(), near, far)
	}
}

// Join takes a request's connection over, and joins it to far until that ends.
func Join(w http.ResponseWriter, r *http.Request, far net.Conn) {
	if near, err := takeOver(w, ""); err == nil {
		relay(r.Context(), near, far)
	}
}

// relay copies both ways until far ends. A client that has finished sending
// still gets its answer.
func relay(ctx context.Context, near net.Conn, far io.ReadWriteCloser) {
	defer near.Close()
	defer context.AfterFunc(ctx, func() { near.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(far, near); err != nil || upstream.CloseWrite(far) != nil {
			far.Close()
		}
	}()
	_, _ = io.Copy(near, far) // either way it is over
	// Closing with input unread would reset the connection, and lose the last of the answer.
	_ = upstream.CloseWrite(near)
	select {
	case <-sent:
	case <-time.After(lingerTimeout):
	}
}

// forward sends one request over a tunnel.
func forward(w http.ResponseWriter, r *http.Request, far net.Conn) {
	r.Body = server.BodyOf(w, r)
	(&httputil.ReverseProxy{
		Rewrite: func(out *httputil.ProxyRequest) { out.Out.URL.RawQuery = r.URL.RawQuery },
		Transport: &http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return far, nil },
			DisableCompression: true,
		},
		FlushInterval: -1,
		ModifyResponse: func(resp *http.Response) error {
			dropOwnHeaders(resp.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			server.WriteProblem(w, action.Problemf(action.UpstreamFailed, "calling %s: %v", r.URL.Host, err))
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}
