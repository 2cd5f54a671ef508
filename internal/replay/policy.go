package replay

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
)

// quoted matches a string in a rule.
const quoted = `"[^"]*"|'[^']*'`

// policy returns a policy's YAML with its tools and rules, and without its
// comments, its users, and where its services are.
func (d *disguise) policy(p *policy.Policy) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(p.YAML(), &doc); err != nil {
		return nil, err
	}
	return yaml.Marshal(d.node(doc.Content[0], nil, regexp.MustCompile(quoted)))
}

// node copies a node, with aliases written out. path holds the keys above it.
func (d *disguise) node(n *yaml.Node, path []string, literal *regexp.Regexp) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return d.node(n.Alias, path, literal)
	}
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Style: n.Style, Value: n.Value}
	switch n.Kind {
	case yaml.ScalarNode:
		out.Value = d.scalar(n.Value, path, literal)
	case yaml.SequenceNode:
		for _, item := range n.Content {
			out.Content = append(out.Content, d.node(item, path, literal))
		}
	default:
		for pair := range slices.Chunk(n.Content, 2) {
			under := path
			if pair[0].Value != "<<" {
				under = append(slices.Clip(path), pair[0].Value)
			}
			if !isPrivate(under) {
				out.Content = append(out.Content, d.node(pair[0], nil, literal), d.node(pair[1], under, literal))
			}
		}
	}
	return out
}

func serviceKey(path []string) string {
	if len(path) == 3 && path[0] == "services" {
		return path[2]
	}
	return ""
}

// isPrivate reports whether a key tells of people or places, and decides nothing.
func isPrivate(path []string) bool {
	return slices.Equal(path, []string{"users"}) || slices.Equal(path, []string{"notify"}) ||
		len(path) == 3 && path[0] == "agents" && path[2] == "write" ||
		slices.Contains([]string{"ca", "login", "oauth", "per_user", "env"}, serviceKey(path))
}

func (d *disguise) scalar(text string, path []string, literal *regexp.Regexp) string {
	switch {
	case len(path) == 0: // a key
		return text
	case serviceKey(path) == "url":
		return "https://service.invalid"
	case serviceKey(path) == "auth":
		return "none"
	case serviceKey(path) != "" || path[len(path)-1] == "description":
		return d.text(text)
	}
	return literal.ReplaceAllStringFunc(text, func(s string) string { return d.replace(redact.Keys(s)) })
}
