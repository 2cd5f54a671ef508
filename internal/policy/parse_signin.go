package policy

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/grant"
)

func (r *reader) signIn(n *yaml.Node, p *Policy) *SignIn {
	s := &SignIn{Life: 7 * 24 * time.Hour, TokenAge: time.Hour}
	found := r.fields(n, "sign_in", keys{
		"url": func(n *yaml.Node) {
			s.URL = strings.TrimRight(r.url(n), "/")
			if u, err := url.Parse(s.URL); err == nil && u.Path != "" {
				r.fail(n, "the gate's url has no path; write it as https://gate.example.com")
			} else if err == nil { // as a browser writes it in Host and Origin
				s.URL = strings.TrimSuffix(s.URL, map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
			}
		},
		"issuer":     func(n *yaml.Node) { r.url(n); s.Issuer = r.text(n) }, // as written: it is compared exactly
		"client_id":  r.textTo(&s.ClientID),
		"ca":         func(n *yaml.Node) { s.CA = r.ca(n) },
		"scopes":     r.listTo(&s.Scopes),
		"attributes": func(n *yaml.Node) { s.Attributes = r.texts(n, "id", "issuer", "subject") },
		"allow":      func(n *yaml.Node) { s.Allow = r.claimRule(n, "allow") },
		"admin":      func(n *yaml.Node) { s.Admin = r.claimRule(n, "admin") },
		"auditor":    func(n *yaml.Node) { s.Auditor = r.claimRule(n, "auditor") },
		"life":       r.durationTo(&s.Life),
		"token_age":  r.durationTo(&s.TokenAge),
		"exchange":   func(n *yaml.Node) { s.Exchange = r.texts(n) },
		"mcp":        nil, // its default is made from the url
	})
	for _, need := range [][2]string{
		{"url", "the gate's own address"}, {"issuer", "the identity provider's address"}, {"client_id", "the gate's id at the provider"},
		{"allow", "a rule over `claims` for who may sign in, or true for everybody with an account there"},
	} {
		if found[need[0]] == nil {
			r.fail(n, "sign_in needs `%s`: %s", need[0], need[1])
		}
	}
	if found["scopes"] == nil {
		s.Scopes = []string{"profile", "email"}
	}
	if !slices.Contains(s.Scopes, "openid") {
		s.Scopes = slices.Insert(s.Scopes, 0, "openid")
	}
	if n := found["mcp"]; n != nil {
		r.signInMCP(n, s, p)
	}
	return s
}

func (r *reader) signInMCP(n *yaml.Node, s *SignIn, p *Policy) {
	s.MCPAudience = s.URL + "/mcp"
	r.fields(n, "sign_in.mcp", keys{"agent": r.textTo(&s.MCPAgent), "audience": r.textTo(&s.MCPAudience)})
	if _, listed := p.Agents[s.MCPAgent]; s.MCPAgent == "" || s.MCPAgent == grant.LocalAgent {
		r.fail(n, "sign_in.mcp needs an `agent` of its own, which MCP clients act as")
	} else if !listed && p.Agents != nil {
		r.fail(n, "%v", p.unknownAgent(s.MCPAgent))
	}
}

// claimRule reads a condition that can read claims, and nothing else.
func (r *reader) claimRule(n *yaml.Node, name string) *Expr {
	e := &Expr{Name: name, Source: r.text(n)}
	if n.ShortTag() == "!!bool" {
		e.Source = strings.ToLower(e.Source)
	}
	env, err := celEnv()
	if err == nil {
		env, err = env.Extend(cel.Variable("claims", cel.MapType(cel.StringType, cel.DynType)))
	}
	if err != nil {
		r.fail(n, "%s: %v", name, err)
	} else if checked, issues := env.Compile(e.Source); issues.Err() != nil {
		r.fail(n, "%s: %s; write a condition over `claims`, such as '\"staff\" in claims.groups'", name, issues.Errors()[0].Message)
	} else if got := checked.OutputType().String(); got != "bool" && got != "dyn" {
		r.fail(n, "%s: this must give a bool, but gives %s", name, got)
	}
	return e
}
