package inside

import (
	"errors"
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

// What is mounted over a path.
const (
	emptyDir  = stock + "/dir"
	emptyFile = stock + "/file"
	absent    = stock + "/absent" // a link to nowhere: reading finds no file, and writing cannot make one
)

// A guard keeps the plan's hidden and read-only paths so, by mounting over them.
type guard struct {
	plan    *Plan
	mu      sync.Mutex
	covered map[string]uint64 // the mount that covers each path
	folders map[string]bool   // paths found to be folders in this pass; most guarded paths share their start
	held    placeholders
	config  configCopy
	masked  []string
	masks   map[string][]string // for each of masked, its texts and their replacements
	made    int                 // how many stand-ins for files have been made
}

func newGuard(plan *Plan) *guard {
	g := &guard{plan: plan, covered: map[string]uint64{}, folders: map[string]bool{}, held: placeholders{}, masks: map[string][]string{}}
	for m := range slices.Chunk(plan.Mask, 3) {
		g.masked, g.masks[m[0]] = append(g.masked, m[0]), append(g.masks[m[0]], m[1:]...)
	}
	g.masked, g.config.mask = slices.Compact(g.masked), strings.NewReplacer(g.masks[plan.GitConfig]...)
	return g
}

// A trail is the way to a path.
type trail struct {
	name    string   // as it was given
	steps   []string // the folders and links passed
	end     string   // the path itself, free of links, or the first part of it that is missing or no folder
	reached bool     // end is the path itself, and exists
	stat    unix.Statx_t
}

func (t trail) isFile() bool { return t.reached && t.stat.Mode&unix.S_IFMT == unix.S_IFREG }

func lstat(name string) (stat unix.Statx_t, err error) {
	err = unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err
}

// follow resolves name as the kernel would, and stops early at a path that it has covered.
func (g *guard) follow(name string) (t trail, err error) {
	t.name, t.end = name, "/"
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		part := rest[0]
		if rest = rest[1:]; part == "" {
			continue
		}
		if t.end = path.Join(t.end, part); len(rest) > 0 && g.folders[t.end] {
			t.steps = append(t.steps, t.end)
			continue
		}
		if t.stat, err = lstat(t.end); errors.Is(err, unix.ENOENT) || outOfReach(t.end, err) {
			return t, nil
		} else if err != nil {
			return t, err
		}
		kind := t.stat.Mode & unix.S_IFMT
		switch {
		case kind == unix.S_IFLNK && !g.covers(t):
			target, err := os.Readlink(t.end)
			if links++; err != nil || links > 40 {
				return t, err // a loop leads nowhere
			}
			t.steps, t.end = append(t.steps, t.end), path.Dir(t.end)
			if rest = append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
				t.end = "/"
			}
		case len(rest) > 0 && kind != unix.S_IFDIR:
			return t, nil
		case len(rest) > 0:
			t.steps, g.folders[t.end] = append(t.steps, t.end), true
		}
	}
	t.reached = true
	return t, nil
}

// outOfReach reports whether err means that the command cannot get at name either, not even after a chmod.
func outOfReach(name string, err error) bool {
	if !errors.Is(err, unix.EACCES) {
		return errors.Is(err, unix.EROFS) || errors.Is(err, unix.ENAMETOOLONG)
	}
	// Every owner but the user shows as nobody here. Over the user's own folders this process overrides permissions,
	// unless they belong to another group.
	const nobody = 65534
	dir, err := lstat(path.Dir(name))
	return err == nil && dir.Uid == nobody
}

func (g *guard) covers(t trail) bool {
	mount, ok := g.covered[t.end]
	return ok && mount == t.stat.Mnt_id
}

// pin stops the folders and links on the way to a guarded path from being renamed or removed, which would let another
// take their place. The kernel refuses that for whatever is a mount point anywhere in the namespace, so the mounts go
// in the read-only tree, underneath the writable folders, where they put no boundary in the way of other renames.
func (g *guard) pin() error {
	if len(g.plan.Write) == 0 {
		return nil
	}
	pinned := map[string]bool{}
	for _, name := range slices.Concat(g.plan.Hide, g.plan.Lock, g.plan.ReadOnly, g.masked) {
		t, err := g.follow(name)
		for _, step := range t.steps {
			if err == nil && !pinned[step] && within(path.Dir(step), g.plan.Write) {
				pinned[step], err = true, bind(step, step, readOnly)
			}
		}
		if err != nil {
			return fmt.Errorf("protecting %s: %w", name, err)
		}
	}
	return nil
}

// cover mounts over each guarded path that is not covered yet.
func (g *guard) cover() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.folders)
	// Copies come after what is hidden, so that a link to a hidden file gets no copy of it.
	return errors.Join(g.each(g.plan.Lock, g.lock), g.each(g.plan.Hide, g.hide), g.each([]string{g.plan.GitConfig}, g.copyConfig),
		g.each(g.masked, g.mask), g.each(g.plan.ReadOnly, g.freeze), g.config.sync())
}

// each mounts over every path what source names for it, if anything.
func (g *guard) each(names []string, source func(trail) (string, error)) (failed error) {
	for _, name := range names {
		t, err := g.follow(name)
		from := ""
		if err == nil && !g.covers(t) {
			from, err = source(t)
		}
		if err == nil && from != "" {
			if err = bind(from, t.end, readOnly); err == nil {
				t.stat, err = lstat(t.end)
				g.covered[t.end] = t.stat.Mnt_id
			}
		}
		if err != nil {
			failed = fmt.Errorf("protecting %s: %w", name, err)
		}
	}
	return failed
}

func (g *guard) hide(t trail) (string, error) {
	switch {
	case !t.reached || isPlaceholder(t.stat) || t.stat.Mode&unix.S_IFMT == unix.S_IFCHR: // a link to /dev/null
		return "", nil
	case t.stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		return emptyDir, nil
	}
	return emptyFile, nil
}

// lock makes an unreadable file of the same size and age.
func (g *guard) lock(t trail) (string, error) {
	if !t.isFile() {
		return g.hide(t)
	}
	return g.standIn(t, "", 0)
}

// mask makes a copy of the same size and age, with the plan's texts replaced.
func (g *guard) mask(t trail) (string, error) {
	if !t.isFile() {
		return "", nil
	}
	text, err := os.ReadFile(t.end)
	if err != nil {
		return "", err
	}
	if texts := g.masks[t.name]; texts[0] == "" { // lines to add
		t.stat.Size = uint64(len(text) + len(texts[1]))
		return g.standIn(t, string(text)+texts[1], 0o400)
	}
	return g.standIn(t, strings.NewReplacer(g.masks[t.name]...).Replace(string(text)), 0o400)
}

func (g *guard) standIn(t trail, text string, mode os.FileMode) (string, error) {
	g.made++
	name := stock + "/file-" + strconv.Itoa(g.made)
	modified := time.Unix(t.stat.Mtime.Sec, int64(t.stat.Mtime.Nsec))
	return name, errors.Join(os.WriteFile(name, []byte(text), mode|os.FileMode(t.stat.Mode&0o100)),
		os.Truncate(name, int64(t.stat.Size)), os.Chtimes(name, modified, modified))
}

func (g *guard) copyConfig(t trail) (string, error) {
	if !t.isFile() || t.stat.Size == 0 || isPlaceholder(t.stat) {
		return "", nil
	}
	return g.config.open(t.end)
}

func (g *guard) freeze(t trail) (string, error) {
	if !within(t.end, g.plan.Write) {
		// In a scratch folder, other than /tmp, what is missing can be made: it ends with the sandbox.
		if t.reached && within(t.end, g.plan.Scratch[1:]) {
			return t.end, nil
		}
		return "", nil
	}
	if stat, err := lstat(t.end); err == nil && !isPlaceholder(stat) {
		return t.end, nil
	}
	source, err := g.held.hold(t.end)
	if outOfReach(t.end, err) {
		return "", nil
	}
	return source, err
}

// renewEvery covers paths again. The kernel drops a mount when someone outside replaces the file under it, as editors
// and `git config` do, and a hidden path may come to exist later.
func (g *guard) renewEvery(interval time.Duration) {
	time.AfterFunc(interval, func() {
		_ = g.cover() // a path that is being replaced just now is covered next time
		g.renewEvery(interval)
	})
}

// release carries out the last upstreams and removes the placeholders, once nothing runs inside. It keeps the lock,
// for the process is about to end.
func (g *guard) release() {
	g.mu.Lock()
	if g.config.real != nil {
		g.finishConfig()
	}
	for _, dir := range g.plan.Write {
		if g.held.anyIn(dir) {
			_ = unix.Unmount(dir, unix.MNT_DETACH) // a mount point cannot be removed
		}
	}
	g.held.remove()
}

func (g *guard) finishConfig() {
	if _, changed := g.config.changed(); changed {
		if err := errors.Join(g.each([]string{g.plan.GitConfig}, g.copyConfig), g.config.sync()); err != nil {
			fmt.Fprintln(os.Stderr, "procura: saving the upstreams of branches:", err)
		}
	}
	if g.config.discarded {
		fmt.Fprintln(os.Stderr, "procura: changes to the project's git settings, other than a new upstream of the branch's own name on origin, ended with the sandbox; to keep them, make them outside")
	}
}
