package policytest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
)

func (l *loader) needExpect(s *Step) {
	if s.Expect == "" {
		l.fail(s.Line, "say what to `expect`: allow, ask or deny")
	}
}

// checkAction refuses what would be denied for being misspelt, and so pass for
// the wrong reason.
func (l *loader) checkAction(s *Step, p *policy.Policy) {
	l.checkWho(s, p)
	l.checkRecords(s.Line, s.Records)
	l.checkWant(s)
	switch {
	case s.Command != "" && s.Tool == "" && s.Request == "" && s.Args == nil && s.Body == nil:
	case s.Command == "" && s.Tool != "" && s.Request == "" && s.Body == nil:
		l.checkTool(s, p)
	case s.Command == "" && s.Request != "" && s.Tool == "" && s.Args == nil:
		if s.Code != action.UnknownService {
			l.checkRequest(s.Line, s.Request, p)
		}
	default:
		l.fail(s.Line, "say what is done: `tool` with its `args`, `request` with its `body`, or `command`")
	}
}

func (l *loader) checkWho(s *Step, p *policy.Policy) {
	switch agents := slices.Sorted(maps.Keys(p.Agents)); {
	case s.User == "":
		l.fail(s.Line, "say which `user` acts, here or under `defaults`")
	case s.Agent != "":
	case len(agents) == 0:
		s.Agent = "agent"
	case len(agents) == 1:
		s.Agent = agents[0]
	default:
		l.fail(s.Line, "say which `agent` acts, here or under `defaults`: %s", strings.Join(agents, ", "))
	}
}

func (l *loader) checkWant(s *Step) {
	for path := range s.Entry {
		if field, _, _ := strings.Cut(path, "."); !slices.Contains(lineFields(), field) {
			l.fail(s.Line, "an entry has no field %q%s", field, policy.Suggest(field, lineFields()))
		}
	}
	patterns := []any{s.Entry, s.Shows, s.Reply, s.Sent, s.Log}
	if err := checkPattern(patterns); err != nil {
		l.fail(s.Line, "%v", err)
	}
	// A misspelt field would make `$none` pass whatever happened.
	for _, list := range []struct {
		key     string
		pattern any
		fields  []string
	}{{"log", s.Log, lineFields()}, {"sent", s.Sent, []string{"request", "body", "user"}}} {
		for _, field := range itemFields(list.pattern) {
			if !slices.Contains(list.fields, field) {
				l.fail(s.Line, "what `%s` lists has no field %q%s", list.key, field, policy.Suggest(field, list.fields))
			}
		}
	}
}

// lineFields lists the fields of a line of the log.
var lineFields = sync.OnceValue(func() (names []string) {
	for f := range reflect.TypeFor[audit.Line]().Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
})

// checkTool spells the tool out as SERVICE.TOOL.
func (l *loader) checkTool(s *Step, p *policy.Policy) {
	var found []namedTool
	var known []string
	for _, service := range p.Services() {
		if t := cmp.Or(service.Tool(strings.TrimPrefix(s.Tool, service.Name+".")), service.Tool(s.Tool)); t != nil {
			found = append(found, namedTool{service.Name, t})
		}
	}
	switch {
	case len(found) == 1:
		s.Tool, s.service, s.tool = found[0].id(), found[0].service, found[0].Name
		s.Args = typed(s.Args, found[0].Tool, s.Code != action.InvalidRequest)
	case len(found) > 1:
		l.fail(s.Line, "several services have a tool %q; write %s or %s", s.Tool, found[0].id(), found[1].id())
	case s.Code == action.NotListed && strings.Contains(s.Tool, "."):
		s.service, s.tool, _ = strings.Cut(s.Tool, ".")
	default:
		for _, t := range toolsOf(p) {
			known = append(known, t.Name)
			if strings.Contains(s.Tool, ".") {
				known[len(known)-1] = t.id()
			}
		}
		l.fail(s.Line, "the policy has no tool %q%s", s.Tool, policy.Suggest(s.Tool, known))
	}
}

// typed returns the arguments without those set to null. If lenient, it lets
// `order: 1001` stand for the text "1001".
func typed(args map[string]any, tool *policy.Tool, lenient bool) map[string]any {
	args = maps.Clone(args)
	maps.DeleteFunc(args, func(_ string, value any) bool { return value == nil })
	for _, a := range tool.Args {
		if whole, ok := args[a.Name].(int64); ok && lenient && a.Type == policy.String {
			args[a.Name] = strconv.FormatInt(whole, 10)
		}
	}
	return args
}

// checkRequest checks "SERVICE METHOD /path".
func (l *loader) checkRequest(line policy.SourceLine, request string, p *policy.Policy) (method string) {
	a := requestOf(request)
	if a.Method == "" || request != a.Service+" "+a.Method+" "+strings.Fields(request)[2] || !strings.HasPrefix(a.Path, "/") {
		l.fail(line, "%q is not a request; write SERVICE METHOD /path, such as shop GET /orders/1001", request)
	} else if _, problem := p.Service(a.Service); problem != nil {
		l.fail(line, "%v", problem)
	}
	return a.Method
}

func (l *loader) checkRecords(line policy.SourceLine, records Records) {
	for _, request := range slices.Sorted(maps.Keys(records)) {
		l.checkRequest(line, request, l.policy)
	}
}

// requestOf reads "SERVICE METHOD /path?query". Anything else gives no method.
func requestOf(request string) *action.Action {
	a := &action.Action{Kind: action.HTTP, Door: door}
	if words := strings.Fields(request); len(words) >= 3 {
		a.Service, a.Method = words[0], strings.ToUpper(words[1])
		a.Path, a.Query, _ = strings.Cut(words[2], "?")
	}
	return a
}

// A namedTool is a tool with its service's name.
type namedTool struct {
	service string
	*policy.Tool
}

func (t namedTool) id() string { return t.service + "." + t.Name }

func toolsOf(p *policy.Policy) (tools []namedTool) {
	for _, s := range p.Services() {
		for _, t := range s.Tools() {
			tools = append(tools, namedTool{s.Name, t})
		}
	}
	return tools
}
