package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a document.
const (
	MaxDocument = 4 << 20
	maxArgs     = 1000    // of one tool
	maxNodes    = 500_000 // with aliases expanded
	maxNesting  = 64
	maxName     = 128
	maxFaults   = 10
)

// A reader walks a YAML tree and collects its faults, each with its line.
type reader struct {
	name     string
	readFile func(string) ([]byte, error)
	// marked holds, by number, the lines that have a "!".
	marked map[int][]rune
	faults []fault
	// last holds the checks that wait until every tool is read.
	last []func()
	// rewritten says that the tree no longer matches the text.
	rewritten bool
	// guesses counts the names that were compared with all others, to find typos.
	guesses int
}

type fault struct {
	line int
	text string
}

// A pair is one entry of a mapping.
type pair struct {
	name       string
	key, value *yaml.Node
}

// keys says how to read each key that a mapping may have.
type keys map[string]func(*yaml.Node)

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	r.faults = append(r.faults, fault{n.Line, fmt.Sprintf(format, args...)})
}

func (f fault) Error() string { return f.text }

// err returns the first faults, one on a line.
func (r *reader) err() error {
	slices.SortStableFunc(r.faults, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	faults := slices.Compact(r.faults)
	var errs []error
	for _, f := range faults[:min(len(faults), maxFaults)] {
		errs = append(errs, fmt.Errorf("%s:%d: %w", r.name, f.line, f))
	}
	return errors.Join(errs...)
}

// pairs returns a mapping's entries in written order, then the merged ones.
func (r *reader) pairs(n *yaml.Node) []pair {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		r.fail(n, "expected `name: value` entries here; check the indentation and the space after the colon")
		return nil
	}
	var own, merged []pair
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		if key.ShortTag() == "!!merge" {
			for _, source := range items(value) {
				merged = append(merged, r.pairs(source)...)
			}
		} else if strings.TrimSpace(key.Value) != key.Value {
			r.fail(key, "the key %s starts or ends with a blank; indent with plain spaces", quote(key.Value))
		} else if line, twice := seen[key.Value]; twice {
			r.fail(key, "%s is already given on line %d; keep one", quote(key.Value), line)
		} else {
			seen[key.Value] = key.Line
			own = append(own, pair{r.text(key), key, value})
		}
	}
	for _, p := range merged {
		if _, hidden := seen[p.name]; !hidden {
			seen[p.name] = p.key.Line
			own = append(own, p)
		}
	}
	return own
}

// fields reads a mapping whose keys are fixed, and returns the values found.
func (r *reader) fields(n *yaml.Node, where string, known keys) map[string]*yaml.Node {
	found := map[string]*yaml.Node{}
	for _, p := range r.pairs(n) {
		read, ok := known[p.name]
		if !ok {
			r.fail(p.key, "unknown key %s in %s%s", quote(p.name), where, Suggest(p.name, slices.Sorted(maps.Keys(known))))
			continue
		}
		found[p.name] = p.value
		if read != nil {
			read(p.value)
		}
	}
	return found
}

// items returns a list's entries. A single value is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n == nil || isNull(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	list := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		list[i] = resolve(item)
	}
	return list
}

func (r *reader) text(n *yaml.Node) string {
	switch {
	case n.Kind != yaml.ScalarNode:
		r.fail(n, "expected one value here, not a list or mapping; quote it if it holds `{`, `[` or `: `")
	case r.tagged(n):
		r.fail(n, "YAML takes a leading `!` for a tag; put the whole value in quotes")
	case isNull(n) || strings.TrimSpace(n.Value) == "":
		r.fail(n, "a value is missing here")
	}
	return strings.TrimSpace(n.Value)
}

// tagged reports whether a value starts with "!". YAML drops a lone one without
// a trace, which would turn a rule into its opposite, so only the text can tell.
func (r *reader) tagged(n *yaml.Node) bool {
	line, start := r.marked[n.Line], max(n.Column-1, 0)
	if start < len(line) && line[start] == '&' {
		start += 1 + len(n.Anchor)
	}
	for ; start < len(line); start++ {
		if line[start] != ' ' && line[start] != '\t' {
			return line[start] == '!'
		}
	}
	return false
}

func (r *reader) textTo(to *string) func(*yaml.Node) {
	return func(n *yaml.Node) { *to = r.text(n) }
}

func (r *reader) listTo(to *[]string) func(*yaml.Node) {
	return func(n *yaml.Node) {
		for _, item := range items(n) {
			*to = append(*to, r.text(item))
		}
	}
}

func (r *reader) boolTo(to *bool) func(*yaml.Node) {
	return func(n *yaml.Node) {
		if isNull(n) || n.Decode(to) != nil {
			r.fail(n, "expected true or false, not %s", quote(n.Value))
		}
	}
}

func (r *reader) number(n *yaml.Node, least, most int) int {
	v, err := strconv.Atoi(n.Value)
	if err != nil || v < least || v > most {
		r.fail(n, "expected a whole number from %d to %d, not %s", least, most, quote(n.Value))
	}
	return v
}

func (r *reader) choice(n *yaml.Node, what string, options ...string) string {
	v := r.text(n)
	if !slices.Contains(options, v) {
		r.fail(n, "unknown %s %s%s", what, quote(v), Suggest(v, options))
	}
	return v
}

// named checks the name of a service or a tool, which appears in URLs, scopes
// and command lines.
func (r *reader) named(p pair, what string) {
	if len(p.name) > maxName || !holdsOnly(p.name, "_-.") || strings.ContainsAny(p.name[:1], "-.") {
		r.fail(p.key, "%s cannot name a %s: use up to %d letters, digits, `_`, `-` and `.`, starting with a letter or digit", quote(p.name), what, maxName)
	}
}

func isAlnum(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// texts reads a mapping to single values.
func (r *reader) texts(n *yaml.Node, reserved ...string) map[string]string {
	all := map[string]string{}
	for _, p := range r.pairs(n) {
		if all[p.name] = r.text(p.value); slices.Contains(reserved, p.name) {
			r.fail(p.key, "the gate sets %s itself; choose another name", quote(p.name))
		}
	}
	return all
}

// holdsOnly reports whether text holds nothing but letters, digits and the given marks.
func holdsOnly(text, marks string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return !isAlnum(c) && !strings.ContainsRune(marks, c) })
}
