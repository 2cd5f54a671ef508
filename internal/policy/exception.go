package policy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
)

// Exception makes the narrowest edit that lifts a logged refusal, and says what
// it allows. Its error says why no edit should. What the agent wrote enters the
// policy only as a literal: never as a pattern or an expression.
func (e *Editor) Exception(p *Policy, in *Input, refusal action.Decision) (about string, err error) {
	call, t := in.Call, p.tool(in.Call)
	switch {
	case refusal.Code == action.NotListed && t == nil && in.Unmatched != nil:
		return e.listRequest(call, in.Unmatched)
	case refusal.Code == action.NotListed && t != nil:
		return e.listParameter(call, t, refusal.Reason)
	case refusal.Code == action.NotPermitted && t != nil:
		return e.exceptRule(in, t, refusal.Rule)
	case refusal.Code == action.OutOfScope:
		return e.raiseCeiling(p, in)
	}
	return "", fmt.Errorf("no rule of a tool refused this: %s", refusal.Reason)
}

func (e *Editor) listRequest(call Call, request *Unmatched) (string, error) {
	if !holdsOnly(call.Resource, "/-._~@+=,") {
		return "", errors.New("its path has characters that a rule could read as a pattern: list the request by hand")
	}
	rule := request.Method + " " + call.Resource
	tools := func() *yaml.Node { return e.find("services", call.Service, "tools") }
	if listed, _ := toolFor(tools(), request.Method, call.Resource); listed != "" {
		return "", errors.New("the policy lists this request by now")
	}
	if err := e.Allow(call.Service, rule); err != nil {
		return "", err
	}
	if request.Method == http.MethodGet || request.Method == http.MethodHead {
		return "Lists exactly " + rule + ", with no parameters.", nil
	}
	if name, _ := toolFor(tools(), request.Method, call.Resource); !request.More {
		e.Delete("services", call.Service, "tools", name, "body")
	}
	return "Lists exactly " + rule + ". Each such call waits for approval.", nil
}

func (e *Editor) listParameter(call Call, t *Tool, reason string) (string, error) {
	_, rest, _ := strings.Cut(reason, "does not list the argument ")
	quoted, _ := strconv.QuotedPrefix(rest)
	name, _ := strconv.Unquote(quoted)
	if !holdsOnly(name, "-._[]") || t.Body != "" || t.Offer != nil || t.Effect != action.Read {
		return "", fmt.Errorf("%s: change the tool %s by hand, since the log does not keep where the argument goes", reason, t.Name)
	}
	e.addQuery(append(t.At(call.Service), "query"), []string{name})
	return fmt.Sprintf("Lets %s take the parameter %s.", t.Name, name), nil
}

func (e *Editor) exceptRule(in *Input, t *Tool, rule string) (string, error) {
	i := slices.IndexFunc(t.When, func(x *Expr) bool { return x.Name == rule })
	if i < 0 || isAltered(in.Call.Args) {
		return "", errors.New("its record was not found, or the log does not keep its arguments, so no exception can be made for it alone")
	}
	user := in.Chain[0].User
	var fields []string
	for name, value := range fieldsOf(in.Call.Args) { // JSON's values are CEL's too
		if t.setting(name) != nil {
			value = fmt.Appendf(nil, "args[%q]", name) // whatever the gate sets
		}
		fields = append(fields, fmt.Sprintf("%q: %s", name, value))
	}
	slices.Sort(fields)
	exception := fmt.Sprintf("user.id == %q && user.issuer == %q && args == {%s}", user.ID, user.Issuer, strings.Join(fields, ", "))

	n := e.find(append(t.At(in.Call.Service), "when")...)
	switch n.Kind {
	case yaml.MappingNode:
		n = n.Content[keyIndex(n, rule)+1]
	case yaml.SequenceNode:
		n = n.Content[i]
	}
	replace(n, *stringNode(fmt.Sprintf("(%s) || (%s)", strings.TrimSpace(t.When[i].Source), exception)))
	return fmt.Sprintf("The rule %s refused this. The exception holds only for %s, with exactly these arguments.", rule, user.ID), nil
}

func (e *Editor) raiseCeiling(p *Policy, in *Input) (string, error) {
	call := in.Call
	if err := in.Chain.Covers(call.Service, call.Scope, call.Resource); err != nil {
		return "", fmt.Errorf("%w, and no policy widens a grant: make a new one, or let the agent ask with `procura request --scope %s`", err, call.Scope)
	}
	name := in.Chain[len(in.Chain)-1].Agent
	agent, listed := p.Agents[name]
	if p.Agents == nil || agent.Scopes.Match(call.Scope) || !holdsOnly(call.Scope, ":-._/") {
		return "", errors.New("a role or a sub-agent's limit refused this, and widening it would reach further than this action")
	}
	if !listed {
		e.Set([]string{call.Service}, "agents", name, "services")
	}
	e.Set(append(slices.Clone(agent.Scopes), call.Scope), "agents", name, "scopes")
	return fmt.Sprintf("Lets the agent %s hold the scope %s.", name, call.Scope), nil
}
