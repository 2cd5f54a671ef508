package shell

import (
	"io/fs"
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
			matches = append(matches, c.glob(p)...)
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

// short names a path for a reason: relative inside the project, else from home.
func (c *classifier) short(p string) string {
	for _, project := range c.where().project {
		if rel, ok := strings.CutPrefix(p, project+"/"); ok {
			return rel
		}
	}
	if rel, ok := strings.CutPrefix(p, c.env.Home+"/"); ok && c.env.Home != "" {
		return "~/" + rel
	}
	return p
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
		return !oneOf(segments[0], "sys net") && slices.ContainsFunc(segments[1:], private)
	}
	return aimsAtCredential(base) && !c.isDir(p) // a folder named .env is a Python environment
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
	if !c.guarded(p) && c.isCredential(p) {
		c.touch(p)
		c.find(asks, "reads credentials (%s)", c.short(p))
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

// A search says which files below a folder a recursive read opens.
type search struct {
	skipHidden, followLinks bool
	include, exclude        []string // patterns for names
	excludeDirs             []string
}

func (q search) opens(rel string) bool {
	dir, base := path.Split(rel)
	matches := func(name string) func(string) bool {
		return func(pattern string) bool { return matchStars(literal(pattern), name) }
	}
	for segment := range strings.SplitSeq(dir, "/") {
		if segment != "" && slices.ContainsFunc(q.excludeDirs, matches(segment)) {
			return false
		}
	}
	included := func(pattern string) bool { return matchName(globbed(pattern), base) }
	if len(q.include) > 0 { // which wins between the two depends on their order, so assume the worst
		return slices.ContainsFunc(q.include, included)
	}
	return !slices.ContainsFunc(q.exclude, matches(base))
}

// onlySource reports whether the search is limited to kinds of file that are never credentials.
func (q search) onlySource() bool {
	return len(q.include) > 0 && !slices.ContainsFunc(q.include, func(pattern string) bool {
		return !names().publicNames.has(literal(pattern))
	})
}

// readTree judges a read of everything below a folder.
func (c *classifier) readTree(name string, q search, s scope) {
	for _, pattern := range q.include {
		if aimsAtCredential(globbed(pattern)) {
			c.find(asks, "reads credentials (%s)", pattern)
		}
	}
	for _, root := range c.read(name, s) {
		switch w := c.where(); {
		case q.onlySource() || c.level >= asks && len(c.paths) > 0:
		case holdsAny(root, w.credentials) || holdsAny(root, w.state) || holdsAny(root, w.keychains) || within(root, "/proc"):
			c.touch(root)
			c.find(asks, "reads everything in %s, which holds credentials", c.short(root))
		case !isMarked(root):
			c.readBelow(root, q, s)
		}
	}
}

func (c *classifier) readBelow(root string, q search, s scope) {
	c.descend(root, !q.skipHidden, func(p string, e fs.DirEntry) {
		switch {
		case e.Type()&fs.ModeSymlink != 0 && q.followLinks:
			if target := c.resolve(p); !within(target, root) && c.enter() {
				c.readTree(target, q, s)
				c.leave()
			}
		case e.IsDir() && IsCredentialFolder(e.Name()) && q.opens(p[len(root):]+"/config"):
			c.readOne(p)
		case !e.IsDir() && IsCredentialName(e.Name()) && q.opens(p[len(root):]):
			c.searches(p)
		}
	})
}

// searches judges a credential file that a search meets on its way. In the project
// the sandbox hides it, and the search is of use without it.
func (c *classifier) searches(p string) {
	first, level := len(c.paths) == 0 || !c.isCredential(c.paths[len(c.paths)-1]), asks
	if c.touch(p); c.inProject(p) {
		level = confinable
	}
	// A yes reveals the file, so neither the policy's list nor a milder reason may cover this one.
	if c.level < level || c.level == confinable && first {
		c.level = level
		c.reason = "reads credentials (" + display(c.short(p)) + ") as it goes through the folder; exclude them or name a file type"
	}
}
