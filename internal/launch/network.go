// Package launch connects a sandbox to a gate, and fits it to a coding agent.
// It decides nothing: whatever a program does with its variables, the sandbox's
// listener is its only way out, and each request on that goes to the gate.
package launch

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/server"
)

// A Door is an HTTP proxy that calls a gate as one caller: a proxy from
// proxy.For, or a [Relay]. Its password is worth nothing once it has stopped.
type Door interface {
	http.Handler
	// URL returns the value of HTTPS_PROXY if the door listens at an address.
	URL(net.Addr) string
}

// A Network is what one sandbox can reach.
type Network struct {
	*gate.Surroundings
	Door Door
	// Routes, if set, takes the requests that are not for a proxy, and is named
	// by PROCURA_URL.
	Routes http.Handler
}

// Attach makes the network that of spec. Call stop once the sandbox has ended:
// it returns when every outcome is queued for the log.
func (n *Network) Attach(spec *sandbox.Spec) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.RWMutex
	srv := server.HTTP(ctx, &running, n.serve)
	mirrored := n.mirrors()
	for at := range mirrored {
		spec.Loopback = append(spec.Loopback, at)
	}
	n.trust(spec)
	proxyFetch(spec)
	n.placeKeys(spec)
	n.configureGit(spec)
	spec.Listen = func(l net.Listener) []string {
		proxy := n.Door.URL(l.Addr())
		go func() { _ = srv.Serve(mirroring{l, mirrored, passwordOf(proxy)}) }() // it ends with the listener
		env := proxyVariables(proxy, n.direct(l.Addr()))
		if n.Routes != nil {
			env = append(env, "PROCURA_URL=http://"+l.Addr().String())
		}
		return env
	}
	return func() {
		cancel()
		srv.Close()
		running.Lock()
	}
}

func (n *Network) serve(w http.ResponseWriter, r *http.Request) {
	if n.Routes == nil || r.Method == http.MethodConnect || r.URL.IsAbs() {
		n.Door.ServeHTTP(w, r)
	} else {
		n.Routes.ServeHTTP(w, r)
	}
}

func passwordOf(proxy string) string {
	u, err := url.Parse(proxy)
	if err != nil {
		return ""
	}
	password, _ := u.User.Password()
	return password
}
