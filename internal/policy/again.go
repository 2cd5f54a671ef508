package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

// Again decides once more an input that was logged under the policy then. The
// log keeps only what that policy read, so the error says what p needs and
// cannot have. It never guesses.
func (p *Policy) Again(then *Policy, logged *Input) (action.Decision, error) {
	in := *logged
	if problem := in.Chain.Check(in.Now); problem != nil {
		return action.Refuse(problem.Code, problem.Detail), nil
	}
	var mismatch *action.Problem
	if p != then && in.Call.Service != action.Shell && !in.Call.IsTunnel() {
		var err error
		if mismatch, err = p.rematch(then, &in); err != nil {
			return action.Decision{}, err
		}
	}
	if slices.Contains(in.Withheld, "resource") {
		return action.Decision{}, errors.New("the resource was withheld from the log")
	}
	if refusal, ok := p.beforeRules(&in, mismatch); !ok {
		return refusal, nil
	}
	if len(in.Withheld) > 0 {
		return action.Decision{}, fmt.Errorf("%s was withheld from the log", strings.Join(in.Withheld, " and "))
	}
	if t := p.tool(in.Call); p != then && t != nil {
		_, lookedUp := then.beforeRules(logged, nil)
		if err := t.lacks(then.tool(logged.Call), logged, lookedUp); err != nil {
			return action.Decision{}, err
		}
	}
	return p.Decide(&in), nil
}

// beforeRules is the gate's steps 1 and 2, on what the log kept of them.
func (p *Policy) beforeRules(in *Input, mismatch *action.Problem) (refusal action.Decision, ok bool) {
	c := &in.Call
	if in.frozen(c.Service, c.Tool, c.Scope, c.Effect) {
		return action.Refuse(action.Frozen, "the owner had frozen it"), false
	}
	if problem := cmp.Or(in.Chain.UsedUp(), mismatch); problem != nil {
		return action.Refuse(problem.Code, problem.Detail), false
	}
	return p.Permits(in)
}

// rematch replaces the input's call by the one that p would make of the action.
func (p *Policy) rematch(then *Policy, in *Input) (*action.Problem, error) {
	old := in.Call
	a := &action.Action{Kind: old.Kind, Door: old.Door, Service: old.Service, Tool: old.Tool}
	whole := !isAltered(old.Args)
	switch t := then.tool(old); {
	case in.Unmatched != nil:
		a.Tool, a.Method, a.Path, whole = "", in.Unmatched.Method, old.Resource, !in.Unmatched.More
	case t == nil || len(old.Args) == 0:
		whole = false
	case t.Protocol == Git: // the log keeps what was read in the body, and not the body
		now := p.tool(old)
		if now == nil || now.Protocol != Git || now.Path != t.Path || now.Resource != t.Resource || len(now.Set) > 0 {
			return nil, errors.New("the log does not keep git's request, and its tool has changed")
		}
		in.Call.Scope = now.Scope
		return nil, nil
	default:
		a.Args = t.AgentArgs(old)
		if _, r, _ := then.Match(a, in.Chain, in.Now); r != nil && old.Kind == action.HTTP && p.tool(old) == nil {
			// The tool is gone or renamed, and a request does not name it.
			a.Tool, a.Method, a.Path, a.Query, a.Body = "", r.Method, r.Path, r.Query, action.BodyOf(r.Body)
		}
	}
	call, _, problem := p.Match(a, in.Chain, in.Now)
	if !whole && p.tool(call) != nil && (problem != nil || len(old.Args) == 0 || strings.Contains(call.Resource, masked)) {
		return nil, errors.New("the log does not keep all of its arguments")
	}
	in.Call = call
	return problem, nil
}

// isAltered reports whether Logged may have masked or cut something in a value.
func isAltered(value jsontext.Value) bool {
	return bytes.Contains(value, []byte(masked)) || bytes.Contains(value, []byte(` bytes)"`))
}

// lacks returns an error if the tool reads anything that was not logged for old,
// which may be nil.
func (t *Tool) lacks(old *Tool, logged *Input, lookedUp bool) error {
	if old == nil {
		old = &Tool{}
	}
	for _, l := range t.Lookups {
		missing := len(logged.Records[l.Name]) == 0
		if !lookedUp || len(logged.Call.Args) == 0 || !slices.Contains(old.Lookups, l) || missing && len(t.Lookups) < len(old.Lookups) {
			return fmt.Errorf("the lookup %s was not made at the time", l.Path)
		}
		if missing {
			return nil // it is refused before any rule
		}
	}
	args := fieldsOf(logged.Call.Args)
	for _, path := range t.Reads {
		kept := slices.ContainsFunc(old.readsUnder(path...), func(rest []string) bool { return len(rest) == 0 })
		switch {
		case kept || slices.Equal(path, []string{"session", "id"}):
		case path[0] == "record" || path[0] == "session",
			path[0] == "args" && (len(path) == 1 && isAltered(logged.Call.Args) || len(path) > 1 && isAltered(args[path[1]])):
			return fmt.Errorf("the log does not keep %s, which no rule read at the time", strings.Join(path, "."))
		}
	}
	return nil
}

// AgentArgs returns a call's arguments without those that the gate set.
func (t *Tool) AgentArgs(c Call) jsontext.Value {
	args := fieldsOf(c.Args)
	for _, s := range t.Set {
		delete(args, s.Name)
	}
	for _, a := range t.Protocol.args() {
		delete(args, a.Name)
	}
	given, _ := encode(args) // they were JSON before
	return given
}
