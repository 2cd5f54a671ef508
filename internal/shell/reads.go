package shell

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// isStream reports whether p is a device that holds nothing.
func isStream(p string) bool {
	return oneOf(p, "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/fd") || path.Dir(p) == "/dev/fd"
}

// absolute returns a name's path from each folder that the command may be in.
// It is not cleaned, since ".." after a link is not a matter of text.
func absolute(name string, s scope) []string {
	if path.IsAbs(name) || filepath.IsAbs(name) || name != "" && isOpaque(name[:1]) {
		return []string{name}
	}
	return mapped(s.dirs, func(dir string) string { return dir + "/" + name })
}

// targets returns all that a name can stand for: itself, what its wildcards
// match, and where links lead. The second list leaves out the links themselves.
func (c *classifier) targets(name string, s scope) (all, final []string) {
	for _, p := range absolute(name, s) {
		matches := []string{p}
		if root, rest, walks := strings.Cut(p, "/"+deep+"/"); walks && strings.Trim(rest, star+question) == "" && !isMarked(root) && holdsAny(c.resolve(root+"/"), c.where().home) {
			c.find(asks, "goes through everything in %s, which holds credentials", c.short(path.Clean(root+"/")))
		} else if isMarked(p) && !isOpaque(p) {
			matches = append(matches, c.matching(p)...)
		}
		for _, m := range matches {
			if c.bytes += 128 + len(m); c.bytes > maxBytes {
				c.tooComplex()
				return all, final
			}
			resolved := c.resolve(m)
			if isOpaque(m) && !isOpaque(resolved) { // ".." has swallowed the hole
				resolved = unknown + "/" + path.Base(resolved)
			}
			if clean := path.Clean(m); clean != resolved {
				all = append(all, clean)
			}
			all, final = append(all, resolved), append(final, resolved)
		}
	}
	return all, final
}

// isCredential judges a clean path or pattern by its spelling.
func (c *classifier) isCredential(p string) bool {
	base, lower := path.Base(p), strings.ToLower(p)+"/"
	if names().publicNames.has(base) {
		return false
	}
	inSomeHome := func(rel string) bool { return strings.Contains(lower, "/"+rel+"/") }
	if reachesAny(p, c.where().credentials) || slices.ContainsFunc(names().homeCredentials, inSomeHome) {
		return true
	}
	if rest, ok := strings.CutPrefix(p, "/proc/"); ok && strings.Contains(rest, "/") {
		segments := strings.Split(rest, "/")
		private := func(segment string) bool {
			return slices.ContainsFunc([]string{"environ", "mem", "root", "cwd", "fd"}, func(n string) bool { return matchName(segment, n) })
		}
		process := isMarked(segments[0]) || isCount("-"+segments[0]) || strings.HasSuffix(segments[0], "self")
		return process && slices.ContainsFunc(segments[1:], private)
	}
	return path.Dir(p) == "/proc" && matchName(base, "kcore") || aimsAtCredential(base) && !c.isDir(p) // a folder named .env is a Python environment
}

// aimsAtCredential reports whether a name or a pattern spells out a credential:
// ".en*" and "*.pem" do, "*" and "*.json" do not.
func aimsAtCredential(base string) bool {
	fixed := translate(base, markers, "")
	if fixed == base {
		return IsCredentialName(base)
	}
	matches := func(name string) bool { return matchGlob(base, name) }
	return IsCredentialName(fixed) || len(fixed) >= 2 && slices.ContainsFunc(names().typicalCredentials, matches)
}

// guarded reports, and blocks, any use of Procura's state or of the keychain.
func (c *classifier) guarded(p string) bool {
	switch {
	case reachesAny(p, c.where().state):
		c.find(forbidden, "touches Procura's own state (%s)", c.short(p))
	case reachesAny(p, c.where().keychains):
		c.find(forbidden, "touches the keychain (%s)", c.short(p))
	default:
		return false
	}
	c.touch(p)
	return true
}

// look judges a use of a file's name and size, but not of its contents.
func (c *classifier) look(name string, s scope) {
	for _, p := range absolute(name, s) {
		if p = c.resolve(p); !isWild(p) && !c.expanded {
			c.guarded(p)
		}
	}
}

// mention judges a word that a program may take as a file to read.
func (c *classifier) mention(name string, s scope) (all []string) {
	all, _ = c.targets(name, s)
	for _, p := range all {
		c.readOne(p)
	}
	return all
}

func (c *classifier) readOne(p string) {
	switch {
	case c.guarded(p):
	case c.isCredential(p):
		c.touch(p)
		c.find(asks, "reads credentials (%s)", c.short(p))
	default:
		c.readSettings(p)
	}
}

// read judges a read of a file's contents.
func (c *classifier) read(name string, s scope) (all []string) {
	all = c.mention(name, s)
	for _, p := range all {
		switch {
		case isOpaque(p):
			c.find(confinable, "reads a file whose name is known only when it runs")
		case isSocketPath(p):
			c.useNetwork(p)
		case names().disks.has(p):
			c.find(asks, "reads the disk %s directly", p)
		}
	}
	return all
}

func isSocketPath(p string) bool {
	return within(p, "/dev/tcp") || within(p, "/dev/udp") || strings.HasPrefix(p, "/inet")
}

func (c *classifier) useNetwork(who string) {
	c.network = true
	c.find(confinable, "uses the network (%s)", who)
}
