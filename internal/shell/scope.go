package shell

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// arguments are the variables that hold a shell's arguments.
const arguments = "1 2 3 4 5 6 7 8 9 @ *"

// A scope is what is known at one point of a command. Where branches meet it
// holds every possibility. Scopes are values: a change makes a copy.
type scope struct {
	dirs  []string            // the folders that the shell may be in
	vars  map[string][]string // the values that each variable set so far may have
	stdin []string            // what a line of input may be; nil if unknown
}

func (s scope) with(name string, values ...string) scope {
	vars := make(map[string][]string, len(s.vars)+1)
	maps.Copy(vars, s.vars)
	vars[name] = values
	s.vars = vars
	return s
}

func (s scope) reading(stdin []string) scope {
	s.stdin = stdin
	return s
}

// merge returns a scope that allows for both a and b.
func (c *classifier) merge(a, b scope) scope {
	if a.dirs = union(a.dirs, b.dirs); len(a.dirs) > 16 {
		a.dirs = []string{unknown}
	}
	if maps.EqualFunc(a.vars, b.vars, slices.Equal) {
		return a
	}
	vars := make(map[string][]string, len(b.vars))
	for _, side := range []scope{a, b} {
		c.bytes += 64 * len(side.vars)
		for name := range side.vars {
			if vars[name] = union(c.value(name, a), c.value(name, b)); len(vars[name]) > maxVariants {
				vars[name] = []string{unknown}
			}
		}
	}
	a.vars = vars
	return a
}

// widen gives up on whatever differs between two passes of a loop, and reports
// whether anything does that was not given up on already.
func widen(before, after scope) (scope, bool) {
	grew := func(old, now []string) bool { return !slices.Equal(old, now) && !slices.Contains(old, unknown) }
	changed := grew(before.dirs, after.dirs)
	if changed {
		after.dirs = union(after.dirs, []string{unknown})
	}
	for name, values := range after.vars {
		switch old := before.vars[name]; {
		case !grew(old, values):
		case slices.Equal(union(old, []string{number}), values): // a counter, which can grow no further
			changed = true
		default:
			after, changed = after.with(name, union(values, []string{unknown})...), true
		}
	}
	return after, changed
}

// value returns what a variable may hold.
func (c *classifier) value(name string, s scope) []string {
	if values, ok := s.vars[name]; ok {
		return values
	}
	switch {
	case name == "HOME":
		return []string{c.home()}
	case name == "PWD":
		return s.dirs
	case name == "TMPDIR":
		return []string{c.temp()}
	case name == "PROCURA_HOME" && len(c.env.State) > 0, name == "PROCURA_KEY_FILE" && len(c.env.State) > 0:
		return c.env.State[:1]
	case oneOf(name, "? $ ! # RANDOM SECONDS LINENO UID EUID PPID BASHPID EPOCHSECONDS COLUMNS LINES PIPESTATUS"):
		return []string{number}
	case oneOf(name, "USER LOGNAME HOSTNAME OSTYPE"):
		return []string{token}
	}
	value := c.usualPath(name)
	if c.inherits = true; value == unknown && c.inherited != nil && isName(name) && name[0] > '9' && !names().opaqueVariables.has(name) {
		value = c.inherited(name)
	}
	return []string{value}
}

// usualPath returns the folder that a variable such as GOPATH usually names, or unknown.
func (c *classifier) usualPath(name string) string {
	for _, entry := range names().pathVariables {
		if usual, ok := strings.CutPrefix(entry, name+"="); ok {
			return strings.Replace(usual, "~", c.home(), 1)
		}
	}
	return unknown
}

func (c *classifier) temp() string {
	if c.env.Temp == "" {
		return "/tmp"
	}
	return c.env.Temp
}

// assign judges the setting of a variable. An exported one reaches programs,
// which is harmless only for the few that are listed; any other matters only if
// the shell reads it or it is likely to be exported already.
func (c *classifier) assign(name string, values []string, exported bool, s scope) scope {
	switch {
	case strings.HasPrefix(name, "PROCURA_"):
		c.procuraChanged = true
		c.find(confinable, "changes %s", name)
	case !isName(name):
		c.find(confinable, "sets a variable whose name is known only when it runs")
	case names().harmlessVariables.has(name) && !slices.ContainsFunc(values, func(v string) bool { return isOpaque(v) && name != "IFS" }):
	case name == "GOCACHE" && len(values) == 1 && !isMarked(values[0]) && c.inTemp(c.resolve(values[0])):
	case strings.HasSuffix(name, "PAGER") && slices.IndexFunc(values, func(v string) bool { return v != "cat" && v != "" }) < 0:
	case exported || names().steerVariables.has(name):
		c.find(confinable, "sets %s, which can change what programs do", name)
	}
	c.bytes += 64 * len(s.vars)
	c.noteListed(values, s)
	return s.with(name, values...)
}

// chdir returns the scope after a change to the named folder.
func (c *classifier) chdir(name string, s scope) scope {
	var dirs []string
	for _, p := range absolute(name, s) {
		// The shell reads ".." as text, and programs through links: allow for both.
		dirs = union(dirs, []string{c.resolve(path.Clean(p)), c.resolve(p)})
		if isOpaque(p) {
			dirs = union(dirs, []string{unknown})
		}
	}
	c.look(name, s)
	s.dirs = dirs
	return s
}

// homed expands a leading "~", as programs do with a path that the shell left alone.
func (c *classifier) homed(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return c.home() + name[1:]
	}
	return name
}
