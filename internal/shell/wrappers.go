package shell

import "strings"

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
		if c.noteListed(v.operands[1:], s); len(v.operands) > 2 {
			inner = inner.with("@", v.operands[2:]...)
		}
		c.nested(v.operands[0], inner)
	case len(v.operands) > 0 && !v.uses("-s"):
		if !v.usesOnly("-n") || !v.uses("-n") || strings.HasPrefix(v.operands[0], "+") { // -n only checks the syntax, unless +n undoes it
			c.find(confinable, "runs the script %s", v.operands[0])
		}
		c.read(v.operands[0], s)
		for _, arg := range v.operands[1:] {
			c.maybeFile(arg, v, s)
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

// nested judges shell text that a command hands to another shell.
func (c *classifier) nested(text string, s scope) scope {
	if isMarked(text) && !c.holdsPlainItem(text, s) {
		c.find(confinable, "runs shell code that is known only when it runs")
		text = translate(text, number+wildcards+holes, "1", "*", "?", "[", "**", "**", "${__}")
	}
	defer c.withoutRules()()
	return c.statements(text, s)
}

// holdsPlainItem reports whether all that is unknown in a script is the item of
// find or xargs, as in sh -c 'wc -l {}', and no item can change what the script says.
// Its markers then pass through the parser like the letters that they stand for.
func (c *classifier) holdsPlainItem(text string, s scope) bool {
	if !isMarked(c.item) || !isPlain(translate(c.item, number+star+question+deep, "_")) || strings.Contains(text, "<<") { // an item could end a here-document
		return false
	}
	pieces := strings.Split(text, c.item)
	for i, piece := range pieces {
		// Next to "$" or a name, an item would become part of a variable's name.
		if isMarked(piece) || i < len(pieces)-1 && (piece == "" || !strings.Contains(` "'/=:`, piece[len(piece)-1:])) {
			return false
		}
	}
	return c.listsPlainNames(s)
}
