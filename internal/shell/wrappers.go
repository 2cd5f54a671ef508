package shell

import (
	"slices"
	"strings"
)

// wrapped judges the command that a wrapper starts, after any NAME=VALUE words.
func (c *classifier) wrapped(argv []string, s scope) []string {
	for len(argv) > 0 {
		name, value, found := strings.Cut(argv[0], "=")
		if !found {
			break
		}
		// To a wrapper other than env or sudo this word is a program.
		c.find(confinable, "runs %s", argv[0])
		s, argv = c.assign(name, []string{value}, true, s), argv[1:]
	}
	return c.run(argv, s)
}

// envCommand judges env, which prints the environment unless given a command.
func (c *classifier) envCommand(v *invocation, s scope) []string {
	argv := v.operands
	if cleared := len(argv) > 0 && argv[0] == "-"; cleared || v.uses("-i --ignore-environment") {
		if c.procuraChanged = true; cleared {
			argv = argv[1:]
		}
	}
	for len(argv) > 0 && strings.Contains(argv[0], "=") {
		name, value, _ := strings.Cut(argv[0], "=")
		s, argv = c.assign(name, []string{value}, true, s), argv[1:]
	}
	if len(argv) == 0 && !v.uses("-S --split-string") {
		c.printsEnvironment()
	}
	return c.run(argv, s)
}

// shell judges sh and its like, by the script where that can be seen.
func (c *classifier) shell(v *invocation, s scope) {
	inner := scope{dirs: s.dirs, stdin: s.stdin}
	for name, values := range s.vars { // which of them are exported is not tracked
		if !isName(name) || name[0] > '9' {
			inner = inner.with(name, union(values, c.value(name, scope{dirs: s.dirs}))...)
		}
	}
	switch {
	case v.uses("-c") && len(v.operands) > 0:
		for i, arg := range v.operands[1:min(len(v.operands), 11)] {
			inner = inner.with(string(rune('0'+i)), arg)
		}
		if len(v.operands) > 2 {
			inner = inner.with("@", v.operands[2:]...)
		}
		c.nested(v.operands[0], inner)
	case len(v.operands) > 0 && !v.uses("-s"):
		if !v.usesOnly("-n") || !v.uses("-n") { // -n only checks the syntax
			c.find(confinable, "runs the script %s", v.operands[0])
		}
		c.read(v.operands[0], s)
		for _, arg := range v.operands[1:] {
			c.maybeFile(arg, s)
		}
	default:
		c.find(confinable, "runs shell code from its input")
		if c.network {
			c.find(asks, "runs shell code from the network")
		}
		for _, text := range s.stdin {
			c.nested(text, inner.reading(nil))
		}
	}
}

// xargs judges the command with what its input may add to it, and returns what it may print.
func (c *classifier) xargs(v *invocation, s scope) (out []string) {
	known := listsItems(v.operands)
	printed := func(lines []string) { out, known = union(out, lines), known && lines != nil }
	items := s.stdin
	if items == nil || v.uses("-a --arg-file -d --delimiter") && !slices.Equal(v.values("-d --delimiter"), []string{`\n`}) {
		items = []string{unknown}
	}
	placeholders := v.values("-I -i --replace -J")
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
			continue
		}
		if len(v.operands) == 0 {
			continue // it runs echo
		}
		words := strings.Fields(translate(item, opaque, spread))
		printed(c.runGlobbed(slices.Concat(v.operands, words), s.reading(nil)))
		if len(words) > 1 && v.uses("-n --max-args -L -l -s") { // each may come first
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
