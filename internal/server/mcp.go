package server

import (
	"github.com/procura/procura/internal/mcp"
)

// addMCP mounts the door for MCP clients, whose protocol has its own description.
func (s *Server) addMCP() {
	door := mcp.New(s.gate, CallerOf)
	s.Handle(mcp.Path, door)
	s.Handle(mcp.Path+"/{service}", door)
}
