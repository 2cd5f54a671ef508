package policy

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/yosida95/uritemplate/v3"

	"github.com/procura/procura/internal/action"
)

// An MCPServer is how a service that speaks MCP is reached: at URL, or by
// starting Command in a sandbox.
type MCPServer struct {
	URL     string            `json:"url,omitempty"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Secrets names the variables whose values come from the vault.
	Secrets []string `json:"secrets,omitempty"`
	// Read, Write and Hosts open the sandbox.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	Hosts []string `json:"hosts,omitempty"`
}

// AuthEnv is the auth of a local server that has Secrets. Its secret is a JSON
// object of their values.
const AuthEnv = "env"

// An Offer is a tool, prompt or resource of an MCP server. In the policy each is
// a [Tool]; the name of a prompt or resource starts with its kind and a colon.
type Offer struct {
	Kind action.OfferKind `json:"kind"`
	// Name is the server's own: for a resource, its URI or URI template.
	Name string `json:"name"`
	// Pin is the definition that the owner accepted, in canonical form.
	Pin jsontext.Value `json:"pin,omitzero"`
	// Open says that the arguments are not known, or not all of them.
	Open bool `json:"open,omitzero"`
}

// MayDial reports whether a local server's connection to one of its hosts may
// lead to an address: a public one, or one that the owner named.
func (m *MCPServer) MayDial(addr netip.Addr, port string) bool {
	return IsPublic(addr) || namesAddress(m.Hosts, addr, port)
}

// matchOffer is Match for an MCP server. Its request has the tool's name as the
// path, and the arguments as the body.
func (p *Policy) matchOffer(s *Service, a *action.Action, in *Input, call *Call) (*Request, *action.Problem) {
	call.Kind = action.MCP
	if a.Tool == "" {
		return nil, action.Problemf(action.NotListed, "%s is an MCP server and has no paths; use `procura call %[1]s TOOL`", s.Name)
	}
	b, problem := s.bindCall(a)
	if b.tool != nil {
		call.Tool, call.Scope, call.Effect = b.tool.Name, b.tool.Scope, b.tool.Effect
	}
	if problem != nil {
		return nil, problem
	}
	if uri, _ := textOf(b.args["uri"]); b.tool.Offer.Kind == action.OfferedResource && b.tool.Offer.IsTemplate() &&
		slices.ContainsFunc(s.Tools(), func(t *Tool) bool { return t.Offer.Kind == action.OfferedResource && t.Offer.Name == uri }) {
		return nil, action.Problemf(action.NotListed, "that URI is listed by itself, with rules of its own, and is not read through a template")
	}
	v := &vars{policy: p, tool: b.tool, in: in, args: b.args}
	if problem := v.applySettings(nil); problem != nil {
		return nil, problem
	}
	if call.Args, problem = encode(v.args); problem != nil {
		return nil, problem
	}
	resource, err := v.offerResource()
	switch {
	case err != nil:
		return nil, invalid("%v", err)
	case len(resource) > maxPath:
		return nil, invalid("the arguments that name the resource may take up to %d bytes", maxPath)
	}
	call.Resource = resource
	return &Request{Method: http.MethodPost, Path: b.tool.Path, Body: call.Args}, nil
}

// offerResource is by default the URI or the file that a call names, so that a
// refusal of one does not stand against all the others.
func (v *vars) offerResource() (string, error) {
	t := v.tool
	uri, _ := textOf(v.args["uri"])
	file, _ := textOf(v.args["path"])
	switch {
	case t.Resource != "":
		return v.fill(t.Resource, escapeResource)
	case len(t.Sensitive) > 0: // a resource is logged as it is
	case t.Offer.Kind == action.OfferedResource:
		return uri, nil
	case path.IsAbs(file) && (t.Offer.Pin == nil || findArg(t.Args, "path") != nil): // else the server may ignore it
		return path.Clean(file), nil
	}
	return t.Path, nil
}

// checkOffer is binding.check for an MCP server.
func (b *binding) checkOffer() *action.Problem {
	t, declared := b.tool, b.tool.Args
	for _, name := range slices.Sorted(maps.Keys(b.args)) {
		switch a := findArg(t.Args, name); {
		case slices.ContainsFunc(t.Set, func(s Setting) bool { return plainName(s.Name) == plainName(name) }):
			return setByGate(name)
		case a != nil && a.Nullable && !a.Required && b.args[name].Kind() == 'n':
			delete(b.args, name)
		case a == nil && t.Offer.Open:
			if slices.ContainsFunc(declared, func(a Arg) bool { return strings.EqualFold(a.Name, name) }) {
				return invalid("the argument %s differs from another only in letter case", quote(name))
			}
			if declared = append(slices.Clip(declared), Arg{Name: name, Type: Any}); len(declared) > len(t.Args)+maxOpenArgs {
				return invalid("a call may have up to %d arguments that the tool does not name", maxOpenArgs)
			}
		}
	}
	if t.Offer.Kind == action.OfferedResource {
		if b.args["uri"] == nil {
			b.args["uri"], _ = encode(t.Offer.Name)
		}
		if uri, _ := textOf(b.args["uri"]); hasDotSegment(uri) || !t.Offer.Covers(uri) {
			return invalid("the uri must be of the form %s, with no dot segment", t.Offer.Name)
		}
	}
	return checkFields(declared, b.args, func(name string) bool { return t.readsUnder("args", name) != nil })
}

const maxOpenArgs = 256

// IsTemplate reports whether a resource stands for many URIs.
func (o *Offer) IsTemplate() bool { return strings.Contains(o.Name, "{") }

// Covers reports whether a URI is the resource's, or fits its template.
func (o *Offer) Covers(uri string) bool {
	if !o.IsTemplate() || len(uri) > maxPath {
		return uri == o.Name
	}
	template, err := uritemplate.New(o.Name)
	return err == nil && template.Regexp().MatchString(uri)
}

// LookupArgs returns the arguments of a lookup through this tool, given as a query.
func (t *Tool) LookupArgs(query string) (jsontext.Value, *action.Problem) {
	given, err := url.ParseQuery(query)
	if err != nil {
		return nil, invalid("the lookup's arguments are not escaped properly: %v", err)
	}
	args := values{}
	for name, texts := range given {
		a := findArg(t.Args, name)
		if a == nil || a.Type == Any {
			a = &Arg{Name: name, Type: String}
		}
		var problem *action.Problem
		if args[name], problem = a.fromText(texts...); problem != nil {
			return nil, problem
		}
	}
	return encode(args)
}

// withinFunction gives rules PATH.within(FOLDER). A path that is not absolute,
// or has a dot segment in any spelling, is within nothing: what it names depends
// on the server, and on links.
func withinFunction() cel.EnvOption {
	return cel.Function("within", cel.MemberOverload("string_within_string", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType,
		cel.BinaryBinding(func(left, right ref.Val) ref.Val {
			name, _ := left.Value().(string)
			folder, _ := right.Value().(string)
			if !path.IsAbs(folder) && !strings.Contains(folder, "://") {
				return types.NewErr("within takes an absolute folder")
			}
			rest, ok := strings.CutPrefix(name, strings.TrimSuffix(folder, "/"))
			return types.Bool(ok && name != "" && cmp.Or(rest, "/")[0] == '/' && !hasDotSegment(name) && !strings.Contains(name, "\x00"))
		})))
}

// Usable returns the tools of a service that a grant could call with some
// arguments. Rules and resources are left to the call, so they hide nothing.
func (p *Policy) Usable(s *Service, in Input) []*Tool {
	v := &vars{policy: p, in: &in}
	return slices.DeleteFunc(s.Tools(), func(t *Tool) bool {
		return !in.Chain.Holds(s.Name, t.Scope) || v.withinAgentsAndRoles(s.Name, t.Scope) != nil ||
			s.ReadOnly && t.Effect != action.Read || in.frozen(s.Name, t.Name, t.Scope, t.Effect)
	})
}
