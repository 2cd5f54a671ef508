package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/server"
)

// Tunnels serves, until ctx ends, a proxy that has the tunnels which dial opens, and no service.
func Tunnels(ctx context.Context, l net.Listener, dial gate.Dial) {
	srv := server.HTTP(ctx, new(sync.RWMutex), func(w http.ResponseWriter, r *http.Request) {
		far, err := dial(r.Context(), policy.Address(r.URL.Host, r.Method == http.MethodConnect || r.URL.Scheme == "https"))
		if err != nil {
			server.WriteProblem(w, err)
			return
		}
		carry(w, r, far)
	})
	context.AfterFunc(ctx, func() { srv.Close() })
	_ = srv.Serve(l) // it ends with the sandbox
}
