package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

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
