package console

import (
	"cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/preset"
)

type service struct {
	Name     string       `json:"name"`
	URL      string       `json:"url"`
	Auth     string       `json:"auth"`
	HasCA    bool         `json:"has_ca"`
	MCP      bool         `json:"mcp"`
	ReadOnly bool         `json:"read_only"`
	PerUser  bool         `json:"per_user"`
	Login    policy.Login `json:"login"`
	OAuth    policy.OAuth `json:"oauth"`
	// Ready says that it has the secret that the viewer's calls would need.
	Ready        bool   `json:"ready"`
	Tools        []tool `json:"tools"`
	Instructions string `json:"instructions"`
}

type tool struct {
	Name   string   `json:"name"`
	Method string   `json:"method"`
	Path   string   `json:"path"`
	Query  []string `json:"query"`
	Asks   bool     `json:"asks"`
	Rules  int      `json:"rules"`
}

func describe(s *policy.Service) service {
	out := service{Name: s.Name, URL: s.URL, Auth: s.Auth, HasCA: s.CA != "", ReadOnly: s.ReadOnly, PerUser: s.PerUser, Login: s.Login, OAuth: s.OAuth}
	out.MCP = s.MCP != nil
	for _, t := range s.Tools() {
		shown := tool{Name: t.Name, Method: t.Method, Path: t.Path, Asks: t.Ask.Source != "false", Rules: len(t.When)}
		for _, arg := range t.Args {
			if arg.In == policy.InQuery && arg.Type == policy.Any {
				shown.Query = append(shown.Query, "*")
			} else if arg.In == policy.InQuery {
				shown.Query = append(shown.Query, arg.Name)
			}
		}
		out.Tools = append(out.Tools, shown)
	}
	return out
}

func services(r *request) (any, error) {
	p, err := r.admin.Gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	var all []service
	for _, name := range p.ServiceNames() {
		s, problem := p.Service(name)
		if problem != nil {
			return nil, problem
		}
		shown := describe(s)
		if shown.Ready, err = r.admin.Ready(s, r.viewer.User.Name()); err != nil {
			return nil, err
		}
		if shown.Instructions, err = p.Instructions(name, nil); err != nil {
			return nil, err
		}
		all = append(all, shown)
	}
	return all, nil
}

// connect takes only what the form changes, so the rest of the policy stays.
func connect(r *request) (any, error) {
	var in struct {
		admin.Connection
		Credentials *admin.Credentials
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	if in.MCP != nil || in.User != "" {
		return nil, action.Problemf(action.NotPermitted, "an MCP server, and another user's account, are connected on the command line")
	}
	if err := r.noProgram(); err != nil {
		return nil, err
	}
	in.Name, in.Source = r.PathValue("name"), source
	return r.admin.ConnectWhole(r.Context(), in.Connection, in.Credentials)
}

// noProgram refuses a service that is a program on the gate's machine. Its secret
// is that program's environment, so whoever enters it chooses what runs there.
func (r *request) noProgram() error {
	p, err := r.admin.Gate.Store.Policy()
	if err != nil {
		return err
	}
	if s, missing := p.Service(r.PathValue("name")); missing == nil && s.MCP != nil && s.MCP.Command != nil {
		return action.Problemf(action.NotPermitted, "%s runs on the gate's machine, so the owner connects it on the command line", s.Name)
	}
	return nil
}

func disconnect(r *request) (any, error) { return nil, r.admin.Disconnect(r.PathValue("name"), "") }

func connectAccount(r *request) (any, error) {
	var entered admin.Credentials
	if err := decode(r.Request, &entered); err != nil {
		return nil, err
	}
	own, err := r.account()
	if err := cmp.Or(err, r.noProgram()); err != nil {
		return nil, err
	}
	return r.admin.Connect(r.Context(), own, &entered)
}

// account returns the viewer's own connection to the service in the path.
func (r *request) account() (admin.Connection, error) {
	own := admin.Connection{Name: r.PathValue("name"), User: r.viewer.User.Name(), Source: source}
	s, err := r.admin.Draft(own)
	if err == nil && !s.PerUser {
		err = action.Problemf(action.NotPermitted, "%s has one secret for everybody, which is an admin's to set and test", s.Name)
	}
	return own, err
}

func disconnectAccount(r *request) (any, error) {
	return nil, r.admin.Disconnect(r.PathValue("name"), r.viewer.User.Name())
}

func testService(r *request) (any, error) {
	var in struct {
		Path string `json:"path"`
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	if _, err := r.account(); err != nil && !r.viewer.Role.manages() {
		return nil, err
	}
	status, err := r.admin.Try(r.Context(), r.viewer.User, r.PathValue("name"), in.Path)
	return map[string]int{"status": status}, err
}

func presets(*request) (any, error) {
	var all []map[string]any
	for _, p := range preset.All() {
		usual := p.Services[p.Name].URL
		if p.NeedsURL {
			usual = ""
		}
		all = append(all, map[string]any{"name": p.Name, "about": p.About, "url": usual, "repos": p.Repos})
	}
	return all, nil
}
