package shell

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// places are the paths that matter in one Env, both as given and with links
// resolved. They are worked out when a command first names a file.
type places struct {
	project, home, temp, state, keychains, credentials, hooks, later []string
}

func (c *classifier) where() *places {
	if c.places != nil {
		return c.places
	}
	both := func(paths ...string) (out []string) {
		for _, p := range paths {
			if p = filepath.ToSlash(p); p != "" {
				out = union(out, []string{path.Clean(p), c.resolve(p)})
			}
		}
		return out
	}
	n := names()
	w := &places{home: both(c.env.Home), state: both(c.env.State...), temp: both(c.env.Temp, "/tmp", "/var/tmp")}
	w.credentials = append([]string{"/dev/mem", "/dev/input"}, n.systemCredentials...)
	w.keychains = []string{"/Library/Keychains"}
	for _, home := range w.home {
		w.keychains = append(w.keychains, inHome(home, c.env.Getenv, n.keychains)...)
		w.credentials = append(w.credentials, c.withTargets(inHome(home, c.env.Getenv, n.homeCredentials))...)
		w.hooks = append(w.hooks, c.withTargets(inHome(home, c.env.Getenv, n.homeHooks))...)
		w.later = append(w.later, inHome(home, c.env.Getenv, n.homeLater)...)
	}
	for _, project := range both(c.env.Project) {
		w.hooks = append(w.hooks, under(project, n.projectHooks)...)
		w.later = append(w.later, under(project, n.projectLater)...)
		if project != "/" && !holdsAny(project, w.home) { // the sandbox refuses these as projects
			w.project = append(w.project, project)
		}
	}
	c.places = w
	return w
}

// withTargets adds the targets of those paths that lead through links, as in a home
// folder kept in a repository of dotfiles.
func (c *classifier) withTargets(paths []string) []string {
	for _, p := range paths {
		if real := c.resolve(p); real != p {
			paths = append(paths, real)
		}
	}
	return paths
}

func (c *classifier) inProject(p string) bool { return withinAny(p, c.where().project) }

// inTemp leaves out a home folder that itself lies in a temporary one.
func (c *classifier) inTemp(p string) bool {
	w := c.where()
	return slices.ContainsFunc(w.temp, func(temp string) bool {
		return within(p, temp) && (!withinAny(p, w.home) || withinAny(temp, w.home) && !slices.Contains(w.home, temp))
	})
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

// within reports whether p is dir or lies below it.
func within(p, dir string) bool {
	return dir != "" && strings.HasPrefix(p, dir) && (len(p) == len(dir) || p[len(dir)] == '/' || dir == "/")
}

// overlap compares a pattern with a protected path, erring towards a match. It
// reports whether the pattern could name that path or something in it, and
// whether it could name a folder above it.
func overlap(pattern, protected string) (inside, above bool) {
	pattern, protected = strings.Trim(pattern, "/"), strings.Trim(protected, "/")
	for pattern != "" && protected != "" {
		var want, have string
		want, pattern, _ = strings.Cut(pattern, "/")
		have, protected, _ = strings.Cut(protected, "/")
		if want == deep || want == deepVisible {
			return false, pattern == star // only an unfiltered walk takes whole folders
		}
		if isOpaque(want) || !matchGlob(want, have) {
			return false, false
		}
	}
	return protected == "", protected != ""
}

// withinAny is exact, for deciding that a path is safe.
func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(p, dir) })
}

// reachesAny reports whether a pattern could name one of the paths or something in it.
func reachesAny(pattern string, paths []string) bool {
	return path.IsAbs(pattern) && slices.ContainsFunc(paths, func(p string) bool {
		inside, _ := overlap(pattern, p)
		return inside
	})
}

// holdsAny reports whether a pattern could name one of the paths or a folder above it.
func holdsAny(pattern string, paths []string) bool {
	return path.IsAbs(pattern) && slices.ContainsFunc(paths, func(p string) bool {
		inside, above := overlap(pattern, p)
		return above || inside && strings.Count(pattern, "/") == strings.Count(p, "/")
	})
}
