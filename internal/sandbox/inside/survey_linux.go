package inside

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxIndex = 256 << 20
	maxPath  = unix.PathMax - 256 // with room for the names inside a repository
)

// A survey is one visit to the project's repositories, by the ways in which git comes to them.
type survey struct {
	*disarmer
	paths *guard // for its way of following a path
	seen  map[string]bool
}

// first reports whether this is the first visit, since repositories can name each other.
func (s survey) first(names ...string) bool {
	key := strings.Join(names, "\x00")
	seen := s.seen[key]
	s.seen[key] = true
	return !seen
}

// walk visits every repository from dir down, except among dependencies.
func (s survey) walk(dir string) {
	for level := []string{dir}; len(level) > 0; {
		var below []string
		for i, found := range EachFolder(level, s.look) {
			if below = append(below, found.folders...); found.git {
				s.folder(level[i])
			}
		}
		level = below
	}
}

// A look is what walk needs to know of a folder.
type look struct {
	git     bool // it may be a repository, or hold one
	folders []string
}

func (s survey) look(dir string) (found look) {
	for _, entry := range list(dir) {
		name := entry.Name()
		found.git = found.git || strings.EqualFold(name, ".git") || strings.EqualFold(name, "HEAD")
		if entry.IsDir() && !slices.Contains(s.plan.Unsearched, name) {
			found.folders = append(found.folders, dir+"/"+name)
		}
	}
	return found
}

// folder visits what git would find if it were started in dir.
func (s survey) folder(dir string) {
	if !s.first("folder", dir) {
		return
	}
	if isRepository(dir) { // a bare one
		s.repository(dir, "")
	}
	if data := s.data(dir); data != "" {
		s.repository(data, dir)
	}
}

// data returns the folder that a work tree's .git is or names, if any.
func (s survey) data(top string) string {
	dotGit := top + "/.git"
	switch kindOf(dotGit) {
	case unix.S_IFDIR:
		return dotGit
	case unix.S_IFLNK:
		if s.setAside(dotGit) {
			return ""
		}
		return s.resolve(top, ".git")
	}
	return s.pointer(dotGit, "gitdir: ")
}

// pointer returns the repository that a file names. A new one that leads anywhere else is set aside.
func (s survey) pointer(file, prefix string) (dir string) {
	text, whole := s.read(file, maxConfig)
	name, points := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if len(text) == 0 || !points {
		return ""
	}
	if dir = s.resolve(path.Dir(file), name); !whole || dir == "" || !isRepository(dir) {
		s.setAside(file)
		return ""
	}
	return dir
}

// resolve returns where name leads from dir, or "" if the way leaves the writable folders: /tmp and /proc, for two,
// will look different to git outside.
func (s survey) resolve(dir, name string) string {
	if !path.IsAbs(name) {
		name = dir + "/" + name
	}
	t, err := s.paths.follow(name)
	astray := func(step string) bool {
		above := func(root string) bool { return step == "/" || within(root, []string{step}) }
		return !within(step, s.plan.Write) && !slices.ContainsFunc(s.plan.Write, above)
	}
	if err != nil || !t.reached || !within(t.end, s.plan.Write) || slices.ContainsFunc(t.steps, astray) {
		return ""
	}
	return t.end
}

// repository visits git's data in dir, and the repositories that it has staged in the work tree top.
func (s survey) repository(dir, top string) {
	common := s.settings(dir)
	if top == "" || !s.first("tree", dir, top) {
		return
	}
	for _, name := range s.stagedIn(dir) {
		if len(top)+len(name) > maxPath { // git gets there in steps
			s.failed = append(s.failed, dir+"/index")
		} else if sub := s.resolve("/", path.Join(top, name)); sub != "" {
			s.folder(sub)
		}
	}
	for key, value := range settingsIn(s.text(common + "/config")) {
		if key == "core.worktree" {
			s.repository(dir, s.resolve(dir, value))
		} else if key == "core.hookspath" && !path.IsAbs(value) { // in a new work tree, the user's own setting names new files
			s.statusHook(s.resolve(top, value))
		}
	}
}

// settings disarms dir, with the folder that it shares, which it returns, and its work trees and submodules.
func (s survey) settings(dir string) (common string) {
	if common = s.pointer(dir+"/commondir", ""); common == "" {
		common = dir
	}
	if !s.first("settings", dir) {
		return common
	}
	s.config(dir + "/config")
	s.config(dir + "/config.worktree")
	s.hooks(dir + "/hooks")
	s.settings(common)
	if parent := path.Dir(dir); path.Base(parent) == "worktrees" { // the next sandbox would protect that, and so trust it
		s.settings(path.Dir(parent))
	}
	s.below(dir + "/worktrees")
	s.below(dir + "/modules")
	return common
}

// below visits the repositories in a folder of them. A submodule's name may have slashes.
func (s survey) below(dir string) {
	if kindOf(dir) == unix.S_IFLNK && s.setAside(dir) {
		return
	}
	for _, entry := range list(dir) {
		sub := dir + "/" + entry.Name()
		if entry.Type()&os.ModeSymlink != 0 {
			s.setAside(sub)
		} else if entry.IsDir() && (path.Base(dir) == "worktrees" || kindOf(sub+"/config") != 0 || isRepository(sub)) {
			s.settings(sub)
		} else if entry.IsDir() {
			s.below(sub)
		}
	}
}

// stagedIn reads an index again only when it has changed.
func (s survey) stagedIn(dir string) []string {
	now := stampOf(dir + "/index")
	if last, ok := s.indexes[dir]; ok && last.stamp == now && !s.last {
		return last.names
	}
	names := s.index(dir+"/index", false)
	replaces := slices.Contains(names, "") // an entry of a split index, whose name is in the shared part
	for _, entry := range list(dir) {
		if strings.HasPrefix(entry.Name(), "sharedindex.") {
			names = append(names, s.index(dir+"/"+entry.Name(), replaces)...)
		}
	}
	s.indexes[dir] = parsedIndex{now, names}
	return names
}

func (s survey) index(file string, all bool) []string {
	data, whole := s.read(file, maxIndex)
	if !whole {
		s.failed = append(s.failed, file)
	}
	return staged(data, all)
}

func (s survey) text(file string) string {
	data, _ := s.read(file, maxConfig)
	return string(data)
}

// read returns up to limit bytes of a plain file. What is new and no plain file, such as a link, is set aside.
func (s survey) read(name string, limit int64) (data []byte, whole bool) {
	kind := kindOf(name)
	if kind == 0 || kind != unix.S_IFREG && s.setAside(name) {
		return nil, true
	}
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, kind != unix.S_IFREG
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false
	}
	data = make([]byte, min(info.Size(), limit))
	n, err := io.ReadFull(file, data)
	return data[:n], err == nil && info.Size() <= limit
}

func isRepository(dir string) bool {
	return kindOf(dir+"/HEAD") != 0 && (kindOf(dir+"/objects") != 0 || kindOf(dir+"/commondir") != 0)
}

// kindOf returns a file's type, or 0 if there is none.
func kindOf(name string) uint16 {
	stat, _ := lstat(name)
	return stat.Mode & unix.S_IFMT
}

func list(dir string) []os.DirEntry {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(-1) // the command may be removing it
	return entries
}
