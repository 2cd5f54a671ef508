package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// call judges a simple command in every form that its words may take.
func (c *classifier) call(call *syntax.CallExpr, s scope) result {
	inner := s
	for _, a := range call.Assigns {
		inner = c.assignment(a, len(call.Args) > 0, inner)
	}
	if len(call.Args) == 0 {
		return unchanged(inner)
	}
	forms := [][]string{nil}
	for _, word := range call.Args {
		variants := c.fields(word, s)
		if len(forms)*len(variants) > maxVariants {
			c.tooComplex()
			variants = variants[:1]
		}
		var next [][]string
		for _, form := range forms {
			for _, fields := range variants {
				if len(variants) > 1 {
					form, c.bytes = slices.Clip(form), c.bytes+16*len(form)
				}
				next = append(next, append(form, fields...))
			}
		}
		if forms = next; c.bytes > maxBytes {
			break
		}
	}
	r := c.simple(forms[0], inner)
	for _, argv := range forms[1:] {
		next := c.simple(argv, inner)
		r.ok, r.failed = c.merge(r.ok, next.ok), c.merge(r.failed, next.failed)
		if known := r.out != nil && next.out != nil; known {
			r.out = union(r.out, next.out)
		} else {
			r.out = nil
		}
	}
	return result{restore(r.ok, s, call.Assigns), restore(r.failed, s, call.Assigns), r.out}
}

// restore undoes the assignments that held for one command only.
func restore(after, before scope, assigns []*syntax.Assign) scope {
	for _, a := range assigns {
		after.vars = maps.Clone(after.vars)
		delete(after.vars, a.Name.Value)
		if old, ok := before.vars[a.Name.Value]; ok {
			after = after.with(a.Name.Value, old...)
		}
	}
	return after
}

// assignment treats an array as a variable that may hold any of its elements.
func (c *classifier) assignment(a *syntax.Assign, exported bool, s scope) scope {
	name := a.Name.Value
	values := c.whole(a.Value, s)
	if a.Array != nil {
		values = nil
		for _, elem := range a.Array.Elems {
			if s = c.arithmetic(elem.Index, s); elem.Value != nil && len(values) <= maxVariants {
				values = union(values, slices.Concat(c.fields(elem.Value, s)...))
			}
		}
		if len(values) == 0 {
			values = []string{""}
		}
	}
	switch {
	case a.Index != nil || a.Append && a.Array != nil:
		s = c.arithmetic(a.Index, s)
		if values = union(c.value(name, s), values); a.Append && a.Array == nil {
			values = []string{unknown}
		}
	case a.Append:
		c.reveal(name, s)
		values = c.product(c.value(name, s), values, "")
	}
	return c.assign(name, values, exported, s)
}

// declare judges export, declare, local and their like.
func (c *classifier) declare(decl *syntax.DeclClause, s scope) scope {
	exported, named, prints := decl.Variant.Value == "export", false, false
	for _, a := range decl.Args {
		switch {
		case a.Name == nil:
			word := c.whole(a.Value, s)[0]
			prints = prints || word == "-p"
			if !oneOf(word, "-p -r -a -A -f -F") {
				c.find(confinable, "uses %s %s, which can change what programs do", decl.Variant.Value, word)
			}
			if name, _, _ := strings.Cut(word, "="); !isFlag(word) {
				s = c.assign(name, []string{unknown}, true, s)
			}
			named = named || !isFlag(word) || oneOf(word, "-f -F")
		case a.Naked && prints:
			c.reveal(a.Name.Value, s)
			named = true
		case a.Naked:
			s, named = c.assign(a.Name.Value, c.value(a.Name.Value, s), exported, c.arithmetic(a.Index, s)), true
			c.reveal(a.Name.Value, scope{})
		default:
			after := c.assignment(a, exported, s)
			if decl.Variant.Value != "export" { // "local" fails outside a function, and "readonly" defeats what follows
				c.find(confinable, "declares the variable %s", a.Name.Value)
			}
			s, named = after, true
		}
	}
	if !named {
		c.printsEnvironment()
	}
	return s
}

func (c *classifier) printsEnvironment() {
	c.find(asks, "reads the whole environment, which may hold credentials")
}

// simple judges one expanded command: a builtin that changes the scope, or a program.
func (c *classifier) simple(argv []string, s scope) result {
	for len(argv) > 1 && oneOf(argv[0], "builtin command") && !isFlag(argv[1]) {
		argv = argv[1:]
	}
	if len(argv) == 0 {
		return unchanged(s)
	}
	switch args := argv[1:]; argv[0] {
	case "cd", "pushd", "popd":
		return c.cd(argv, s)
	case "read", "mapfile", "readarray":
		c.checkRules(argv)
		return result{ok: c.readInto(argv, s), failed: c.readInto(argv, s.reading(nil))}
	case "unset":
		for _, name := range args {
			if !oneOf(name, "-v -f") {
				s = c.assign(name, union(s.vars[name], []string{""}), false, s)
			}
		}
	case "break", "continue":
		c.jumps = append(c.jumps, s)
	case "shift":
		for _, name := range strings.Fields("1 2 3 4 5 6 7 8 9 @") {
			s = s.with(name, unknown)
		}
	case "eval":
		c.find(confinable, "uses eval")
		s = c.nested(strings.Join(args, " "), s)
	default:
		return result{s, s, c.runGlobbed(argv, s)}
	}
	c.checkRules(argv)
	return unchanged(s)
}

// runGlobbed judges a command both as written and with its wildcards expanded.
func (c *classifier) runGlobbed(argv []string, s scope) []string {
	out := c.run(argv, s)
	if len(argv) > 0 && oneOf(argv[0], "ls echo stat basename dirname readlink realpath") {
		return out // no flag changes what these do
	}
	defer func(outer bool) { c.expanded = outer }(c.expanded)
	c.expanded = true
	c.run(c.expandGlobs(argv, s), s)
	return out
}

// expandGlobs returns the command as the shell would pass it on today, where a
// file named "-o" becomes a flag. It returns nil if no wildcard matches.
func (c *classifier) expandGlobs(argv []string, s scope) (expanded []string) {
	matched := false
	for _, arg := range argv {
		before := len(expanded)
		if isWild(arg) && !hasHole(arg) {
			for _, pattern := range absolute(arg, s) {
				dir := strings.TrimSuffix(pattern, arg)
				for i, match := range c.glob(pattern) {
					// Each file is judged through the pattern. Here only its place in the line matters.
					name := strings.TrimPrefix(match, strings.Replace(dir, "//", "/", 1))
					if strings.HasPrefix(arg, "./") && !strings.HasPrefix(name, "./") {
						name = "./" + name
					}
					// A listing that is split at spaces can turn part of a name into a flag.
					if words := strings.Fields(unmarked(name)); slices.ContainsFunc(words, isFlag) {
						expanded, matched = append(expanded, words...), true
					} else if i < 3 {
						expanded, matched = append(expanded, unmarked(name)), true
					}
				}
			}
		}
		if len(expanded) == before {
			expanded = append(expanded, arg)
		}
	}
	if !matched {
		return nil
	}
	return expanded
}

// nested judges shell text that a command hands to another shell.
func (c *classifier) nested(text string, s scope) scope {
	if isMarked(text) {
		c.find(confinable, "runs shell code that is known only when it runs")
		text = translate(text, number+wildcards+holes, "1", "*", "?", "[", "**", "**", "${__}")
	}
	trusted := c.trusted
	c.trusted = false
	s = c.script(text, s)
	c.trusted = trusted
	return s
}

func (c *classifier) cd(argv []string, s scope) result {
	c.checkRules(argv)
	args := slices.DeleteFunc(slices.Clone(argv[1:]), func(a string) bool { return oneOf(a, "-L -P --") })
	switch {
	case len(args) == 0 && argv[0] == "cd":
		args = c.value("HOME", s)
	case len(args) == 1 && args[0] == "-", len(args) == 0:
		args = c.value("OLDPWD", s)
		if argv[0] != "cd" {
			args = []string{unknown}
		}
	case len(args) > 1 || isFlag(args[0]) || strings.HasPrefix(args[0], "+"):
		args = []string{unknown}
	}
	moved := c.chdir(args[0], s)
	for _, name := range args[1:] {
		moved = c.merge(moved, c.chdir(name, s))
	}
	moved = moved.with("OLDPWD", s.dirs...)
	delete(moved.vars, "PWD")
	return result{ok: moved, failed: s}
}

// readInto judges the builtins that fill variables from their input.
func (c *classifier) readInto(argv []string, s scope) scope {
	var vars []string
	lines := s.stdin
	for i := 1; i < len(argv); i++ {
		switch arg := argv[i]; {
		case arg == "-r":
		case arg == "-d" && i+1 < len(argv) && argv[i+1] == "":
			i++
		case isFlag(arg) && argv[0] != "read" && arg != "-t":
			c.evaluates() // mapfile takes a callback
		case isFlag(arg):
			c.inherited = nil // a misread flag could hide the name of a variable that it sets
			if lines = nil; argv[0] == "read" && strings.ContainsAny(arg[len(arg)-1:], "dinNptu") {
				i++
			} else if _, name, _ := strings.Cut(arg, "a"); name != "" {
				vars = append(vars, name)
			}
		default:
			vars = append(vars, arg)
		}
	}
	if len(vars) == 0 {
		vars = []string{"REPLY"}
	}
	ifs, split := s.vars["IFS"]
	plain := argv[0] == "read" && (!split || slices.Equal(ifs, []string{""}))
	for i, name := range vars {
		values := []string{unknown}
		switch {
		case !plain || lines == nil || slices.ContainsFunc(lines, func(l string) bool {
			return strings.ContainsAny(l, "\\\n \t")
		}):
		case len(vars) == 1:
			values = lines
		case i == 0 && !split && slices.Equal(lines, []string{logLine}):
			values = []string{token}
		}
		s = c.assign(name, values, false, s)
	}
	return s
}
