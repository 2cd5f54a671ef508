package shell

import (
	"path"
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
				for i, match := range c.matching(pattern) {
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
		if isWild(arg) && strings.Trim(arg, star+question) == "" { // as ls DIR and basename print them
			flags := c.listedFlags()
			expanded, matched = append(expanded, flags...), matched || flags != nil
		}
	}
	if !matched {
		return nil
	}
	return expanded
}

// noteListed remembers the patterns among values that stand for names of files.
func (c *classifier) noteListed(values []string, s scope) {
	for _, v := range values {
		if isWild(v) && c.spend(1) {
			c.listed = union(c.listed, absolute(v, s))
			c.bytes += len(c.listed)
		}
	}
}

// listsPlainNames reports whether every file listed so far has a name that means
// nothing to a shell, sed or awk, so that it can safely become part of a script.
func (c *classifier) listsPlainNames(s scope) bool {
	for _, pattern := range c.listed {
		if strings.ContainsAny(pattern, holes+bracket+deepVisible) { // with the last, git lists names that are not on the disk
			return false
		}
		for _, match := range c.glob(pattern, nil) {
			for _, dir := range s.dirs {
				match = strings.TrimPrefix(match, dir+"/")
			}
			if !isPlain(match) {
				return false
			}
		}
	}
	return true
}

func isPlain(p string) bool {
	return isName(translate(p, "./-", "_")) && !strings.Contains("/"+p, "/-")
}

// listedFlags returns the listed names that would pass for flags, once parted from their folders.
func (c *classifier) listedFlags() (flags []string) {
	for _, pattern := range c.listed {
		for _, match := range c.matching(pattern) {
			if words := strings.Fields(unmarked(path.Base(match))); slices.ContainsFunc(words, isFlag) {
				flags = append(flags, words...)
			}
		}
	}
	return flags
}
