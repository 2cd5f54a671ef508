package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/mcp"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/signin"
)

const mcpMetadata = mcp.MetadataPath + mcp.Path

type callerKey struct{}

// addMCP mounts the door for MCP clients, whose protocol has its own description.
func (s *Server) addMCP() {
	door := mcp.New(s.gate, func(r *http.Request) gate.Caller { return r.Context().Value(callerKey{}).(gate.Caller) })
	for _, pattern := range []string{mcp.Path, mcp.Path + "/{service}"} {
		s.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, err := s.mcpCaller(r)
			if err != nil {
				mcp.Refuse(w, r, action.AsProblem(err).Public())
				return
			}
			door.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		}))
	}
	s.Handle("GET "+mcpMetadata, http.HandlerFunc(s.protectedResource))
}

// mcpSignIn returns nil unless MCP clients may bring the identity provider's tokens.
func (s *Server) mcpSignIn() *policy.SignIn {
	if s.provider == nil {
		return nil
	}
	if settings, err := s.provider.Settings(); err == nil && settings.MCPAgent != "" {
		return settings
	}
	return nil
}

// mcpCaller is CallerOf, with the grant that a token of the provider stands for.
func (s *Server) mcpCaller(r *http.Request) (gate.Caller, error) {
	c := CallerOf(r)
	if !strings.Contains(c.Token, ".") { // the gate's own tokens have none
		return c, nil
	}
	settings := s.mcpSignIn()
	if settings == nil {
		return c, nil
	}
	b, err := s.provider.Verify(r.Context(), settings, c.Token, signin.Want{Door: "mcp", Audience: settings.MCPAudience})
	if err == nil {
		c.Credential, err = b.MCPGrant(s.gate, settings.MCPAgent)
	}
	return c, err
}

// protectedResource tells an MCP client where to sign in, if it can (RFC 9728).
func (s *Server) protectedResource(w http.ResponseWriter, r *http.Request) {
	about := map[string]any{"resource": origin(r) + mcp.Path, "resource_name": "Procura", "bearer_methods_supported": []string{"header"}}
	if settings := s.mcpSignIn(); settings != nil {
		about["resource"], about["authorization_servers"], about["scopes_supported"] = settings.URL+mcp.Path, []string{settings.Issuer}, settings.Scopes
	}
	writeJSON(w, http.StatusOK, "application/json", about)
}
