package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A fileKind is what messages call a kind of file, and how one starts.
type fileKind struct{ what, start string }

var policyFile = fileKind{"policy", "version: 1"}

// open returns a reader for a file as it was saved, with its plain text and its one document.
func (k fileKind) open(name string, src []byte) (r *reader, text []byte, doc *yaml.Node, err error) {
	if len(src) > MaxDocument {
		return nil, nil, nil, fmt.Errorf("%s:1: a %s may take up to %d MiB", name, k.what, MaxDocument>>20)
	}
	if text, err = decodeText(src); err != nil {
		return nil, nil, nil, fmt.Errorf("%s:1: %w; save it as UTF-8", name, err)
	}
	r = &reader{name: name, marked: map[int][]rune{}}
	breaks := strings.NewReplacer("\u0085", "\n", "\u2028", "\n", "\u2029", "\n") // as YAML counts lines
	for i, line := range strings.Split(breaks.Replace(string(text)), "\n") {
		if strings.Contains(line, "!") {
			r.marked[i+1] = []rune(line)
		}
	}
	doc, err = k.parse(name, text)
	return r, text, doc, err
}

// decodeText turns a file as it was saved into UTF-8 with plain line ends.
func decodeText(src []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))), err
}

func (k fileKind) parse(name string, text []byte) (*yaml.Node, error) {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	var doc, next yaml.Node
	if err := dec.Decode(&doc); errors.Is(err, io.EOF) || err == nil && isNull(doc.Content[0]) {
		return nil, fmt.Errorf("%s:1: the %s is empty; it starts with `%s`", name, k.what, k.start)
	} else if err != nil {
		return nil, syntaxError(name, text, err)
	}
	if err := dec.Decode(&next); err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(name, text, err)
	} else if err == nil && !isNull(next.Content[0]) {
		return nil, fmt.Errorf("%s:%d: a %s is one YAML document; remove the `---`", name, next.Line, k.what)
	}
	if nodes, size := maxNodes, 4*MaxDocument; !fits(&doc, 0, &nodes, &size) {
		return nil, fmt.Errorf("%s:1: with its aliases expanded, the %s is too large or too deep (up to %d values and %d levels)", name, k.what, maxNodes, maxNesting)
	}
	return &doc, nil
}

// syntaxError names what pasting leaves in a file, which YAML's own message does
// not, if that is on or just before the line at which YAML gave up.
func syntaxError(name string, text []byte, err error) error {
	at, cause := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &at); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	cause += "; save it as UTF-8, indent with spaces, and quote a value that holds `: `, `*`, `{` or `!`"
	for i, line := range strings.Split(string(text), "\n") {
		var pasted string
		switch line = strings.TrimLeft(line, " "); {
		case i+1 < at-1 || i+1 > at+1:
		case strings.HasPrefix(line, "```"):
			pasted = "remove this Markdown fence"
		case strings.HasPrefix(line, "\t"):
			pasted = "this line starts with a tab; indent with spaces"
		case strings.HasPrefix(line, "\u00a0") || strings.Contains(line, ":\u00a0"):
			pasted = "this line holds a no-break space; use plain spaces"
		}
		if pasted != "" {
			at, cause = i+1, pasted
			break
		}
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", name, at, cause)
}

// fits bounds the work that aliases can cause.
func fits(n *yaml.Node, depth int, nodes, size *int) bool {
	n = resolve(n)
	*nodes--
	*size -= len(n.Value)
	if *nodes < 0 || *size < 0 || depth > maxNesting {
		return false
	}
	return !slices.ContainsFunc(n.Content, func(c *yaml.Node) bool { return !fits(c, depth+1, nodes, size) })
}

// EncodeYAML writes a value in the layout of a policy.
func EncodeYAML(doc any) ([]byte, error) {
	if n, ok := doc.(*yaml.Node); ok {
		spellNulls(n, false)
	}
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(doc), enc.Close())
	return out.Bytes(), err
}

// spellNulls keeps the empty value in {a: } from being written back as a text.
func spellNulls(n *yaml.Node, inFlow bool) {
	if inFlow && isNull(n) {
		n.Value = "null"
	}
	for _, inner := range n.Content {
		spellNulls(inner, inFlow || n.Style&yaml.FlowStyle != 0)
	}
}
