package server

import (
	"net/http"
	"time"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/signin"
)

// AddSignInRoutes adds the ways in for the users of an identity provider. They
// answer for as long as the policy names one.
func (s *Server) AddSignInRoutes(p *signin.Provider) {
	s.provider = p
	s.Handle("/signin/", p.Pages())
	s.handle("POST /v1/token", s.exchange)
	s.machineRoute("GET /v1/sign-in", func(v *admin.Visitor, _ *http.Request) (any, error) {
		return SignedIn{User: v.User.ID, Name: v.Name, Expires: v.SignIn.Expires}, nil
	})
	s.machineRoute("DELETE /v1/sign-in", func(v *admin.Visitor, _ *http.Request) (any, error) { return nil, v.SignOut() })
	s.machineRoute("POST /v1/sign-in/grants", func(v *admin.Visitor, r *http.Request) (any, error) {
		spec, err := readSpec(r)
		if err != nil {
			return nil, err
		}
		return v.Grant(spec)
	})
	s.machineRoute("POST /v1/sign-in/renewals", func(v *admin.Visitor, r *http.Request) (any, error) {
		var in struct {
			Token string `json:"token"`
		}
		if err := readJSON(r, &in); err != nil {
			return nil, err
		}
		return nil, v.Renew(in.Token)
	})
	s.machineRoute("POST /v1/sign-in/revocations", func(v *admin.Visitor, r *http.Request) (any, error) {
		var in revocation
		if err := readJSON(r, &in); err != nil {
			return nil, err
		}
		return nil, v.Revoke(in.Credential)
	})
}

// SignedIn says whose a machine's sign-in is.
type SignedIn struct {
	User    string    `json:"user_id"`
	Name    string    `json:"name"`
	Expires time.Time `json:"expires_at"`
}

// machineRoute mounts a route that only the token from `procura signin` opens.
func (s *Server) machineRoute(pattern string, f func(*admin.Visitor, *http.Request) (any, error)) {
	s.route(pattern, func(r *http.Request) (any, error) {
		if _, err := s.provider.Settings(); err != nil {
			return nil, err
		}
		v, err := admin.Visit(s.gate, admin.OnMachine, grant.HashToken(CallerOf(r).Token))
		if err != nil {
			return nil, err
		}
		return f(v, r)
	})
}
