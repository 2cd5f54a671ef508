package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Editor changes a policy's document in place, so that comments and the
// parts that it does not touch are kept.
type Editor struct {
	root *yaml.Node
	err  error
}

// Edit returns the policy that results from the changes, checked like any other.
func (p *Policy) Edit(change func(*Editor) error) (*Policy, error) {
	const name = "policy"
	tree, err := policyFile.parse(name, p.text)
	if err != nil {
		return nil, err
	}
	// An edit must not reach other places through an anchor that they share.
	tree = expand(tree)
	e := &Editor{root: tree.Content[0]}
	if err := errors.Join(change(e), e.err); err != nil {
		return nil, err
	}
	text, err := EncodeYAML(tree)
	if err != nil {
		return nil, err
	}
	next, err := Parse(name, text, nil)
	if f, ok := errors.AsType[fault](err); ok { // its line is that of a text which nobody has seen
		return nil, f
	}
	return next, err
}

// expand returns a copy of a checked tree, with no alias or merge left in it.
func expand(n *yaml.Node) *yaml.Node {
	c := *resolve(n)
	c.HeadComment, c.LineComment, c.FootComment = n.HeadComment, n.LineComment, n.FootComment
	children := c.Content
	if c.Kind == yaml.MappingNode && slices.ContainsFunc(children, func(k *yaml.Node) bool { return k.ShortTag() == "!!merge" }) {
		children = nil
		for _, p := range new(reader).pairs(&c) {
			children = append(children, p.key, p.value)
		}
	}
	c.Anchor, c.Content = "", nil
	for _, child := range children {
		c.Content = append(c.Content, expand(child))
	}
	return &c
}

// keyIndex returns the position of a key in a mapping's content, or -1.
func keyIndex(n *yaml.Node, key string) int {
	for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// At returns the path of a tool in the document. An MCP server's prompts and
// resources have sections of their own.
func (t *Tool) At(service string) []string {
	if t.Offer == nil {
		return []string{"services", service, "tools", t.Name}
	}
	return []string{"services", service, string(t.Offer.Kind) + "s", strings.TrimPrefix(t.Name, t.Offer.Kind.ToolName(""))}
}

// find returns the value at path, or nil.
func (e *Editor) find(path ...string) *yaml.Node {
	n := e.root
	for _, key := range path {
		i := keyIndex(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

// Set puts a value at path, and makes the mappings on the way.
func (e *Editor) Set(value any, path ...string) {
	var fresh yaml.Node
	if err := fresh.Encode(value); err != nil {
		e.err = errors.Join(e.err, fmt.Errorf("setting %s: %w", strings.Join(path, "."), err))
		return
	}
	n := e.root
	for _, key := range path {
		if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
			replace(n, yaml.Node{Kind: yaml.MappingNode})
		}
		if keyIndex(n, key) < 0 {
			n.Content = append(n.Content, stringNode(key), &yaml.Node{})
		}
		n = n.Content[keyIndex(n, key)+1]
	}
	if fresh.Kind == yaml.SequenceNode {
		fresh.Style = yaml.FlowStyle
	}
	replace(n, fresh)
}

// replace gives n a new value and keeps its comments.
func replace(n *yaml.Node, with yaml.Node) {
	with.HeadComment, with.LineComment, with.FootComment = n.HeadComment, n.LineComment, n.FootComment
	if with.Kind == yaml.MappingNode && with.LineComment != "" { // a block has no line of its own
		with.HeadComment, with.LineComment = strings.TrimSpace(with.HeadComment+"\n"+with.LineComment), ""
	}
	*n = with
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// Delete removes the value at path, if there is one.
func (e *Editor) Delete(path ...string) {
	if len(path) == 0 {
		return
	}
	parent := e.find(path[:len(path)-1]...)
	if i := keyIndex(parent, path[len(path)-1]); i >= 0 {
		parent.Content = slices.Delete(parent.Content, i, i+2)
	}
}
