package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
)

// tool reads a tool in three passes, since each refers to the one before: its
// arguments, its templates, and its expressions.
func (r *reader) tool(p pair, s *Service, d *document) *Tool {
	t := &Tool{Name: p.name, Scope: s.Name + ":" + p.name}
	before := len(r.faults)
	known := r.toolKeys(t, s, d)
	maps.Copy(known, keys{
		"response": func(n *yaml.Node) { t.Stream = r.choice(n, "response", "json", "stream") == "stream" },
		"protocol": func(n *yaml.Node) { t.Protocol = Protocol(r.choice(n, "protocol", "git", "graphql")) },
		"headers":  func(n *yaml.Node) { t.Headers = r.headers(n, s) },
		"request":  nil, "path": nil, "slashes": nil, "query": nil, "body": nil,
	})
	found := r.fields(p.value, "the tool "+quote(p.name), known)
	if t.Stream && len(t.Mask) > 0 {
		r.fail(found["mask"], "a streamed reply cannot be masked; remove `mask` or `response: stream`")
	}
	if found["request"] == nil && len(r.faults) == before {
		r.fail(p.key, "the tool %s needs a `request`, such as GET /items", quote(p.name))
	}
	if len(r.faults) == before {
		r.arguments(t, s, found)
		r.protocol(t, found)
	}
	if len(r.faults) == before {
		r.templates(t, s, d, found)
	}
	if len(r.faults) == before {
		r.rules(t, found)
	}
	return t
}

// toolKeys returns the keys that a tool has on any kind of service.
func (r *reader) toolKeys(t *Tool, s *Service, d *document) keys {
	return keys{
		"description": r.textTo(&t.Description),
		"scope":       func(n *yaml.Node) { t.Scope = r.scope(n) },
		"effect":      func(n *yaml.Node) { t.Effect = action.Effect(r.choice(n, "effect", "read", "write")) },
		"mask":        func(n *yaml.Node) { t.Mask = r.fieldPaths(n) },
		"sensitive":   func(n *yaml.Node) { t.Sensitive = r.fieldPaths(n) },
		"instead":     func(n *yaml.Node) { t.Instead = r.instead(n, s, d) },

		"set": nil, "resource": nil, "lookup": nil,
		"when": nil, "ask": nil, "show": nil, "log": nil, "approver": nil,
	}
}

func (r *reader) scope(n *yaml.Node) string {
	scope := r.text(n)
	if strings.ContainsAny(scope, "*, \t\n") {
		r.fail(n, "a tool has one scope, with no `*`, comma or space, such as orders:read")
	}
	return scope
}

func (r *reader) fieldPaths(n *yaml.Node) []string {
	var paths []string
	for _, item := range items(n) {
		path := r.text(item)
		if slices.Contains(strings.Split(path, "."), "") || strings.ContainsAny(path, "[],*") || strings.HasPrefix(path, "$.") {
			r.fail(item, "%s is not a field; write names joined by dots, such as card.number (it matches at any depth, so lists need no index or `*`)", quote(path))
		}
		paths = append(paths, path)
	}
	return paths
}

func (r *reader) instead(n *yaml.Node, s *Service, d *document) []string {
	var names []string
	r.listTo(&names)(n)
	r.last = append(r.last, func() {
		for _, name := range names {
			service, tool, _ := strings.Cut(name, ".")
			if d.tools[s.Name][name] == nil && d.tools[service][tool] == nil {
				r.fail(n, "the service %s has no tool %s%s", s.Name, quote(name), suggestKey(r, name, d.tools[s.Name]))
			}
		}
	})
	return names
}

// splitRequest reads "get /items?limit,page". A final "*" is {rest...}.
func splitRequest(text string) (method, path, query string, err error) {
	words := strings.Fields(text)
	if len(words) < 2 || strings.Contains(words[1], "://") {
		return "", "", "", errors.New("expected a method and a path under the service's url, such as GET /items")
	}
	method = strings.ToUpper(words[0])
	if methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}; !slices.Contains(methods, method) {
		return "", "", "", fmt.Errorf("unknown method %s%s", quote(words[0]), Suggest(method, methods))
	}
	path, query, _ = strings.Cut(strings.Join(words[1:], " "), "?")
	path = "/" + strings.TrimPrefix(path, "/")
	if base, open := strings.CutSuffix(path, "/*"); open {
		path = base + "/{rest...}"
	}
	_, err = parseRoute(path)
	return method, path, query, err
}

// queryNames reads the "limit,page" of a request.
func queryNames(query string) ([]string, error) {
	if strings.Contains(query, "=") {
		return nil, errors.New("after `?`, list only the names of parameters, such as ?limit,page; a tool's `set` fixes a value")
	}
	return strings.FieldsFunc(query, func(c rune) bool { return c == ',' || c == '&' || c == ' ' }), nil
}

func (r *reader) templates(t *Tool, s *Service, d *document, found map[string]*yaml.Node) {
	if n := found["resource"]; n != nil {
		t.Resource = r.text(n)
		r.placeholders(n, t, t.Resource)
	}
	n := found["lookup"]
	if n == nil {
		return
	}
	if n.Kind != yaml.MappingNode {
		t.Lookups = []LookupRule{r.lookup(n, "", t, s, d)}
		return
	}
	for _, p := range r.pairs(n) {
		t.Lookups = append(t.Lookups, r.lookup(p.value, p.name, t, s, d))
	}
}

// lookup reads "[SERVICE] GET /path?query".
func (r *reader) lookup(n *yaml.Node, name string, t *Tool, s *Service, d *document) LookupRule {
	if l, ok := r.toolLookup(n, name, t, s, d); ok {
		return l
	}
	l, request := LookupRule{Name: name, Service: s.Name}, r.text(n)
	if words := strings.Fields(request); len(words) == 3 {
		l.Service, request = words[0], words[1]+" "+words[2]
	}
	method, path, query, err := splitRequest(request)
	switch {
	case d.services[l.Service] == nil:
		r.fail(n, "the policy has no service %s%s", quote(l.Service), suggestKey(r, l.Service, d.services))
	case err != nil:
		r.fail(n, "lookup: %v", err)
	case method != http.MethodGet || strings.ContainsAny(query, " #"):
		r.fail(n, "a lookup only reads; write [SERVICE] GET /path")
	default:
		l.Path, l.Query = path, query
		r.placeholders(n, t, path+"?"+query)
	}
	return l
}

// placeholders checks a template's names, and makes those arguments required.
func (r *reader) placeholders(n *yaml.Node, t *Tool, text string) {
	parts, err := parseTemplate(text)
	if err != nil {
		r.fail(n, "%v", err)
	}
	for _, part := range parts {
		a := findArg(t.Args, part.name)
		switch {
		case part.name == "" || strings.HasPrefix(part.name, "user.") || t.setting(part.name) != nil:
		case a == nil:
			r.fail(n, "{%s} is not an argument of this tool%s", part.name, Suggest(part.name, t.argNames()))
		case a.List || a.Type == Object || a.Type == Any:
			r.fail(n, "{%s} must be a string, a number or a bool", part.name)
		default:
			a.Required = true
		}
	}
}

func (r *reader) rules(t *Tool, found map[string]*yaml.Node) {
	c := &checker{reader: r, tool: t}
	if n := found["when"]; n != nil {
		t.When = c.conditions(n)
	}
	if t.Effect == "" && (t.Method == http.MethodGet || t.Method == http.MethodHead) {
		t.Effect = action.Read
	}
	t.Effect = cmp.Or(t.Effect, action.Write)
	t.Ask = &Expr{Name: "ask", Source: t.defaultAsk()}
	if n := found["ask"]; n != nil {
		t.Ask = c.expr(n, "ask", wantBool)
	} else if t.Protocol != "" {
		t.Ask = c.expr(stringNode(t.Ask.Source), "ask", wantBool)
	}
	if n := found["show"]; n != nil {
		t.Show = c.named(n, wantAny)
	}
	if n := found["log"]; n != nil {
		t.Log = c.named(n, wantAny)
	}
	if n := found["approver"]; n != nil {
		t.Approver = c.expr(n, "approver", wantString)
	}
	slices.SortFunc(c.reads, slices.Compare)
	t.Reads = slices.CompactFunc(c.reads, slices.Equal)
	c.requireRead()
}
