// Package server is the gate's door over HTTP. It translates requests into
// calls on the gate and back, and decides nothing. docs/openapi.yaml describes
// its routes.
package server

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/signin"
)

const (
	maxHeaderBytes = 128 << 10
	headerTimeout  = 10 * time.Second
	// stallTimeout ends a connection on which a body, either way, has stopped moving.
	stallTimeout = time.Minute
	idleTimeout  = 2 * time.Minute
	// drainTimeout is how long running calls get to end when the server stops.
	drainTimeout = 10 * time.Second
)

// A Server is an [http.Handler]. Set it up before it serves.
type Server struct {
	// Proxy, if set, takes CONNECT and requests for an absolute URL.
	Proxy http.Handler
	// Errors, if set, is told of failed connections and panics.
	Errors io.Writer

	gate     *gate.Gate
	provider *signin.Provider // nil until AddSignInRoutes
	mux      *http.ServeMux
	patterns []string
}

// New returns a server with the agent's routes only.
func New(g *gate.Gate) *Server {
	s := &Server{gate: g, mux: http.NewServeMux()}
	s.route("GET /healthz", s.health)
	s.addAgentRoutes()
	s.addMCP()
	return s
}

// Handle mounts another door, under a pattern of [http.ServeMux].
func (s *Server) Handle(pattern string, h http.Handler) { s.mux.Handle(pattern, h) }

// handle mounts one of the routes that docs/openapi.yaml describes.
func (s *Server) handle(pattern string, f http.HandlerFunc) {
	s.patterns = append(s.patterns, pattern)
	s.mux.Handle(pattern, f)
}

// route mounts a function whose result is sent as JSON; nil is no content.
func (s *Server) route(pattern string, f func(*http.Request) (any, error)) {
	s.handle(pattern, func(w http.ResponseWriter, r *http.Request) {
		switch result, err := f(r); {
		case err != nil:
			WriteProblem(w, err)
		case result == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			writeJSON(w, http.StatusOK, "application/json", result)
		}
	})
}

// ServeHTTP keeps calls to services away from the mux, which would clean their
// paths: the gate must see, and log, what the agent sent.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if target, ok := strings.CutPrefix(r.RequestURI, "/api/"); ok {
		s.api(w, r, target)
		return
	}
	if r.Method == http.MethodConnect || r.URL.IsAbs() {
		if s.Proxy != nil {
			s.Proxy.ServeHTTP(w, r)
			return
		}
	} else if _, pattern := s.mux.Handler(r); pattern != "" {
		r.Body = BodyOf(w, r)
		s.mux.ServeHTTP(w, r)
		return
	}
	p := action.Problemf(action.NotFound, "the gate has no route %s %.200q", r.Method, r.URL.Path)
	p.Next = "Call a service at /api/SERVICE/PATH."
	WriteProblem(w, p)
}

func (s *Server) health(*http.Request) (any, error) {
	return map[string]string{"status": "ok"}, s.gate.Store.Sync()
}

// Serve answers on l until ctx ends. It then lets running calls finish, cuts
// those that take too long, and returns once all have queued their outcomes.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	calls, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	var running sync.RWMutex // each call holds it for reading
	srv := HTTP(calls, &running, s.ServeHTTP)
	if s.Errors != nil {
		srv.ErrorLog = log.New(s.Errors, "procura: ", 0)
	}
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(l) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	drain, stop := context.WithTimeout(calls, drainTimeout)
	defer stop()
	if srv.Shutdown(drain) != nil {
		err = errors.Join(err, srv.Close())
	}
	cut() // a handler that took over its connection must end with its request's context
	running.Lock()
	return err
}

// HTTP returns a server with the gate's limits, whose calls end with ctx. Each
// holds running for reading, and none starts once that is locked.
func HTTP(ctx context.Context, running *sync.RWMutex, handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !running.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer running.RUnlock()
			handler(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
}
