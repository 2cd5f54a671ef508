package shell

import (
	"path"
	"slices"
	"strings"
)

// change applies the rules common to writing and deleting.
func (c *classifier) change(p, verb string) {
	c.touch(p)
	switch w := c.where(); {
	case c.guarded(p):
	case names().disks.has(literal(p)):
		c.find(forbidden, "wipes the disk %s", p)
	case reachesAny(p, w.hooks), path.Base(p) == "procura" && !c.inProject(p) && !c.inTemp(p) && !c.isDir(p):
		c.find(forbidden, "could switch Procura's hook off (%s)", c.short(p))
	case c.isCredential(p):
		c.find(asks, "%s credentials (%s)", verb, c.short(p))
	case reachesAny(p, w.later), strings.Contains(strings.ToLower(p)+"/", "/.git/") && !c.inTemp(p):
		c.outside = c.outside || !isMarked(p) && reachesAny(p, w.later)
		c.find(asks, "%s %s, which decides what other tools run later", verb, c.short(p))
	}
}

// write judges the creation or change of a file.
func (c *classifier) write(name string, s scope) {
	all, final := c.targets(name, s)
	defer c.withoutRules()()
	for _, p := range all {
		if !isStream(p) && !isSocketPath(p) {
			c.change(p, "writes to")
		}
	}
	for _, p := range final {
		switch {
		case oneOf(p, "/dev/stdin /dev/fd/0"), c.crossed && isStream(p) && !oneOf(p, "/dev/null /dev/zero"):
			c.find(confinable, "writes to %s, which may be a file that it reads", p) // Linux opens that file anew
		case isStream(p) && !isMarked(p):
		case isSocketPath(p):
			c.useNetwork(p)
		case c.inProject(p) || c.inTemp(p) || p != "" && isOpaque(p[:1]):
			c.find(confinable, "writes to %s", c.short(p))
		default:
			c.outside = true
			c.find(asks, "writes to %s, outside the project", c.short(p))
		}
	}
}

// wipes blocks a change to all of the root, the home folder or a system folder,
// or to a folder that holds Procura's state or hook.
func (c *classifier) wipes(p string) {
	whole := p
	for oneOf(path.Base(whole), star+" "+star+star+" ."+star+" "+deep) {
		whole = path.Dir(whole)
	}
	switch w := c.where(); {
	case whole == "/" || names().systemFolders.has(whole):
		c.find(forbidden, "wipes the system (%s)", p)
	case !isMarked(whole) && holdsAny(whole, w.home):
		c.find(forbidden, "wipes the home folder")
	case holdsAny(p, w.state):
		c.find(forbidden, "touches Procura's own state (in %s)", c.short(p))
	case holdsAny(p, w.hooks) && (!c.inProject(p) && !holdsAny(p, w.project) || c.holdsLiveHook(p)):
		c.find(forbidden, "could switch Procura's hook off (%s)", c.short(p))
	}
}

// holdsLiveHook reports whether p is a client's own folder with settings in it.
func (c *classifier) holdsLiveHook(p string) bool {
	return !holdsAny(p, c.where().project) && slices.ContainsFunc(c.where().hooks, func(hook string) bool {
		return within(hook, p) && c.exists(hook)
	})
}

// remove judges the deletion of a file or of a folder with all in it. Deleting
// a link leaves its target alone.
func (c *classifier) remove(name string, s scope) {
	dir, base := path.Split(name)
	if oneOf(base, ". ..") || base == "" || isOpaque(base) {
		dir, base = name, ""
	}
	root, below, walks := strings.Cut(dir, "/"+deep) // a walk follows no links
	if walks {
		dir, base = root+"/", deep+below+base
	}
	_, parents := c.targets(dir, s)
	for _, parent := range parents {
		p := path.Join(parent, base)
		c.wipes(p)
		c.change(p, "deletes")
		if w := c.where(); c.inTemp(p) && !isOpaque(p) && !reachesAny(p, w.project) && !holdsAny(p, w.project) && !slices.Contains(w.temp, p) {
			c.find(confinable, "deletes %s", p)
		} else {
			c.outside = c.outside || !isOpaque(p) && !c.inProject(p)
			c.find(asks, "deletes %s", c.short(p))
		}
	}
}

// writeTree judges a change to a folder and all in it, short of deleting it.
func (c *classifier) writeTree(name string, s scope) {
	c.write(name, s)
	all, _ := c.targets(name, s)
	for _, p := range all {
		c.wipes(p)
	}
}
