package shell

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// FS answers questions about absolute paths, as the os functions of the same names do.
type FS interface {
	Stat(path string) (fs.FileInfo, error)
	Readlink(path string) (string, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	ReadFile(path string) ([]byte, error) // used only for small settings files, such as .git/config
}

// Disk is the real file system.
type Disk struct{}

// Stat calls os.Stat.
func (Disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Readlink calls os.Readlink.
func (Disk) Readlink(path string) (string, error) { return os.Readlink(path) }

// ReadDir calls os.ReadDir.
func (Disk) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

// ReadFile calls os.ReadFile.
func (Disk) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

type nothing struct{}

func (nothing) Stat(string) (fs.FileInfo, error)      { return nil, fs.ErrNotExist }
func (nothing) Readlink(string) (string, error)       { return "", fs.ErrNotExist }
func (nothing) ReadDir(string) ([]fs.DirEntry, error) { return nil, fs.ErrNotExist }
func (nothing) ReadFile(string) ([]byte, error)       { return nil, fs.ErrNotExist }

func (c *classifier) exists(p string) bool {
	_, err := c.env.FS.Stat(p)
	return err == nil
}

func (c *classifier) isDir(p string) bool {
	info, err := c.env.FS.Stat(p)
	return err == nil && info.IsDir()
}

// spend counts work on the file system, and reports whether it is within bounds.
func (c *classifier) spend(n int) bool {
	if c.entries += n; c.entries > maxEntries {
		c.find(confinable, "reaches too many files to check for credentials; name a smaller folder or a file type")
	}
	return c.entries <= maxEntries
}

func (c *classifier) list(dir string) []fs.DirEntry {
	entries, seen := c.listings[dir]
	if !seen && c.spend(1) {
		entries, _ = c.env.FS.ReadDir(dir) // what cannot be listed, the command cannot list either
		c.listings[dir] = entries
		c.spend(len(entries))
	}
	if c.bytes += len(entries); c.bytes > maxBytes {
		c.tooComplex()
		return nil
	}
	return entries
}

// link returns the target of a link, or "" for anything else.
func (c *classifier) link(p string) string {
	target, seen := c.links[p]
	if !seen && c.spend(1) {
		target, _ = c.env.FS.Readlink(p) // the error says that it is no link
		c.links[p] = target
	}
	return target
}

// resolve follows links as the kernel does, also those that dangle: a write
// through one creates its target. It leaves /proc and /dev/fd alone, since their
// links would describe this process and not the command's.
func (c *classifier) resolve(p string) string {
	if !path.IsAbs(p) {
		return path.Clean(p)
	}
	done, links := "/", 0
	for p != "" {
		var segment string
		segment, p, _ = strings.Cut(p, "/")
		next := path.Join(done, segment)
		if c.bytes += len(next) / 16; c.bytes > maxBytes {
			c.tooComplex()
			return unknown
		}
		if segment == ".." && (strings.HasPrefix(done, "/proc/") || done == "/dev/fd") || next != done && done != "/dev/fd" && isStream(done) {
			c.find(asks, "goes through %s, which may be a link to anywhere", done)
		}
		if next == done || links > 40 || isMarked(next) || within(next, "/proc") || isStream(next) {
			done = next
			continue
		}
		target := c.link(next)
		if target == "" {
			done = next
			continue
		}
		if links, p = links+1, target+"/"+p; path.IsAbs(target) {
			done = "/"
		}
	}
	return done
}

// matching returns those files of a pattern that could be credentials or pass for
// flags. A system is too large to walk for source files, of which only a planted
// one could be either; so the project, which strangers write, stands for it.
func (c *classifier) matching(pattern string) []string {
	root, name, walks := strings.Cut(pattern, "/"+deep+"/")
	if walks && (root == "" || names().systemFolders.has(root)) && names().publicNames.has(literal(name)) {
		if !strings.HasPrefix(c.env.Project, root+"/") {
			return nil
		}
		pattern = c.env.Project + pattern[len(root):]
	}
	return c.glob(pattern, names().dependencies)
}

// glob returns the files that an absolute pattern matches now. A walk leaves out the skipped folders.
func (c *classifier) glob(pattern string, skipped nameList) []string {
	if !path.IsAbs(pattern) {
		return nil
	}
	found := []string{""}
	segments := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' })
	for i, segment := range segments {
		var next []string
		for _, dir := range found {
			switch {
			case segment == deep || segment == deepVisible:
				next = append(next, dir)
				c.descend(dir, segment == deep, skipped, func(p string, e fs.DirEntry) {
					if e.IsDir() {
						next = append(next, p)
					}
				})
			case isMarked(segment):
				dots := i > 0 && segments[i-1] == deep
				for _, e := range c.list(dir + "/") {
					if matchGlob(segment, e.Name()) || dots && matchName(segment, e.Name()) {
						next = append(next, dir+"/"+e.Name())
					}
				}
			case c.spend(1) && c.exists(dir+"/"+segment):
				next = append(next, dir+"/"+segment)
			}
		}
		found = next
	}
	return found
}

// descend visits what lies below dir, except in the skipped folders. It does not follow links.
func (c *classifier) descend(dir string, hidden bool, skipped nameList, visit func(string, fs.DirEntry)) {
	for queue := []string{dir}; len(queue) > 0; queue = queue[1:] {
		for _, e := range c.list(queue[0] + "/") {
			if !hidden && e.Name()[0] == '.' || e.IsDir() && skipped.has(e.Name()) {
				continue
			}
			p := queue[0] + "/" + e.Name()
			visit(p, e)
			if e.IsDir() {
				queue = append(queue, p)
			}
		}
	}
}
