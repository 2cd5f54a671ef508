package policy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Allow lists a request such as "GET /items?limit,page", as a new tool or by
// adding the parameters to the tool that has it. A new write takes any JSON
// body, and asks.
func (e *Editor) Allow(service, rule string) error {
	method, path, query, err := splitRequest(rule)
	var names []string
	if err == nil {
		names, err = queryNames(query)
	}
	if _, after, found := strings.Cut(path, "/:"); found && err == nil { // many APIs' docs write it so
		name, _, _ := strings.Cut(after, "/")
		err = fmt.Errorf("a placeholder is written {%s}, not :%[1]s", name)
	}
	if err != nil {
		return fmt.Errorf("cannot allow %s: %w", quote(rule), err)
	}
	if e.find("services", service) == nil {
		return fmt.Errorf("the policy has no service %s", quote(service))
	}
	at := func(keys ...string) []string { return append([]string{"services", service, "tools"}, keys...) }
	tool, listed := toolFor(e.find(at()...), method, path)
	if tool == "" {
		tool = toolName(method, path)
		for base, i := tool, 2; e.find(at(tool)...) != nil; i++ {
			tool = fmt.Sprintf("%s_%d", base, i)
		}
		e.Set(method+" "+path, at(tool, "request")...)
		if method != http.MethodGet && method != http.MethodHead {
			e.Set("*", at(tool, "body")...)
		}
	}
	if !slices.Contains(listed, "*") {
		e.addQuery(at(tool, "query"), slices.DeleteFunc(names, func(name string) bool { return slices.Contains(listed, name) }))
	}
	return nil
}

// toolFor returns the tool with that request, whatever its placeholders are
// called, and the parameters that its `request` lists.
func toolFor(tools *yaml.Node, method, path string) (name string, listed []string) {
	if tools == nil {
		return "", nil
	}
	want, _ := parseRoute(path)
	for _, p := range new(reader).pairs(tools) {
		i := keyIndex(p.value, "request")
		if i < 0 {
			continue
		}
		m, other, query, _ := splitRequest(p.value.Content[i+1].Value)
		r, _ := parseRoute(other)
		if m == method && slices.EqualFunc(r, want, func(a, b segment) bool {
			return a.prefix == b.prefix && a.suffix == b.suffix && a.rest == b.rest && (a.name == "") == (b.name == "")
		}) {
			listed, _ = queryNames(query)
			return p.name, listed
		}
	}
	return "", nil
}

// toolName makes get_items_id of GET /items/{id}.
func toolName(method, path string) string {
	words := strings.FieldsFunc(strings.ToLower(method+path), func(c rune) bool { return !isAlnum(c) })
	name := strings.Join(words, "_")
	return name[:min(len(name), 48)]
}

func (e *Editor) addQuery(at, names []string) {
	n := e.find(at...)
	switch {
	case len(names) == 0:
	case slices.Contains(names, "*"):
		e.Set("*", at...)
	case n != nil && n.Kind == yaml.MappingNode:
		for _, name := range names {
			if keyIndex(n, name) < 0 {
				n.Content = append(n.Content, stringNode(name), stringNode(string(String)))
			}
		}
	default:
		var all []string
		for _, item := range items(n) {
			all = append(all, item.Value)
		}
		for _, name := range names {
			if !slices.Contains(all, name) && !slices.Contains(all, "*") {
				all = append(all, name)
			}
		}
		e.Set(all, at...)
	}
}

// Drop takes away a tool, named as "TOOL", or one of its query's parameters,
// named as "TOOL?PARAMETER".
func (e *Editor) Drop(service, what string) error {
	name, parameter, one := strings.Cut(what, "?")
	at := func(keys ...string) []string { return append([]string{"services", service, "tools", name}, keys...) }
	request := e.find(at("request")...)
	if request == nil {
		return fmt.Errorf("the service %s has no tool %s", quote(service), quote(name))
	}
	if !one {
		e.Delete(at()...)
		return nil
	}
	if path, query, found := strings.Cut(request.Value, "?"); found {
		names, _ := queryNames(query) // the policy was checked
		names = slices.DeleteFunc(names, func(n string) bool { return n == parameter })
		request.Value = strings.TrimSuffix(path+"?"+strings.Join(names, ","), "?")
	}
	switch query := e.find(at("query")...); {
	case query == nil:
	case query.Kind == yaml.MappingNode:
		e.Delete(at("query", parameter)...)
	case query.Kind == yaml.SequenceNode:
		query.Content = slices.DeleteFunc(query.Content, func(n *yaml.Node) bool { return n.Value == parameter })
	case query.Value == parameter:
		e.Delete(at("query")...)
	}
	return nil
}
