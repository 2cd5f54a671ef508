package policy

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/yosida95/uritemplate/v3"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/redact"
)

// mcpService reads a service that has the key `mcp`. Its offers are read later.
func (r *reader) mcpService(p pair) *Service {
	s := &Service{Name: p.name, Auth: "bearer", MCP: &MCPServer{}}
	found := r.fields(p.value, "the MCP service "+quote(p.name), keys{
		"mcp":       func(n *yaml.Node) { r.mcpServer(n, s.MCP) },
		"ca":        func(n *yaml.Node) { s.CA = r.ca(n) },
		"auth":      func(n *yaml.Node) { s.Auth = r.auth(n) },
		"oauth":     func(n *yaml.Node) { r.oauth(n, &s.OAuth) },
		"read_only": r.boolTo(&s.ReadOnly),
		"per_user":  r.boolTo(&s.PerUser),
		"tools":     nil, "prompts": nil, "resources": nil, "pins": nil,
	})
	s.URL = strings.TrimRight(s.MCP.URL, "/")
	switch n := cmp.Or(found["auth"], found["ca"], found["oauth"]); {
	case s.MCP.Command != nil && n != nil:
		r.fail(n, "`auth`, `ca` and `oauth` are for a url; a command gets its keys from `mcp: {secrets: [VARIABLE]}`")
	case s.MCP.Secrets != nil:
		s.Auth = AuthEnv
	case s.MCP.Command != nil:
		s.Auth = "none"
	case s.Auth == "login" || s.Auth == "delegated":
		r.fail(n, "an MCP server cannot have `auth: %s`", s.Auth)
	case (s.Auth == "oauth") != (s.OAuth.TokenURL != ""):
		r.fail(n, "`auth: oauth` and `oauth: {token_url: URL}` go together")
	}
	return s
}

func (r *reader) mcpServer(n *yaml.Node, m *MCPServer) {
	found := r.fields(n, "mcp", keys{
		"url":     func(n *yaml.Node) { m.URL = r.url(n) },
		"command": func(n *yaml.Node) { m.Command = r.command(n) },
		"env":     func(n *yaml.Node) { m.Env = r.env(n) },
		"secrets": func(n *yaml.Node) {
			for _, item := range items(n) {
				m.Secrets = append(m.Secrets, r.variable(item))
			}
		},
		"read":  func(n *yaml.Node) { m.Read = r.folders(n) },
		"write": func(n *yaml.Node) { m.Write = r.folders(n) },
		"hosts": func(n *yaml.Node) { m.Hosts = r.hosts(n) },
	})
	if found["url"] != nil && len(found) > 1 || found["url"] == nil && found["command"] == nil {
		r.fail(n, "`mcp` takes either a `url`, or a `command` with its env, secrets, read, write and hosts")
	}
}

// command and env never repeat a value in a message, since it may be a key.
func (r *reader) command(n *yaml.Node) (words []string) {
	r.listTo(&words)(n)
	switch line := strings.Join(words, " "); {
	case n.Kind != yaml.SequenceNode || len(words) == 0:
		r.fail(n, "write the command as a list of words, such as [mcp-server-filesystem, /srv/notes]")
	case strings.Contains(words[0], "/") && !isFixed(words[0]):
		r.fail(n, "give the program as a name on PATH or as an absolute path")
	case redact.Keys(line) != line:
		r.fail(n, "the command seems to hold a key, which any process could read there; have the server take it from a variable, and name that under `secrets`")
	}
	return words
}

func (r *reader) env(n *yaml.Node) map[string]string {
	env := map[string]string{}
	for _, p := range r.pairs(n) {
		env[r.variable(p.key)] = r.text(p.value)
		if setting := p.name + "=" + env[p.name]; redact.Keys(setting) != setting {
			r.fail(p.key, "%s seems to hold a key; name it under `secrets`, and enter it with `procura connect`", p.name)
		}
	}
	return env
}

func (r *reader) variable(n *yaml.Node) string {
	name := r.text(n)
	if !holdsOnly(name, "_") || redact.Keys(name) != name {
		r.fail(n, "expected only the name of a variable, such as API_KEY")
	}
	return name
}

// isFixed reports whether a path means the same in any working folder.
func isFixed(name string) bool {
	return filepath.IsAbs(name) || strings.HasPrefix(name, "/") || strings.HasPrefix(name, "~/")
}

func (r *reader) folders(n *yaml.Node) (names []string) {
	for _, item := range items(n) {
		if names = append(names, r.text(item)); !isFixed(item.Value) {
			r.fail(item, "%s must start with / or ~/", quote(item.Value))
		}
	}
	return names
}

// offers reads an MCP service's tools, prompts and resources. n is the service.
func (r *reader) offers(n *yaml.Node, s *Service, d *document) {
	sections := map[string][]pair{}
	for _, p := range r.pairs(n) {
		if slices.Contains([]string{"tools", "prompts", "resources", "pins"}, p.name) {
			sections[p.name] = r.pairs(p.value)
		}
	}
	pins := map[string]*yaml.Node{}
	for _, p := range sections["pins"] {
		pins[p.name] = p.value
	}
	for _, kind := range []action.OfferKind{action.OfferedTool, action.OfferedPrompt, action.OfferedResource} {
		for _, p := range sections[string(kind)+"s"] {
			r.named(p, string(kind))
			name := kind.ToolName(p.name)
			t := &Tool{Name: name, Scope: s.Name + ":" + name, Method: "MCP", Path: "/" + name, Offer: &Offer{Kind: kind, Name: p.name}}
			r.offer(p, t, pins[name], s, d)
			d.tools[s.Name][name] = t
		}
	}
}

// offer is [reader.tool] for an offer, whose arguments come from its pin.
func (r *reader) offer(p pair, t *Tool, pin *yaml.Node, s *Service, d *document) {
	before, known := len(r.faults), r.toolKeys(t, s, d)
	if t.Offer.Kind != action.OfferedTool {
		t.Effect = action.Read
	}
	if t.Offer.Kind == action.OfferedResource {
		known["uri"] = r.textTo(&t.Offer.Name)
	}
	found := r.fields(p.value, "the "+string(t.Offer.Kind)+" "+quote(p.name), known)
	if _, err := uritemplate.New(t.Offer.Name); t.Offer.Kind == action.OfferedResource && (found["uri"] == nil || err != nil && t.Offer.IsTemplate()) {
		r.fail(p.key, "the resource %s needs a `uri`, such as file:///notes/{name}", quote(p.name))
	}
	r.pinnedArgs(t, pin)
	if n := found["set"]; n != nil {
		r.offerSettings(n, t)
	}
	for _, key := range []string{"resource", "lookup"} {
		t.nameInTemplates(found[key])
	}
	if len(r.faults) == before {
		r.templates(t, s, d, found)
	}
	if len(r.faults) == before {
		r.rules(t, found)
	}
}

func (r *reader) pinnedArgs(t *Tool, n *yaml.Node) {
	var pinned struct {
		Schema    jsontext.Value `json:"inputSchema"`
		Arguments []struct {
			Name     string `json:"name"`
			Required bool   `json:"required"`
		} `json:"arguments"`
	}
	if t.Offer.Open = n == nil; n != nil {
		t.Offer.Pin = jsontext.Value(r.text(n))
		if t.Offer.Pin.Canonicalize() != nil || json.Unmarshal(t.Offer.Pin, &pinned) != nil {
			r.fail(n, "this is not a definition as `procura connect` writes it; remove it, and connect the service again")
		}
	}
	switch t.Offer.Kind {
	case action.OfferedResource:
		t.Args, t.Offer.Open = []Arg{{Name: "uri", Type: String, Required: t.Offer.IsTemplate()}}, false
	case action.OfferedPrompt:
		for _, a := range pinned.Arguments {
			t.Args = append(t.Args, Arg{Name: a.Name, Type: String, Required: a.Required})
		}
	case action.OfferedTool:
		root := readSchema(pinned.Schema)
		t.Args, t.Offer.Open = (&schemaReader{definitions: root.Definitions}).fields(&root, 0), root.open() || root.Properties == nil && root.Additional == nil
	}
	for i := range t.Args {
		t.Args[i].In = InBody
	}
}

func (r *reader) offerSettings(n *yaml.Node, t *Tool) {
	pairs := r.pairs(n)
	for _, p := range pairs {
		if findArg(t.Args, p.name) == nil && !t.Offer.Open || strings.Contains(p.name, ".") || t.Offer.Kind == action.OfferedResource {
			r.fail(p.key, "cannot set %s: name a whole argument of a tool or prompt%s", quote(p.name), Suggest(p.name, namesOf(t.Args)))
		}
		t.Args = slices.DeleteFunc(t.Args, func(a Arg) bool { return a.Name == p.name })
		t.Set = append(t.Set, Setting{Name: p.name, In: InBody})
	}
	r.setValues(t, pairs)
}

// nameInTemplates lets templates under n name arguments that no pin has declared
// yet, and notes each {name...}.
func (t *Tool) nameInTemplates(n *yaml.Node) {
	if n == nil {
		return
	}
	for _, inner := range n.Content {
		t.nameInTemplates(resolve(inner))
	}
	parts, _ := parseTemplate(n.Value) // templates reports it
	for _, p := range parts {
		if t.Offer.Pin == nil && p.name != "" && !strings.HasPrefix(p.name, "user.") && !slices.Contains(t.argNames(), p.name) {
			t.Args = append(t.Args, Arg{Name: p.name, In: InBody, Type: String})
		}
		if a := findArg(t.Args, p.name); a != nil && p.rest {
			a.Rest = true
		}
	}
}

// toolLookup reads "[SERVICE] TOOL?name={argument}", if the service speaks MCP.
func (r *reader) toolLookup(n *yaml.Node, name string, t *Tool, s *Service, d *document) (l LookupRule, ok bool) {
	words := strings.Fields(n.Value)
	if len(words) > 1 && d.services[words[0]] != nil {
		s, words = d.services[words[0]], words[1:]
	}
	if s.MCP == nil {
		return l, false
	}
	tool, query, _ := strings.Cut(strings.Join(words, " "), "?")
	r.placeholders(n, t, query)
	r.last = append(r.last, func() {
		target := d.tools[s.Name][tool]
		given, err := url.ParseQuery(query)
		if target == nil || target.Effect != action.Read || len(target.Set) > 0 || err != nil {
			r.fail(n, "a lookup on %s is written TOOL?name={argument}, and that tool must be listed with `effect: read` and no `set`", s.Name)
			return
		}
		for _, arg := range slices.Sorted(maps.Keys(given)) {
			if findArg(target.Args, arg) == nil && !target.Offer.Open {
				r.fail(n, "%s has no argument %s%s", tool, quote(arg), Suggest(arg, namesOf(target.Args)))
			}
		}
	})
	return LookupRule{Name: name, Service: s.Name, Path: "/" + tool, Query: query}, true
}
