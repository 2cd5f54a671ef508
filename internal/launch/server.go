package launch

import (
	"context"
	"net"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/proxy"
)

// ServerNetwork is [gate.Gate.ServerProxy]: the network of a local MCP server.
func ServerNetwork(ctx context.Context, l net.Listener, dial gate.Dial) (env []string) {
	go proxy.Tunnels(ctx, l, dial)
	return proxyVariables("http://"+l.Addr().String(), "")
}
