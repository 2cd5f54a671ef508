package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

// longPoll is how long one request waits for an approval's answer.
const longPoll = 5 * time.Second

func (s *Server) addAgentRoutes() {
	s.addShellRoutes()
	s.addSandboxRoutes()
	s.handle("POST /v1/agent/calls", s.call)
	s.route("GET /v1/agent/instructions", func(r *http.Request) (any, error) {
		text, err := s.gate.Instructions(CallerOf(r), r.URL.Query().Get("service"))
		return map[string]string{"text": text}, err
	})
	s.route("GET /v1/agent/approvals/{id}", func(r *http.Request) (any, error) {
		ctx, cancel := context.WithTimeout(r.Context(), longPoll)
		defer cancel()
		status, err := s.gate.AwaitOwn(ctx, CallerOf(r), r.PathValue("id"))
		return map[string]action.Status{"status": status}, err
	})
	s.route("POST /v1/agent/grants", func(r *http.Request) (any, error) {
		spec, err := readSpec(r)
		if err != nil {
			return nil, err
		}
		return s.gate.Delegate(CallerOf(r), spec)
	})
	s.route("POST /v1/agent/revocations", withJSON(func(r *http.Request, in revocation) (any, error) {
		ended, err := s.gate.RevokeOwn(CallerOf(r), in.Credential)
		return map[string][]string{"revoked": ended}, err
	}))
	s.route("POST /v1/agent/requests", withJSON(func(r *http.Request, in gate.Request) (any, error) {
		return nil, s.gate.Request(r.Context(), CallerOf(r), in)
	}))
	s.route("POST /v1/agent/notes", withJSON(func(r *http.Request, in gate.Note) (any, error) {
		return nil, s.gate.Note(CallerOf(r), in)
	}))
}

type revocation struct {
	Credential string `json:"credential_id"`
}

// withJSON adapts a function of the decoded body to a route.
func withJSON[T any](f func(*http.Request, T) (any, error)) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		var in T
		if err := readJSON(r, &in); err != nil {
			return nil, err
		}
		return f(r, in)
	}
}

// call calls a tool by its name. The gate checks the arguments, and their size.
func (s *Server) call(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	a := &action.Action{Kind: action.HTTP, Door: "api", Service: query.Get("service"), Tool: query.Get("tool")}
	var err error
	if r.ContentLength < 0 || r.ContentLength > maxJSON { // a stranger gets no large buffer
		_, _, err = s.gate.Identify(CallerOf(r))
	}
	if err == nil {
		a.Args, err = io.ReadAll(io.LimitReader(r.Body, policy.MaxBody+1))
	}
	if err != nil {
		WriteProblem(w, err)
		return
	}
	s.do(w, r, a)
}

// api serves /api/SERVICE/PATH. target is what follows /api/, as it was sent.
func (s *Server) api(w http.ResponseWriter, r *http.Request, target string) {
	a := &action.Action{Kind: action.HTTP, Door: "api", Method: r.Method, Header: r.Header}
	target, a.Query, _ = strings.Cut(target, "?")
	a.Service, a.Path, _ = strings.Cut(target, "/")
	a.Path = "/" + a.Path
	if r.ContentLength != 0 {
		a.Body = action.NewBody(BodyOf(w, r), r.ContentLength)
	}
	s.do(w, r, a)
}

func (s *Server) do(w http.ResponseWriter, r *http.Request, a *action.Action) {
	reply, err := s.gate.Do(r.Context(), CallerOf(r), a)
	if err != nil {
		WriteProblem(w, err)
		return
	}
	for i, links := range reply.Header["Link"] { // so that an SDK's next page goes through the gate too
		reply.Header["Link"][i] = strings.ReplaceAll(links, "<"+reply.ServiceURL+"/", "<"+origin(r)+"/api/"+a.Service+"/")
	}
	WriteReply(w, reply)
}

// origin is the gate as the caller addressed it. Off loopback, TLS is in front.
func origin(r *http.Request) string {
	host := (&url.URL{Host: r.Host}).Hostname()
	if r.TLS == nil && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		return "http://" + r.Host
	}
	return "https://" + r.Host
}
