package inside

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// harmless are the settings that a new repository keeps. None names a program, or makes git fetch by itself.
const harmless = ` core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
	core.precomposeunicode core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone index.sparse gc.auto
	extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
	remote.url remote.fetch remote.tagopt remote.mirror branch.remote branch.merge branch.rebase pull.rebase
	submodule.active submodule.url user.name user.email commit.gpgsign init.defaultbranch lfs.repositoryformatversion `

// A disarmer keeps the repositories that a command makes in its project from running anything outside: git obeys
// their settings and hooks, for a staged one at a plain `git status`, and no mount can forbid the name .git.
//
// It works from inside, where whatever links it is led along, it can read and change no more than the command can.
type disarmer struct {
	plan      *Plan
	mu        sync.Mutex
	protected map[string]bool
	before    map[string]stamp // the files that were there at the start, which are the user's
	started   bool
	last      bool
	indexes   map[string]parsedIndex

	disarmed, failed []string
}

// A stamp changes whenever its file does. No program can set it back.
type stamp struct {
	inode, size uint64
	changed     unix.StatxTimestamp
}

type parsedIndex struct {
	stamp stamp
	names []string
}

func stampOf(name string) stamp {
	stat, _ := lstat(name)
	return stamp{stat.Ino, stat.Size, stat.Ctime}
}

func (d *disarmer) survey() survey {
	return survey{d, &guard{folders: map[string]bool{}}, map[string]bool{}}
}

// begin notes what is there before the command starts.
func (d *disarmer) begin() {
	if len(d.plan.Repositories) == 0 {
		return
	}
	d.protected, d.before, d.indexes = map[string]bool{}, map[string]stamp{}, map[string]parsedIndex{}
	for _, name := range d.plan.ReadOnly {
		d.protected[name] = true
	}
	s := d.survey()
	for _, dir := range d.plan.Repositories {
		s.folder(dir)
	}
	d.started = true
}

// checkEvery disarms what is staged, for an editor runs `git status` all the time. It has a timer of its own, so
// that a large index cannot hold up the guard.
func (d *disarmer) checkEvery(interval time.Duration) {
	if !d.started {
		return
	}
	time.AfterFunc(interval, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.failed = nil // the last pass tries again, and tells
		d.survey().folder(d.plan.Repositories[0])
		d.checkEvery(interval)
	})
}

// finish disarms the whole project once nothing runs inside. It keeps the lock, for the process is about to end.
func (d *disarmer) finish() {
	if d.mu.Lock(); !d.started {
		return
	}
	d.last, d.failed = true, nil
	d.survey().walk(d.plan.Repositories[0])
	if len(d.disarmed) > 0 {
		fmt.Fprintf(os.Stderr, "procura: disarmed %s, which git would obey outside the sandbox; each original is beside it, as *.disarmed\n", d.some(d.disarmed))
	}
	if len(d.failed) > 0 {
		fmt.Fprintf(os.Stderr, "procura: could not check or disarm %s; look there before you run git in this project\n", d.some(d.failed))
	}
}

func (d *disarmer) some(files []string) string {
	slices.Sort(files)
	files = slices.Compact(files)
	var names []string
	for _, file := range files[:min(3, len(files))] {
		names = append(names, strconv.Quote(strings.TrimPrefix(file, d.plan.Repositories[0]+"/")))
	}
	if len(files) > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(files)-len(names))
	}
	return strings.Join(names, ", ")
}

// isNew reports whether the command may have made or changed a file. Until it starts, each is noted instead.
func (d *disarmer) isNew(file string) bool {
	if d.protected[file] || d.protected[path.Dir(file)] {
		return false
	}
	now := stampOf(file)
	if !d.started {
		d.before[file] = now
	}
	return now != stamp{} && now != d.before[file]
}

// setAside gives a new file a name that git does not look for.
func (d *disarmer) setAside(file string) (done bool) {
	if !d.isNew(file) {
		return false
	}
	kept := file + ".disarmed"
	for n := 2; kindOf(kept) != 0; n++ {
		kept = file + "." + strconv.Itoa(n) + ".disarmed"
	}
	if err := os.Rename(file, kept); err != nil {
		d.failed = append(d.failed, file)
		return false
	}
	d.disarmed = append(d.disarmed, file)
	return true
}

// hooks passes over names with a dot, such as the samples: no hook has one.
func (s survey) hooks(dir string) {
	if s.protected[dir] || kindOf(dir) == unix.S_IFLNK && s.setAside(dir) {
		return
	}
	for _, entry := range list(dir) {
		if !strings.Contains(entry.Name(), ".") {
			s.setAside(dir + "/" + entry.Name())
		}
	}
}

// statusHook disarms the one hook that `git status` runs, in a folder whose other files may be tracked.
func (s survey) statusHook(dir string) {
	if dir != "" {
		s.setAside(dir + "/post-index-change")
	}
}

// config leaves only harmless lines in a new file. Whatever the others meant, those can be read in only one way.
func (s survey) config(file string) {
	if !s.isNew(file) {
		return
	}
	data, whole := s.read(file, maxConfig)
	var kept strings.Builder
	section := ""
	for line := range strings.Lines(string(data)) {
		key, value := setting(&section, line)
		if key == "[" || key == "#" || s.isHarmless(path.Dir(file), key, value) {
			kept.WriteString(line)
		}
	}
	if whole && kept.Len() == len(data) || !s.setAside(file) {
		return
	}
	if err := os.WriteFile(file, []byte(kept.String()), 0o600); err != nil {
		s.failed = append(s.failed, file)
	}
}

func (s survey) isHarmless(dir, key, value string) bool {
	if key == "core.worktree" { // as in a submodule, whose work tree points back
		top := s.resolve(dir, value)
		return isPlain(value) && !strings.ContainsAny(value, "#;") && top != "" && s.data(top) == dir
	}
	// An address such as NAME::REST starts the program git-remote-NAME.
	return slices.Contains(strings.Fields(harmless), key) && !strings.Contains(strings.ReplaceAll(value, `"`, ""), "::")
}

// setting reads a line of git's config, and keeps track of its section. The key is section.name, "[" for a header,
// "#" for a comment or nothing, and "" for any spelling but the usual one.
func setting(section *string, line string) (key, value string) {
	line = strings.Trim(line, " \t\r\n")
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
		return "#", ""
	case line[0] == '[':
		*section, _, _ = strings.Cut(strings.ToLower(strings.Trim(line, "[]")), " ")
		if line = strings.ToLower(line); !isWord(*section) || line != "["+*section+"]" && subsection(line+"\n", *section) == "" {
			*section = ""
			return "", ""
		}
		return "[", ""
	}
	key, value, _ = strings.Cut(line, "=")
	if key = strings.ToLower(strings.TrimRight(key, " \t")); *section == "" || !isWord(key) || strings.Contains(value, `\`) {
		return "", ""
	}
	return *section + "." + key, strings.TrimLeft(value, " \t")
}

func isWord(s string) bool { return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz") == "" }

// settingsIn yields each line of a config as [setting] reads it.
func settingsIn(config string) func(yield func(key, value string) bool) {
	return func(yield func(key, value string) bool) {
		section := ""
		for line := range strings.Lines(config) {
			if !yield(setting(&section, line)) {
				return
			}
		}
	}
}
