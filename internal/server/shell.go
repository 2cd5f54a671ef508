package server

import (
	"net/http"

	"github.com/procura/procura/internal/gate"
)

// addShellRoutes serves `exec` and `hook`, which classify and execute on their own machine.
func (s *Server) addShellRoutes() {
	s.route("GET /v1/agent/shell", func(r *http.Request) (any, error) {
		return s.gate.ShellSettings(r.Context(), CallerOf(r))
	})
	s.route("POST /v1/agent/shell/proposals", withJSON(func(r *http.Request, in gate.Proposal) (any, error) {
		return s.gate.Advise(r.Context(), CallerOf(r), &in)
	}))
	s.route("POST /v1/agent/shell/results", withJSON(func(r *http.Request, in gate.Result) (any, error) {
		return nil, s.gate.Report(r.Context(), CallerOf(r), &in)
	}))
}
