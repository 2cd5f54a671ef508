package server

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
)

// AddHostRoutes adds the routes for applications and tool services.
func (s *Server) AddHostRoutes() {
	s.hostRoute("POST /v1/grants", mint)
	s.hostRoute("DELETE /v1/grants/{id}", func(h admin.Host, r *http.Request) (any, error) {
		return nil, h.Revoke(r.PathValue("id"))
	})
	s.hostRoute("GET /v1/approvals/{id}", func(h admin.Host, r *http.Request) (any, error) {
		return h.Approval(r.PathValue("id"))
	})
	s.hostRoute("POST /v1/approvals/{id}", answer)
	s.hostRoute("GET /v1/sessions/{id}/approvals", func(h admin.Host, r *http.Request) (any, error) {
		pending, err := h.Pending(r.PathValue("id"))
		return map[string][]*action.Approval{"approvals": pending}, err
	})
	s.hostRoute("DELETE /v1/sessions/{id}", func(h admin.Host, r *http.Request) (any, error) {
		return nil, h.EndSession(r.PathValue("id"))
	})
	s.hostRoute("POST /v1/notes", hostNote)
	s.route("GET /.well-known/jwks.json", func(*http.Request) (any, error) { return s.gate.JWKS() })
}

// hostRoute mounts a route that only a host's key opens.
func (s *Server) hostRoute(pattern string, f func(admin.Host, *http.Request) (any, error)) {
	s.route(pattern, func(r *http.Request) (any, error) {
		h, err := admin.HostOf(s.gate, CallerOf(r).Token)
		if err != nil {
			return nil, err
		}
		return f(h, r)
	})
}

// readSpec reads a request for a grant.
func readSpec(r *http.Request) (spec grant.Spec, err error) {
	var in struct {
		User       string         `json:"user"`
		Attributes jsontext.Value `json:"attributes"`
		Agent      string         `json:"agent"`
		Instance   string         `json:"instance"`
		Session    string         `json:"session"`
		Purpose    string         `json:"purpose"`
		Services   grant.Patterns `json:"services"`
		Scopes     grant.Patterns `json:"scopes"`
		Resources  grant.Patterns `json:"resources"`
		TTL        *float64       `json:"ttl_seconds"`
		Uses       *int64         `json:"uses"`
	}
	if err := readJSON(r, &in); err != nil {
		return spec, err
	}
	spec = grant.Spec{
		User:  grant.User{ID: in.User},
		Agent: in.Agent, Instance: in.Instance, Session: in.Session, Purpose: in.Purpose,
		Services: in.Services, Scopes: in.Scopes, Resources: in.Resources,
	}
	if kind := in.Attributes.Kind(); kind == '{' {
		spec.User.Attributes = in.Attributes
	} else if len(in.Attributes) > 0 && kind != 'n' {
		return spec, malformed("attributes must be a JSON object")
	}
	// What is left out is inherited, so nothing must not pass for left out.
	for _, list := range []grant.Patterns{in.Services, in.Scopes, in.Resources} {
		if list != nil && len(list) == 0 {
			return spec, malformed("services, scopes and resources cannot be empty lists")
		}
	}
	if in.TTL != nil {
		spec.Life = time.Duration(min(max(*in.TTL, 0), 1e9) * float64(time.Second))
	}
	if in.Uses != nil {
		spec.Uses = *in.Uses
	}
	if in.TTL != nil && spec.Life <= 0 || in.Uses != nil && spec.Uses <= 0 {
		return spec, malformed("ttl_seconds and uses must be above zero")
	}
	if err := spec.Check(); err != nil {
		return spec, malformed("%v", err)
	}
	return spec, nil
}

func mint(h admin.Host, r *http.Request) (any, error) {
	spec, err := readSpec(r)
	if err != nil {
		return nil, err
	}
	if spec.User.ID == "" || spec.Agent == "" {
		return nil, malformed("a grant needs a user and an agent")
	}
	return h.Grant(spec)
}

func answer(h admin.Host, r *http.Request) (any, error) {
	var in struct {
		User     string `json:"user"`
		Digest   string `json:"digest"`
		Decision string `json:"decision"`
	}
	if err := readJSON(r, &in); err != nil {
		return nil, err
	}
	if in.User == "" || in.Digest == "" || in.Decision != "approve" && in.Decision != "reject" {
		return nil, malformed(`an answer needs a user, a digest, and the decision "approve" or "reject"`)
	}
	return h.Answer(r.PathValue("id"), in.User, in.Digest, in.Decision == "approve")
}

func hostNote(h admin.Host, r *http.Request) (any, error) {
	var in struct {
		Session string `json:"session"`
		User    string `json:"user"`
		gate.Note
	}
	if err := readJSON(r, &in); err != nil {
		return nil, err
	}
	if in.Session == "" {
		return nil, malformed("a note needs a session")
	}
	return nil, h.Note(in.Session, in.User, in.Note)
}
