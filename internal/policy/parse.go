package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// A document is a policy while it is being read.
type document struct {
	settings *Policy
	services map[string]*Service
	tools    map[string]map[string]*Tool // by service, then by name
}

func newDocument() *document {
	return &document{
		settings: &Policy{MaxDepth: 4, ApprovalLife: 10 * time.Minute, RateLimit: 10_000, Shell: Shell{Approval: Dangerous}},
		services: map[string]*Service{},
		tools:    map[string]map[string]*Tool{},
	}
}

// Parse checks a document whole. Each line of its error starts with name and a
// line number. CA files are read through readFile, which may be nil.
func Parse(name string, src []byte, readFile func(path string) ([]byte, error)) (*Policy, error) {
	r, text, tree, err := policyFile.open(name, src)
	if err != nil {
		return nil, err
	}
	r.readFile = readFile
	d := r.document(tree.Content[0])
	if err := r.err(); err != nil {
		return nil, err
	}
	if r.rewritten {
		if text, err = EncodeYAML(tree); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return d.seal(text)
}

func (r *reader) document(n *yaml.Node) *document {
	d := newDocument()
	p := d.settings
	found := r.fields(n, "the policy", keys{
		"version": func(n *yaml.Node) {
			if n.Value != "1" {
				r.fail(n, "this procura reads `version: 1`, not %s; correct it, or upgrade procura", quote(n.Value))
			}
		},
		"services": func(n *yaml.Node) { r.services(n, d) },
		"users":    func(n *yaml.Node) { p.Users = r.users(n) },
		"limits":   func(n *yaml.Node) { r.limits(n, p) },
		"shell":    func(n *yaml.Node) { r.shell(n, &p.Shell) },
		"notify":   func(n *yaml.Node) { r.notify(n, &p.Notify) },
		"roles":    nil, // these two refer to the services
		"agents":   nil,
		"sign_in":  nil, // refers to the agents
	})
	if n := found["roles"]; n != nil {
		p.Roles = r.roles(n, d)
	}
	if n := found["agents"]; n != nil {
		p.Agents = r.agents(n, d)
	}
	if n := found["sign_in"]; n != nil {
		p.SignIn = r.signIn(n, p)
	}
	return d
}

func (r *reader) limits(n *yaml.Node, p *Policy) {
	r.fields(n, "limits", keys{
		"max_depth": func(n *yaml.Node) { p.MaxDepth = r.number(n, 0, 64) },
		"rate":      func(n *yaml.Node) { p.RateLimit = r.number(n, 0, 1_000_000_000) },
		"bypass": func(n *yaml.Node) {
			if choice := r.choice(n, "bypass", "ask", "deny", "log"); choice != "ask" {
				p.OnBypass = choice
			}
		},
		"approval_life": r.durationTo(&p.ApprovalLife),
	})
}

func (r *reader) shell(n *yaml.Node, s *Shell) {
	r.fields(n, "shell", keys{
		"approval": func(n *yaml.Node) {
			s.Approval = r.choice(n, "approval", Approvals()...)
		},
		"free":    r.listTo(&s.Free),
		"blocked": r.listTo(&s.Blocked),
	})
	if err := s.Rules().Check(); err != nil {
		r.fail(n, "%v", err)
	}
}

func (r *reader) users(n *yaml.Node) map[string]map[string]jsontext.Value {
	users := map[string]map[string]jsontext.Value{}
	for _, user := range r.pairs(n) {
		users[user.name] = map[string]jsontext.Value{}
		for _, a := range r.pairs(user.value) {
			var v any
			err := a.value.Decode(&v)
			if err == nil {
				users[user.name][a.name], err = json.Marshal(v, json.Deterministic(true))
			}
			if err != nil {
				r.fail(a.value, "the attribute %s must be text, a number, true or false, or a list or mapping of those", quote(a.name))
			}
			if a.name == "id" || a.name == "issuer" {
				r.fail(a.key, "user.%s comes from the grant; give this attribute another name", a.name)
			}
		}
	}
	return users
}

func (r *reader) roles(n *yaml.Node, d *document) map[string]Role {
	roles, scopes := map[string]Role{}, d.scopes()
	for _, p := range r.pairs(n) {
		var role Role
		found := r.fields(p.value, "the role "+quote(p.name), keys{
			"when":   func(n *yaml.Node) { role.When = (&checker{reader: r}).expr(n, "when", wantBool) },
			"scopes": func(n *yaml.Node) { role.Scopes = r.patterns(n, "scope", scopes) },
		})
		r.needScopes(p, found)
		roles[p.name] = role
	}
	return roles
}

func (r *reader) agents(n *yaml.Node, d *document) map[string]Agent {
	agents, scopes := map[string]Agent{}, d.scopes()
	services := append(slices.Collect(maps.Keys(d.services)), action.Shell)
	slices.Sort(services)
	for _, p := range r.pairs(n) {
		a := Agent{Services: grant.All()}
		found := r.fields(p.value, "the agent "+quote(p.name), keys{
			"scopes":   func(n *yaml.Node) { a.Scopes = r.patterns(n, "scope", scopes) },
			"services": func(n *yaml.Node) { a.Services = r.patterns(n, "service", services) },
			"hosts":    func(n *yaml.Node) { a.Hosts = r.hosts(n) },
			"write":    r.listTo(&a.Write),
			"ports": func(n *yaml.Node) {
				for _, port := range items(n) {
					a.Ports = append(a.Ports, r.number(port, 1, 65535))
				}
			},
		})
		r.needScopes(p, found)
		agents[p.name] = a
	}
	return agents
}

func (r *reader) needScopes(p pair, found map[string]*yaml.Node) {
	if found["scopes"] == nil {
		r.fail(p.key, "%s needs `scopes`: the most that it may hold, or [\"*\"] for all", quote(p.name))
	}
}

// patterns reads a ceiling; known is sorted. A name that nothing has is harmless, and may stay
// when its tool goes; one that is a single edit from a real name is a typo.
func (r *reader) patterns(n *yaml.Node, what string, known []string) grant.Patterns {
	var ps grant.Patterns
	for _, item := range items(n) {
		p := r.text(item)
		if err := (grant.Patterns{p}).Check(); err != nil {
			r.fail(item, "%v", err)
		} else if _, exists := slices.BinarySearch(known, p); !exists && !strings.HasSuffix(p, "*") && r.mayGuess() && nearest(p, known, 1) != "" {
			r.fail(item, "the policy has no %s %s%s", what, quote(p), Suggest(p, known))
		}
		ps = append(ps, p)
	}
	return ps
}

func (d *document) scopes() []string {
	var scopes []string
	for _, tools := range d.tools {
		for _, t := range tools {
			scopes = append(scopes, t.Scope)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func (r *reader) notify(n *yaml.Node, to *Notify) {
	r.fields(n, "notify", keys{
		"webhook": func(n *yaml.Node) {
			if to.Webhook = strings.TrimRight(r.url(n), "/"); strings.Count(to.Webhook, "/") > 2 {
				r.fail(n, "a webhook's path is a secret: write only its scheme and host here, and give the whole URL to `procura webhook`")
			}
		},
		"console": func(n *yaml.Node) { to.Console = strings.TrimRight(r.url(n), "/") },
	})
}
