package policy

import (
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// arguments reads a tool's request and all that goes into it.
func (r *reader) arguments(t *Tool, s *Service, found map[string]*yaml.Node) {
	n := found["request"]
	method, path, query, err := splitRequest(r.text(n))
	var names []string
	if err == nil {
		names, err = queryNames(query)
	}
	if err != nil {
		r.fail(n, "request: %v", err)
		return
	}
	t.Method, t.Path = method, path
	r.pathArgs(t, found)
	for _, name := range names {
		r.addArg(n, t, listedArg(name, InQuery))
	}
	if n := found["query"]; n != nil {
		r.placeArgs(n, t, InQuery)
	}
	if n := found["body"]; n != nil {
		r.body(n, t)
	}
	if n := found["set"]; n != nil {
		r.settings(n, t, s)
	}
}

func (r *reader) pathArgs(t *Tool, found map[string]*yaml.Node) {
	segments, _ := parseRoute(t.Path)
	for _, seg := range segments {
		if seg.name != "" {
			r.addArg(found["request"], t, Arg{Name: seg.name, In: InPath, Type: String, Required: true, Rest: seg.rest})
		}
	}
	inPath := func(n *yaml.Node, name string) *Arg {
		a := findArg(t.Args, name)
		if a == nil || a.Rest {
			r.fail(n, "the request's path has no {%s}%s", clip(name, maxName), Suggest(name, t.argNames()))
			return &Arg{}
		}
		return a
	}
	if n := found["path"]; n != nil {
		for _, p := range r.pairs(n) {
			inPath(p.key, p.name).Type = Type(r.choice(p.value, "type", "string", "int", "number", "bool"))
		}
	}
	for _, n := range items(found["slashes"]) {
		inPath(n, r.text(n)).Slashes = true
	}
}

func (r *reader) body(n *yaml.Node, t *Tool) {
	if n.Value == string(StreamBody) {
		t.Body = StreamBody
		return
	}
	t.Body = FieldsBody
	r.placeArgs(n, t, InBody)
	if t.open(InBody) {
		t.Body = AnyBody
	}
}

// placeArgs reads a list of names, which are strings, or names with types.
func (r *reader) placeArgs(n *yaml.Node, t *Tool, in Place) {
	if n.Kind != yaml.MappingNode {
		for _, item := range items(n) {
			r.addArg(item, t, listedArg(r.text(item), in))
		}
		return
	}
	for _, p := range r.pairs(n) {
		a := Arg{Name: p.name, In: in}
		r.argType(p.value, &a)
		if in == InQuery && a.Type == Object {
			r.fail(p.value, "a query parameter cannot be an object")
		}
		r.addArg(p.key, t, a)
	}
}

// listedArg returns the argument for a bare name. "*" takes a whole place.
func listedArg(name string, in Place) Arg {
	if name == "*" {
		return Arg{Name: string(in), In: in, Type: Any}
	}
	return Arg{Name: name, In: in, Type: String}
}

// argType reads "[required|optional] TYPE", "[TYPE]" or a mapping of fields.
func (r *reader) argType(n *yaml.Node, a *Arg) {
	switch {
	case n.Kind == yaml.SequenceNode && len(n.Content) == 1 && !a.List:
		a.List = true
		r.argType(resolve(n.Content[0]), a)
	case n.Kind == yaml.MappingNode:
		a.Type, a.Fields = Object, []Arg{}
		for _, p := range r.pairs(n) {
			field := Arg{Name: p.name}
			r.argType(p.value, &field)
			a.Fields = append(a.Fields, field)
		}
	case n.Kind == yaml.SequenceNode:
		r.fail(n, "a list has one plain type, such as [string]")
	default:
		word := r.text(n)
		word, a.Required = strings.CutPrefix(word, "required ")
		word, a.optional = strings.CutPrefix(word, "optional ")
		if inner, list := strings.CutPrefix(word, "["); list && !a.List {
			word, a.List = strings.TrimSuffix(inner, "]"), true
		}
		a.Type = Type(word)
		if types := []string{"string", "int", "number", "bool", "object"}; !slices.Contains(types, word) {
			r.fail(n, "unknown type %s; choose from %s, or a list such as [string]", quote(word), strings.Join(types, ", "))
		}
	}
}

func (r *reader) addArg(n *yaml.Node, t *Tool, a Arg) {
	if len(t.Args) == maxArgs {
		r.fail(n, "a tool may have up to %d arguments; \"*\" takes any", maxArgs)
		return
	}
	if a.Name == "*" || a.Type == Any && slices.ContainsFunc(t.Args, func(b Arg) bool { return b.In == a.In }) || t.open(a.In) {
		r.fail(n, "`%s` is either \"*\" alone or a list of names", a.In)
	} else if strings.Contains(a.Name, ",") {
		r.fail(n, "write several names as a list: [%s]", clip(a.Name, maxName))
	}
	r.unused(n, t, a.Name)
	t.Args = append(t.Args, a)
}

func (r *reader) unused(n *yaml.Node, t *Tool, name string) {
	if slices.Contains(t.argNames(), name) {
		r.fail(n, "%s names two arguments of this tool; rename the one in the path, or remove one", quote(name))
	}
}

func (r *reader) settings(n *yaml.Node, t *Tool, s *Service) {
	pairs := r.pairs(n)
	if len(pairs) > maxArgs {
		r.fail(n, "a tool may set up to %d values", maxArgs)
		return
	}
	for _, p := range pairs {
		place, name, _ := strings.Cut(p.name, ".")
		set := Setting{Name: name, In: Place(place)}
		switch a := findArg(t.Args, name); {
		case name == "" || !slices.Contains([]Place{InPath, InQuery, InBody, InHeader}, set.In):
			r.fail(p.key, "cannot set %s; write query.NAME, body.NAME, path.NAME or header.NAME", quote(p.name))
		case set.In == InPath && (a == nil || a.In != InPath):
			r.fail(p.key, "the request's path has no {%s}", clip(name, maxName))
		case set.In == InPath:
			t.Args = slices.DeleteFunc(t.Args, func(a Arg) bool { return a.Name == name })
		case set.In == InHeader:
			set.Name = http.CanonicalHeaderKey(name)
			r.header(p.key, set.Name, s)
		case set.In == InBody && (t.Body == StreamBody || strings.Contains(name, ".")):
			r.fail(p.key, "only a top-level field of a JSON body can be set")
		case set.In == InBody && t.Body == "":
			t.Body = FieldsBody
		}
		r.unused(p.key, t, set.Name)
		t.Set = append(t.Set, set)
	}
	r.setValues(t, pairs).requireRead()
}

// setValues reads the expression of each of a tool's settings.
func (r *reader) setValues(t *Tool, pairs []pair) *checker {
	c := &checker{reader: r, tool: t, early: true}
	for i, p := range pairs {
		t.Set[i].Value = c.expr(p.value, p.name, wantAny)
	}
	return c
}
