package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// program judges a program by the tables, and returns what it may print.
func (c *classifier) program(name string, args []string, s scope) []string {
	e := lookup(name)
	if e == nil {
		e = &entry{form: form{effect: "unknown"}}
	}
	out := c.invoke(name, e, args, s)
	if len(e.roles) > 1 && e.roles[1] == "read" && c.level == reads && !c.guessing { // its first operand is a script or a pattern
		for _, fewer := range c.withHolesEmpty(args) {
			c.invoke(name, e, fewer, s)
		}
	}
	return out
}

// withHolesEmpty returns the other forms that arguments take where some of their
// numbers and tokens are nothing at all, which moves words or joins them.
func (c *classifier) withHolesEmpty(args []string) (forms [][]string) {
	texts, rest := []string{""}, strings.Join(mapped(args, func(arg string) string { return cmp.Or(arg, quoted) }), gap)
	for i := strings.IndexAny(rest, number+token); i >= 0; i = strings.IndexAny(rest, number+token) {
		texts, rest = c.product(texts, []string{rest[:i+1], rest[:i]}, ""), rest[i+1:]
	}
	for _, text := range texts[1:] {
		forms = append(forms, splitFields(text+rest))
	}
	return forms
}

func (c *classifier) invoke(name string, e *entry, args []string, s scope) []string {
	v := &invocation{}
	v.open(name, e)
	if v.has("bundled") && len(args) > 0 && isName(args[0]) { // tar xzf
		args = unbundle(args, e)
	}
	work := v.parse(args)
	for _, o := range v.options {
		if o.role == "dir" {
			s = c.chdir(o.value, s)
		}
	}
	if v.effect == "free" || !work {
		c.redirected(v, s)
	}
	if !work {
		if len(v.words) > 1 && v.has("git") { // a repository can make a subcommand an alias, and name the viewer of its help
			c.effect("git", v, s)
		}
		return nil
	}
	for _, o := range v.options {
		if o.value != "" {
			c.argument(o.role, o.value, v, s)
		}
	}
	out := c.operands(v, s)
	c.effect(v.effect, v, s)
	for _, mark := range v.marks {
		c.effect(mark, v, s)
	}
	switch {
	case isOpaque(v.doubt):
		c.find(confinable, "gives %s an argument that is known only when it runs", v.name())
	case v.doubt != "":
		c.find(confinable, "uses %s %s, which is not known to only read", v.name(), v.doubt)
	case out == nil:
		out = c.output(v, s)
	}
	return out
}

// operands judges each operand by its role. For a wrapper it returns what the
// wrapped command may print.
func (c *classifier) operands(v *invocation, s scope) []string {
	for i, operand := range v.operands {
		switch role, rest := v.role(i), v.operands[i:]; role {
		case "command":
			return c.wrapped(rest, s)
		case "joined":
			c.nested(strings.Join(rest, " "), s)
			return nil
		case "env", "xargs", "shell":
		default:
			if v.has("target") && i == len(v.operands)-1 && i > 0 && !v.uses("-t --target-directory") {
				c.destination(operand, v.operands[:i], s)
				if v.has("mirror") && slices.ContainsFunc(v.operands[:i], func(source string) bool { return strings.HasSuffix(source, "/") }) {
					c.writeTree(operand, s) // all that the source lacks is deleted
				}
				continue
			}
			c.argument(role, operand, v, s)
			// It may be several words, which fill the later places too.
			last := v.role(len(v.roles))
			if several := strings.ContainsAny(operand, spread+wildcards) || hasHole(operand) && last != "read"; several && last != role && !oneOf(last, "command revision") {
				c.argument(last, operand, v, s)
			}
		}
	}
	switch next := v.role(len(v.operands)); {
	case next == "env":
		return c.envCommand(v, s)
	case next == "xargs":
		return c.xargs(v, s)
	case next == "shell":
		c.shell(v, s)
	case v.has("lists") && len(v.operands) == 0 && (len(v.options) == 0 || next == "variable"):
		c.printsEnvironment()
	case v.has("interpreter"):
		for _, code := range s.stdin {
			c.code(code, s)
		}
	case v.has("recursive") && !v.namesFile() && (s.stdin == nil || !v.has("filter")):
		c.argument(next, ".", v, s)
	}
	return nil
}

// destination judges the last operand of cp, mv and their like.
func (c *classifier) destination(name string, sources []string, s scope) {
	if c.remote(name) {
		return
	}
	c.write(name, s)
	for _, source := range sources {
		for _, p := range absolute(name+"/"+path.Base(source), s) {
			if p = c.resolve(p); reachesAny(p, c.where().hooks) || reachesAny(p, c.where().later) {
				c.write(p, s)
			}
		}
	}
}

// remote reports whether a name is of the form host:path.
func (c *classifier) remote(name string) bool {
	host, _, found := strings.Cut(name, ":")
	if found = found && !strings.Contains(host, "/"); found {
		c.useNetwork(host)
	}
	return found
}
