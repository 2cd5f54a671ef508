package server

import "net/http"

// addSandboxRoutes serves `run` and `exec`, which build a sandbox on their own machine.
func (s *Server) addSandboxRoutes() {
	s.route("GET /v1/agent/surroundings", func(r *http.Request) (any, error) {
		return s.gate.Surroundings(CallerOf(r))
	})
	s.route("GET /v1/agent/summary", func(r *http.Request) (any, error) {
		return s.gate.Summarize(r.Context(), CallerOf(r))
	})
}
