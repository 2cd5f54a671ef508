package cli

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/launch"
	"github.com/procura/procura/internal/proxy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/server"
)

// network returns the proxy of g, the agent's gate, as a sandbox's network under
// the caller's authority. It has no other routes, and puts no token inside.
func network(g agentGate, c gate.Caller) (*launch.Network, error) {
	surroundings, err := g.Surroundings(c)
	if err != nil {
		return nil, err
	}
	n := &launch.Network{Surroundings: surroundings}
	if local, ok := g.(*gate.Gate); ok {
		n.Door = proxy.For(local, c)
		return n, nil
	}
	remote := g.(remoteGate)
	n.Door, err = launch.NewRelay(remote.url, remote.token)
	return n, err
}

// connectSandbox is the [gate.Command.Network] of this process's commands.
func (a *app) connectSandbox(spec *sandbox.Spec, c gate.Caller, approval string) (stop func(), err error) {
	g, err := a.agentGate()
	if err != nil {
		return nil, err
	}
	n, err := network(g, c)
	if err != nil {
		return nil, err
	}
	spec.Env = slices.DeleteFunc(spec.Env, func(variable string) bool { return strings.HasPrefix(variable, "PROCURA_URL=") })
	as := c
	if remote, ok := g.(remoteGate); ok {
		as = gate.Caller{Token: remote.token}
	}
	spec.Env = append(spec.Env, "PROCURA_TOKEN="+n.Lend(a.agentRoutes(n), as))
	if approval != "" {
		n.Tighten(approval)
	}
	return a.attach(n, spec, g, c), nil
}

// agentRoutes returns the agent's routes of the gate behind n. A gate in this process
// is made to announce what waits.
func (a *app) agentRoutes(n *launch.Network) http.Handler {
	if relay, ok := n.Door.(*launch.Relay); ok {
		return relay.Routes()
	}
	n.Door.(*proxy.Proxy).Held = a.announce
	routes := sync.OnceValue(func() *server.Server { return agentServer(a.opened) }) // most commands call none
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { routes().ServeHTTP(w, r) })
}

// attach is [launch.Network.Attach]. A gate elsewhere holds a request without a
// word, so it is asked what waits, and the person is told.
func (a *app) attach(n *launch.Network, spec *sandbox.Spec, g agentGate, c gate.Caller) (stop func()) {
	detach := n.Attach(spec)
	if _, remote := g.(remoteGate); !remote {
		return detach
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for told := n.Waiting; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(2 * time.Second):
			}
			if now, err := g.Surroundings(c); err == nil { // the program hears of a failure by itself
				for id, text := range now.Waiting {
					if told[id] == "" {
						a.announce(&action.Problem{Detail: text})
					}
				}
				told = now.Waiting
			}
		}
	}()
	return func() {
		cancel()
		detach()
	}
}

// rejoinGate restores the variables that lead to the gate inside a sandbox. Clients
// keep them from their hooks and MCP servers.
func rejoinGate() {
	_, hasURL := gateURL()
	url, home := sandbox.Given("PROCURA_URL"), os.Getenv("PROCURA_HOME")
	if url == "" || home != "" && home != sandbox.Given("PROCURA_HOME") { // another home is a gate of the caller's own
		return
	}
	if !hasURL {
		_ = os.Setenv("PROCURA_URL", url) // they were variables before, so they can be again
	}
	if _, set := token(); !set && os.Getenv("PROCURA_URL") == url {
		_ = os.Setenv("PROCURA_TOKEN", sandbox.Given("PROCURA_TOKEN"))
	}
}
