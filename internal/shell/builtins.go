package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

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
			// Only the first letter that takes a value is a flag, and the rest is that value.
			switch valued := strings.TrimLeft(arg[1:], "eErs"); {
			case len(valued) > 1 && valued[0] == 'a':
				vars = append(vars, valued[1:])
			case argv[0] == "read" && oneOf(valued, "d i n N p t u"):
				i++
			}
			lines = nil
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
		case i == 0 && !split && slices.Equal(lines, []string{summary}):
			values = []string{token}
		}
		s = c.assign(name, values, false, s)
	}
	return s
}

// testBuiltin looks for "-v NAME", where bash evaluates the name.
func (c *classifier) testBuiltin(args []string) {
	for i, arg := range args {
		afterV := i > 0 && (args[i-1] == "-v" || mayBeFlag(args[i-1]))
		if strings.Contains(arg, spread) || afterV && strings.ContainsAny(arg, opaque+"["+bracket) {
			c.evaluates()
		}
	}
}
