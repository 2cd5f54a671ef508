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

// nowhere stands for each service's address.
const nowhere = "https://service.invalid"

// policy returns a policy's YAML with its tools and rules, and without its
// comments, its users, and how anything is reached.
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
	if serviceKey(path) == "mcp" { // a local server too becomes one at an address
		return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "url"}, {Kind: yaml.ScalarNode, Value: nowhere}}}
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
			if decides(under) {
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

// decides reports whether replaying needs a key. Sections and a service's settings
// are listed by what stays, so that a new one is private until it is added here.
func decides(path []string) bool {
	switch {
	case len(path) == 1:
		return slices.Contains([]string{"version", "services", "roles", "agents", "limits", "shell"}, path[0])
	case serviceKey(path) != "":
		return slices.Contains([]string{"url", "mcp", "read_only", "headers", "tools", "prompts", "resources", "pins"}, path[2])
	}
	return len(path) != 3 || path[0] != "agents" || path[2] != "write"
}

func (d *disguise) scalar(text string, path []string, literal *regexp.Regexp) string {
	switch {
	case len(path) == 0: // a key
		return text
	case serviceKey(path) == "url":
		return nowhere
	case serviceKey(path) != "" || path[len(path)-1] == "description":
		return d.text(text)
	}
	return literal.ReplaceAllStringFunc(text, func(s string) string { return d.replace(redact.Keys(s)) })
}
