package shell

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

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

// searchOf reads the filters of grep, rg and their like.
func searchOf(v *invocation) search {
	q := search{
		skipHidden:  v.has("visible") && !v.has("hidden"),
		followLinks: v.has("follow"),
		include:     v.values("--include"),
		exclude:     v.values("--exclude"),
		excludeDirs: v.values("--exclude-dir"),
	}
	if v.words[0] != "rg" {
		first := slices.IndexFunc(v.options, func(o option) bool { return oneOf(o.name, "--include --exclude") })
		if len(q.include) > 0 && v.options[first].name == "--exclude" { // grep then opens whatever matches neither
			q.include, q.exclude = nil, nil
		}
		return q
	}
	for _, glob := range v.values("-g --glob --iglob") {
		if rest, excluded := strings.CutPrefix(glob, "!"); excluded {
			q.exclude, q.excludeDirs = append(q.exclude, rest), append(q.excludeDirs, strings.TrimSuffix(strings.TrimSuffix(rest, "/**"), "/"))
			continue
		}
		q.skipHidden = false // a glob overrides rg's own filters
		stem, choices, _ := strings.Cut(path.Base(glob), "{")
		choices, tail, _ := strings.Cut(choices, "}")
		if strings.Contains(tail, "{") || strings.Contains(choices, "{") {
			choices, tail = "*", ""
		}
		for choice := range strings.SplitSeq(choices, ",") {
			q.include = append(q.include, stem+choice+tail)
		}
	}
	for _, kind := range v.values("-t --type") {
		if q.include = append(q.include, "*."+kind); !names().publicNames.has("*."+kind) && !oneOf(kind, "rust python ruby markdown") || v.uses("--type-add") {
			q.include, q.skipHidden = append(q.include, "*"), false
		}
	}
	return q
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
	c.descend(root, !q.skipHidden, names().dependencies, func(p string, e fs.DirEntry) {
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
		case !e.IsDir() && names().keyedSettings.has(p) && q.opens(p[len(root):]):
			c.keyIn(p)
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

func (c *classifier) searchOutput(v *invocation, s scope) []string {
	q, files := searchOf(v), v.operands
	if v.role(0) == "text" && len(files) > 0 {
		files = files[1:]
	}
	fromInput := len(files) == 0 && (!v.has("recursive") || v.has("filter") && s.stdin != nil)
	oneFile := len(files) == 1 && !isMarked(files[0]) && (!v.has("recursive") || path.Ext(files[0]) != "" && !slices.ContainsFunc(absolute(files[0], s), c.isDir) && !strings.HasSuffix(files[0], "."))
	switch {
	case v.uses("-q") && v.usesOnly("-q -s -i -I -v -E -F -P -w -x -e"):
		return []string{""}
	case v.uses("-c --count") && (fromInput || oneFile) && v.usesOnly("-c --count -i -v -E -F -w -e"):
		return []string{number}
	case v.uses("-n") && (oneFile || fromInput) && v.usesOnly("-n -i -E -F -P -w -x -m -e"):
		return []string{number + ":" + unknown}
	case fromInput && v.usesOnly("-v -i -E -F -P -w -x -e -m -a -z -Z"):
		return wholeLines(s.stdin)
	case !v.uses("-l -L --files-with-matches --files-without-match --files") || fromInput && !v.uses("--files"), q.followLinks:
		return nil
	case !v.has("recursive") && !v.uses("--files"):
		return mapped(files, func(f string) string { return f + star }) // there may be several
	case q.skipHidden:
		return below(files, deepVisible, q.include)
	}
	return below(files, deep, q.include)
}
