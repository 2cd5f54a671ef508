package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
)

// Tunnel admits a connection to a host that is no service, and opens it. It is
// cut when ctx or its authority ends, and closing it logs its outcome. The
// error is an [*action.Problem].
func (g *Gate) Tunnel(ctx context.Context, c Caller, t action.Tunnel) (net.Conn, error) {
	p, err := g.admit(ctx, c, &action.Action{Kind: action.HTTP, Door: "proxy", Service: action.Tunnels, Path: t.Address, Tunnel: &t})
	if err != nil {
		return nil, err
	}
	ctx, stop := p.watch(ctx)
	_, port, _ := net.SplitHostPort(t.Address) // step 2 has checked it
	conn, err := upstream.Dial(ctx, t.Address, func(addr netip.Addr) bool { return p.policy.MayDial(p.chain, addr, port) })
	if err != nil {
		stop()
		problem := action.Problemf(action.UpstreamFailed, "connecting to %s: %v", t.Address, err)
		if errors.Is(err, upstream.ErrAddress) {
			problem = action.Problemf(action.Blocked, "%s", policy.NotPublic(t.Address))
		}
		problem.ActionID = p.id
		p.finish(action.NotRun, nil, problem)
		return nil, problem
	}
	open := &tunnel{Conn: conn, end: sync.OnceFunc(func() {
		var failure error
		if cut, wasCut := errors.AsType[*action.Problem](context.Cause(ctx)); wasCut {
			failure = fmt.Errorf("the tunnel was cut: %w", cut)
		}
		stop()
		p.finish(action.Done, nil, failure)
	})}
	context.AfterFunc(ctx, func() { open.Close() })
	return open, nil
}

type tunnel struct {
	net.Conn
	end func()
}

func (t *tunnel) CloseWrite() error { return upstream.CloseWrite(t.Conn) }

func (t *tunnel) Close() error {
	defer t.end()
	return t.Conn.Close()
}
