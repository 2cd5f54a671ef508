package shell

import (
	"slices"
	"strings"
)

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
