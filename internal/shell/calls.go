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
		for name := range strings.FieldsSeq(arguments) {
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
