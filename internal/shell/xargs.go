package shell

import (
	"slices"
	"strings"
)

// xargs judges the command with what its input may add to it, and returns what it may print.
func (c *classifier) xargs(v *invocation, s scope) (out []string) {
	known := listsItems(v.operands)
	printed := func(lines []string) { out, known = union(out, lines), known && lines != nil }
	items := s.stdin
	if items == nil || v.uses("-a --arg-file -d --delimiter") && !slices.Equal(v.values("-d --delimiter"), []string{`\n`}) {
		items = []string{unknown}
	}
	const replacing, batching = "-I -i --replace -J", "-n --max-args -L -l --max-lines"
	placeholders, appends := v.values(replacing), true
	for _, o := range v.options { // of the two kinds, the later flag wins
		appends = !oneOf(o.name, replacing) && (appends || oneOf(o.name, batching) && o.name+o.value != "-n1")
	}
	if v.has("rejoins") && placeholders == nil && slices.Contains(v.operands, "{}") {
		placeholders, appends = []string{"{}"}, false
	}
	for _, item := range items {
		if strings.ContainsAny(item, `"'\`) || strings.Contains(strings.TrimSpace(item), "\n") && placeholders != nil {
			item = unknown
		}
		if placeholders != nil {
			placeholder := placeholders[len(placeholders)-1]
			if placeholder == "" {
				placeholder = "{}"
			}
			printed(c.runWith(v.operands, placeholder, strings.TrimSpace(item), s))
		}
		if len(v.operands) == 0 || !appends { // with no command, it runs echo
			continue
		}
		words := strings.Fields(translate(item, opaque, spread))
		printed(c.runGlobbed(slices.Concat(v.operands, words), s.reading(nil)))
		if len(words) > 1 && (v.uses("-0 --null -d --delimiter") || v.has("rejoins")) { // spaces do not part them
			for _, whole := range union([]string{item}, strings.Split(item, "\n")) {
				printed(c.run(append(slices.Clip(v.operands), whole), s.reading(nil)))
			}
		}
		if len(words) > 1 && v.uses(batching+" -s --max-chars") { // each may come first
			for _, word := range words[1:] {
				printed(c.run(append(slices.Clip(v.operands), word), s.reading(nil)))
			}
		}
	}
	if !known {
		return nil
	}
	return out
}

// listsItems reports whether what a command prints for one item also describes
// what it prints for many, as with grep -l.
func listsItems(argv []string) bool {
	return len(argv) > 0 && oneOf(argv[0], "grep egrep fgrep dirname")
}

// runWith judges a command with an item in place of each placeholder, and returns what it may print.
func (c *classifier) runWith(argv []string, placeholder, item string, s scope) []string {
	if c.bytes += len(item) * strings.Count(strings.Join(argv, " "), placeholder); c.bytes > maxBytes {
		c.tooComplex()
		return nil
	}
	defer func(outer string) { c.item = outer }(c.item)
	c.item = item
	c.noteListed([]string{item}, s)
	argv = mapped(argv, func(arg string) string { return strings.ReplaceAll(arg, placeholder, item) })
	return c.runItems(argv, item, s)
}

// runItems judges a command that is given whole items, never split at spaces.
// One that starts with a folder is no flag, whichever file it stands for.
func (c *classifier) runItems(argv []string, item string, s scope) []string {
	if strings.HasPrefix(item, "/") || strings.HasPrefix(item, "./") {
		return c.run(argv, s.reading(nil))
	}
	return c.runGlobbed(argv, s.reading(nil))
}
