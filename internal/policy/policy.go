// Package policy reads the owner's policy and makes decisions by it. It is
// pure: time, records and files are passed in. docs/policy.md is the reference
// for the format.
//
// Parse checks a document whole and resolves its defaults. Match is step 2 of
// the gate's path, Lookups names the reads of step 3, and Decide is step 4.
package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// A Policy is one version of the document. It never changes, and is safe for
// concurrent use.
type Policy struct {
	// Version is the SHA-256, in hex, of the resolved document.
	Version string `json:"-"`

	// MaxDepth is how many levels of sub-agents may lie under a root grant.
	MaxDepth     int           `json:"max_depth"`
	ApprovalLife time.Duration `json:"approval_life"`
	// RateLimit is the calls a second that one grant may make; 0 is no limit.
	RateLimit int   `json:"rate"`
	Shell     Shell `json:"shell"`
	// OnBypass is deny or log; by default a bypass asks.
	OnBypass string `json:"bypass,omitempty"`
	// Agents and Roles are nil when the document leaves them out. When they are
	// present but empty, nobody holds anything.
	Agents map[string]Agent `json:"agents,omitzero"`
	Roles  map[string]Role  `json:"roles,omitzero"`
	Notify Notify           `json:"notify,omitzero"`
	// Users holds each user's attributes.
	Users map[string]map[string]jsontext.Value `json:"users,omitempty"`
	// SignIn is nil unless the document names an identity provider.
	SignIn *SignIn `json:"sign_in,omitempty"`

	stored, text []byte
	services     map[string]func() (*Service, error)
	mounted      sync.Once
	mounts       map[string][]Mount
}

// Shell holds the settings of the built-in service.
type Shell struct {
	// Approval is dangerous, always, never or confined.
	Approval string `json:"approval"`
	// Free and Blocked extend the built-in lists of commands.
	Free    []string `json:"free,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
}

// An Agent is the most that an agent of that name may hold.
type Agent struct {
	Scopes   grant.Patterns `json:"scopes"`
	Services grant.Patterns `json:"services"`
	// Hosts, Write and Ports open the agent's sandbox.
	Hosts []string `json:"hosts,omitempty"`
	Write []string `json:"write,omitempty"`
	Ports []int    `json:"ports,omitempty"`
}

// A Role is what its members may delegate.
type Role struct {
	// When picks the members. Without it, they are the users whose attribute
	// `roles` names the role.
	When   *Expr          `json:"when,omitempty"`
	Scopes grant.Patterns `json:"scopes"`
}

// A Service is one origin and the tools that it offers.
type Service struct {
	Name string `json:"-"`
	// URL has no trailing slash.
	URL string `json:"url,omitempty"`
	// MCP is set if the service is an MCP server.
	MCP *MCPServer `json:"mcp,omitzero"`
	// CA holds PEM certificates.
	CA       string `json:"ca,omitempty"`
	Auth     string `json:"auth"`
	ReadOnly bool   `json:"read_only,omitzero"`
	PerUser  bool   `json:"per_user,omitzero"`
	Login    Login  `json:"login,omitzero"`
	OAuth    OAuth  `json:"oauth,omitzero"`
	// Headers are passed on from the agent, besides the default ones.
	Headers []string `json:"headers,omitempty"`

	tools    []*toolEntry // sorted by name
	byStart  map[string][]*toolEntry
	anyStart []*toolEntry

	bound   sync.Once
	binding string
}

// Login says how `auth: login` trades a password for a token.
type Login struct {
	Path          string `json:"path"`
	UserField     string `json:"user_field"`
	PasswordField string `json:"password_field"`
	TokenField    string `json:"token_field"`
}

// OAuth says where `auth: oauth` gets its tokens.
type OAuth struct {
	TokenURL string   `json:"token_url"`
	ClientID string   `json:"client_id,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
	// AuthorizeURL is where each user consents.
	AuthorizeURL string `json:"authorize_url,omitempty"`
}

// ByConsent reports whether users connect their accounts by OAuth consent. The
// service's shared secret is then the client's, and serves no call.
func (s *Service) ByConsent() bool { return s.OAuth.AuthorizeURL != "" }

// A Tool is one kind of request, with the rules for it.
type Tool struct {
	Name        string        `json:"-"`
	Description string        `json:"description,omitempty"`
	Method      string        `json:"method"`
	Path        string        `json:"path"`
	Effect      action.Effect `json:"effect"`
	Scope       string        `json:"scope"`
	// Offer is set on an MCP server's, whose Method and Path only name it.
	Offer *Offer `json:"offer,omitzero"`
	// Resource is a template; empty means the path.
	Resource string `json:"resource,omitempty"`
	// Args are the arguments that the agent may pass.
	Args     []Arg     `json:"args,omitempty"`
	Set      []Setting `json:"set,omitempty"`
	Body     BodyKind  `json:"body,omitempty"`
	Protocol Protocol  `json:"protocol,omitempty"`
	Headers  []string  `json:"headers,omitempty"`

	Lookups  []LookupRule `json:"lookup,omitempty"`
	When     []*Expr      `json:"when,omitempty"`
	Ask      *Expr        `json:"ask"`
	Show     []*Expr      `json:"show,omitempty"`
	Log      []*Expr      `json:"log,omitempty"`
	Approver *Expr        `json:"approver,omitempty"`
	// Reads lists what step 4 reads, as paths such as [record customer_id].
	Reads [][]string `json:"reads,omitempty"`

	// Stream is `response: stream`.
	Stream    bool     `json:"stream,omitzero"`
	Mask      []string `json:"mask,omitempty"`
	Sensitive []string `json:"sensitive,omitempty"`
	Instead   []string `json:"instead,omitempty"`
}

// BodyKind says what a tool's request carries. The zero kind is no body.
type BodyKind string

// The kinds of body.
const (
	FieldsBody BodyKind = "fields" // a JSON object of the listed fields
	AnyBody    BodyKind = "*"      // any JSON, as the argument `body`
	StreamBody BodyKind = "stream" // any bytes, unread
)

// A Setting is an argument that the gate supplies and the agent cannot pass.
type Setting struct {
	Name  string `json:"name"`
	In    Place  `json:"in"`
	Value *Expr  `json:"value"`
}

// A LookupRule is the template of a Lookup.
type LookupRule struct {
	Name    string `json:"name,omitempty"`
	Service string `json:"service"`
	Path    string `json:"path"`
	Query   string `json:"query,omitempty"`
}

// A toolEntry is enough of a tool to route to it; the rest is decoded on use.
type toolEntry struct {
	name, method string
	route        route
	encoded      []byte
	once         sync.Once
	tool         *Tool
}

// YAML returns the owner's text, comments included, with CA files read in.
func (p *Policy) YAML() []byte { return p.text }

// ServiceNames lists the services in order of name.
func (p *Policy) ServiceNames() []string { return slices.Sorted(maps.Keys(p.services)) }

// Services returns the services in order of name. One that is damaged takes no
// calls, and is left out.
func (p *Policy) Services() (all []*Service) {
	for _, name := range p.ServiceNames() {
		if s, err := p.services[name](); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// Service returns the service of that name.
func (p *Policy) Service(name string) (*Service, *action.Problem) {
	decode, ok := p.services[name]
	if len(p.services) == 0 {
		return nil, action.Problemf(action.UnknownService, "the policy has no service %s, nor any other; the owner adds one with `procura connect`", quote(name))
	}
	if !ok {
		return nil, action.Problemf(action.UnknownService, "the policy has no service %s%s", quote(name), Suggest(name, p.ServiceNames()))
	}
	s, err := decode()
	if err != nil {
		return nil, action.Problemf(action.Unavailable, "reading the service %s: %v", name, err)
	}
	return s, nil
}

// tool returns the call's tool, or nil.
func (p *Policy) tool(c Call) *Tool {
	if p.services[c.Service] == nil {
		return nil
	}
	s, problem := p.Service(c.Service)
	if problem != nil {
		return nil
	}
	return s.Tool(c.Tool)
}

// Binding is a hash of everything that says where the service's secret goes. A
// secret is sealed under it, so that no edit can send the secret elsewhere.
func (s *Service) Binding() string {
	s.bound.Do(func() { s.binding = s.hashBinding() })
	return s.binding
}

func (s *Service) hashBinding() string {
	settings := fmt.Appendf(nil, "procura binding 1 %+q", []string{
		s.URL, s.CA, s.Auth,
		s.Login.Path, s.Login.UserField, s.Login.PasswordField, s.Login.TokenField,
		s.OAuth.TokenURL, s.OAuth.ClientID,
	})
	if m := s.MCP; m != nil {
		settings = fmt.Appendf(settings, " mcp %+q", []any{m.URL, m.Command, m.Env, m.Secrets, m.Read, m.Write, m.Hosts})
	}
	sum := sha256.Sum256(settings)
	return hex.EncodeToString(sum[:])
}

// Tool returns the tool of that name, or nil.
func (s *Service) Tool(name string) *Tool {
	i, ok := slices.BinarySearchFunc(s.tools, name, (*toolEntry).compare)
	if !ok {
		return nil
	}
	return s.tools[i].decode()
}

// Tools returns the tools in order of name.
func (s *Service) Tools() []*Tool {
	tools := make([]*Tool, 0, len(s.tools))
	for _, e := range s.tools {
		if t := e.decode(); t != nil {
			tools = append(tools, t)
		}
	}
	return tools
}

func (s *Service) toolNames() []string {
	names := make([]string, len(s.tools))
	for i, e := range s.tools {
		names[i] = e.name
	}
	return names
}

// readsUnder returns the rest of each path that step 4 reads under prefix. A
// read of the whole of it, or of something above it, gives an empty path.
func (t *Tool) readsUnder(prefix ...string) [][]string {
	var rest [][]string
	for _, path := range t.Reads {
		if n := min(len(path), len(prefix)); slices.Equal(path[:n], prefix[:n]) {
			rest = append(rest, path[n:])
		}
	}
	return rest
}

// Notify says who is told when an action waits for approval.
type Notify struct {
	// Webhook is only an origin. The rest of such a URL is a secret, and is kept as one.
	Webhook string `json:"webhook,omitempty"`
	// Console is the address that a message links to.
	Console string `json:"console,omitempty"`
}

// ToolOf returns the tool that a call was matched to, or nil.
func (p *Policy) ToolOf(c Call) *Tool { return p.tool(c) }
