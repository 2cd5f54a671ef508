package server

import (
	"net/http"

	"github.com/procura/procura/internal/mcp"
)

// addMCP mounts the door for MCP clients, whose protocol has its own description.
func (s *Server) addMCP() {
	door := mcp.New(s.gate, CallerOf)
	for _, pattern := range []string{mcp.Path, mcp.Path + "/{service}"} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = BodyOf(w, r)
			door.ServeHTTP(w, r)
		})
	}
}
