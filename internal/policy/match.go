package policy

import (
	"bytes"
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// Limits on what an agent sends.
const (
	// MaxBody is the most JSON that a request or a call may carry.
	MaxBody = 8 << 20
	// MaxSpooled is the longest streamed body that an approval can cover.
	MaxSpooled = 2 << 30
	maxQuery   = 64 << 10
)

// A binding is a tool with the arguments that the agent gave it.
type binding struct {
	tool *Tool
	args values
	// claimed holds what the agent's path has where the gate sets the value.
	claimed map[string]string
}

// Match is the first half of step 2. It finds the action's tool, by name or by
// method and path, checks the arguments, and builds the request from them. On a
// refusal, the Call holds what was known by then.
func (p *Policy) Match(a *action.Action, chain grant.Chain, now time.Time) (Call, *Request, *action.Problem) {
	call := Call{Kind: cmp.Or(a.Kind, action.HTTP), Door: a.Door, Service: clip(a.Service, maxName), Tool: clip(a.Tool, maxName)}
	if a.Tool == "" {
		call.Resource = clip(a.Path, 1024)
	}
	if a.Flaw != nil {
		return call, nil, a.Flaw
	}
	if a.Tunnel != nil {
		problem := matchTunnel(a.Tunnel, &call)
		return call, nil, problem
	}
	if call.IsShell() {
		problem := p.matchShell(a, &call)
		return call, nil, problem
	}
	s, problem := p.Service(a.Service)
	if problem != nil {
		return call, nil, problem
	}
	// What the gate sets comes from the first grant: an agent chose the rest.
	first := &Input{Chain: chain[max(len(chain)-1, 0):], Now: now}
	if s.MCP != nil {
		req, problem := p.matchOffer(s, a, first, &call)
		return call, req, problem
	}
	call.Kind = action.HTTP // whichever door it came through
	var b binding
	if a.Tool != "" {
		b, problem = s.bindCall(a)
	} else {
		b, problem = s.bindRequest(a)
	}
	if b.tool != nil {
		call.Tool, call.Scope, call.Effect = b.tool.Name, b.tool.Scope, b.tool.Effect
	}
	if problem != nil {
		return call, nil, problem
	}
	v := &vars{policy: p, tool: b.tool, in: first, args: b.args}
	req, problem := v.build(s, a, b.claimed, &call)
	return call, req, problem
}

func (s *Service) bindCall(a *action.Action) (b binding, problem *action.Problem) {
	if b.tool = s.Tool(a.Tool); b.tool == nil {
		return b, action.Problemf(action.NotListed, "the service %s has no tool %s%s", s.Name, quote(a.Tool), Suggest(a.Tool, s.toolNames()))
	}
	if len(a.Args) > MaxBody {
		return b, invalid("the arguments may take up to %d MiB", MaxBody>>20)
	}
	if string(a.Args) == "null" { // how some MCP clients say "none"
		b.args = values{}
	} else if b.args, problem = decodeObject(a.Args, "the argument list"); problem != nil {
		return b, problem
	}
	return b, b.check()
}

func (s *Service) bindRequest(a *action.Action) (binding, *action.Problem) {
	texts, err := splitPath(a.Path)
	if err != nil {
		return binding{}, invalid("%v", err)
	}
	method := strings.ToUpper(a.Method)
	entries := s.routesTo(method, texts)
	if len(entries) == 0 {
		return binding{}, action.Problemf(action.NotListed, "the policy does not list %s for %s; `procura instructions %s` shows what it does", quote(method+" "+a.Path), s.Name, s.Name)
	}
	var fitting []binding
	var refused binding
	var problem *action.Problem
	for _, e := range entries {
		b := binding{tool: e.decode(), args: values{}}
		if b.tool == nil {
			return binding{}, action.Problemf(action.Unavailable, "%v", errDamaged)
		}
		if p := b.read(s, e.route, texts, a); p == nil {
			fitting = append(fitting, b)
		} else if problem == nil {
			refused, problem = b, p
		}
	}
	switch len(fitting) {
	case 0:
		return refused, problem
	case 1:
		return fitting[0], nil
	}
	return binding{}, invalid("this request fits both %s and %s; name the tool, with `procura call`", fitting[0].tool.Name, fitting[1].tool.Name)
}

func (b *binding) read(s *Service, r route, texts []string, a *action.Action) *action.Problem {
	if problem := b.readPath(r, texts); problem != nil {
		return problem
	}
	if problem := b.readQuery(s, a.Query); problem != nil {
		return problem
	}
	if problem := b.readBody(a.Body); problem != nil {
		return problem
	}
	return b.check()
}

func (b *binding) readPath(r route, texts []string) (problem *action.Problem) {
	for i, seg := range r {
		if seg.name == "" {
			continue
		}
		text := seg.value(texts[i])
		if seg.rest {
			if slices.ContainsFunc(texts[i:], hasSlash) {
				return invalid("the path cannot hold an encoded slash")
			}
			text = strings.Join(texts[i:], "/")
		}
		if a := findArg(b.tool.Args, seg.name); a == nil {
			if b.claimed == nil {
				b.claimed = map[string]string{}
			}
			b.claimed[seg.name] = text
		} else if b.args[seg.name], problem = a.fromText(text); problem != nil {
			return problem
		}
	}
	return nil
}

func (b *binding) readQuery(s *Service, raw string) (problem *action.Problem) {
	if raw == "" {
		return nil
	}
	if len(raw) > maxQuery {
		return invalid("a query may take up to %d KiB", maxQuery>>10)
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return invalid("the query is not escaped properly: %v", err)
	}
	if key, ok := strings.CutPrefix(s.Auth, "query:"); ok {
		delete(query, key) // an SDK's placeholder, or somebody else's key
	}
	if b.tool.open(InQuery) {
		b.args[string(InQuery)], problem = encode(query)
		return problem
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		a := findArg(b.tool.Args, name)
		if a == nil || a.In != InQuery {
			return b.tool.unlisted(name, InQuery)
		}
		if b.args[name], problem = a.fromText(query[name]...); problem != nil {
			return problem
		}
	}
	return nil
}

func (b *binding) readBody(body *action.Body) *action.Problem {
	if b.tool.Body == StreamBody {
		return nil
	}
	tooLarge := func() *action.Problem { return invalid("a body may take up to %d MiB", MaxBody>>20) }
	if body != nil && body.Length > MaxBody {
		return tooLarge()
	}
	data, whole, err := body.Peek(MaxBody)
	switch data = bytes.TrimSpace(data); {
	case err != nil:
		return invalid("reading the body: %v", err)
	case !whole:
		return tooLarge()
	case len(data) == 0:
		return nil
	case b.tool.Body == AnyBody:
		var v jsontext.Value
		if err := json.Unmarshal(data, &v); err != nil {
			return badJSON("the body", err)
		}
		b.args[string(InBody)] = v
		return nil
	}
	fields, problem := decodeObject(data, "the body")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if a := findArg(b.tool.Args, name); a == nil || a.In != InBody {
			return b.tool.unlisted(name, InBody)
		}
		b.args[name] = fields[name]
	}
	return problem
}

func (t *Tool) unlisted(name string, in Place) *action.Problem {
	if t.setting(name) != nil {
		return setByGate(name)
	}
	return unlisted(name, t.argsIn(in))
}

func setByGate(name string) *action.Problem {
	return action.Problemf(action.NotListed, "the gate supplies %s; a caller cannot pass it", quote(name))
}

// check is where a request and a call by name meet.
func (b *binding) check() *action.Problem {
	t := b.tool
	if t.Offer != nil {
		return b.checkOffer()
	}
	for _, s := range t.Set {
		if b.args[s.Name] != nil {
			return setByGate(s.Name)
		}
	}
	ruled := func(name string) bool { return t.readsUnder("args", name) != nil }
	if problem := checkFields(t.Args, b.args, ruled); problem != nil {
		return problem
	}
	if t.open(InQuery) && b.args[string(InQuery)] != nil {
		if problem := b.checkOpenQuery(ruled(string(InQuery))); problem != nil {
			return problem
		}
	}
	if body := b.args[string(InBody)]; t.Body == AnyBody && (body.Kind() == '{' || t.sets(InBody)) {
		fields, problem := decodeObject(body, "the body")
		return cmp.Or(problem, t.checkOpenNames(fields, InBody))
	}
	return nil
}

// checkOpenQuery makes each parameter a string. One that is repeated stays a
// list, unless rules read the query: they would call it unequal to any string.
func (b *binding) checkOpenQuery(ruled bool) *action.Problem {
	given, problem := decodeObject(b.args[string(InQuery)], "the query")
	if problem = cmp.Or(problem, b.tool.checkOpenNames(given, InQuery)); problem != nil {
		return problem
	}
	query := map[string]any{}
	for name, v := range given {
		switch texts, ok := textsOf(v); {
		case !ok || len(texts) == 0:
			return invalid("the parameter %s must be a string, a number or a bool", quote(name))
		case len(texts) == 1:
			query[name] = texts[0]
		case ruled:
			return invalid("the parameter %s is given more than once", quote(name))
		default:
			query[name] = texts
		}
	}
	b.args[string(InQuery)], problem = encode(query)
	return problem
}

// checkOpenNames refuses the names that a service could take for one that the
// gate sets or that a rule reads, or for a change of method.
func (t *Tool) checkOpenNames(given values, in Place) *action.Problem {
	reads := t.readsUnder("args", string(in))
	for name := range given {
		plain := plainName(name)
		if strings.EqualFold(plain, "_method") {
			return action.Problemf(action.NotListed, "%s would change the method", quote(name))
		}
		for _, path := range reads {
			if len(path) > 0 && name != path[0] && within(plain, plainName(path[0])) {
				return invalid("%s could be taken for %s; spell it that way", quote(name), quote(path[0]))
			}
		}
		for _, s := range t.Set {
			set := plainName(s.Name)
			if s.In != InPath && s.In != InHeader && (within(plain, set) || s.In == in && within(set, plain)) {
				return setByGate(name)
			}
		}
	}
	return nil
}

// plainName spells a[b], a.b and "a b" alike, as some web frameworks do.
func plainName(name string) string {
	return strings.Map(func(c rune) rune {
		switch c {
		case '.', ' ':
			return '_'
		case ']':
			return -1
		}
		return c
	}, strings.ToLower(strings.ToUpper(strings.TrimSpace(name))))
}

// within reports whether name is outer, or one of its entries: outer[…].
func within(name, outer string) bool { return name == outer || strings.HasPrefix(name, outer+"[") }

func (t *Tool) sets(in Place) bool {
	return slices.ContainsFunc(t.Set, func(s Setting) bool { return s.In == in })
}
