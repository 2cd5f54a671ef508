package inside

import (
	"errors"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// Placeholders are made where a read-only path does not exist, since only what exists can be mounted over. Each is an
// unbound socket, which git, grep and archivers pass over, and is marked by the sticky bit. Sandboxes in one project
// share them: each holds a shared lock on the folder, and the last to leave removes them, with any left by a crash.
type placeholders map[string]*heldFolder

type heldFolder struct {
	fd    int
	names map[string]bool
}

// neutral gives the contents that change nothing, for the files that git insists on reading if they exist at all.
func neutral(name string) (contents string, ok bool) {
	switch path.Base(name) {
	case "commondir":
		return ".\n", true
	case "config.worktree":
		return "", true
	}
	return "", false
}

func isPlaceholder(stat unix.Statx_t) bool {
	return stat.Mode == unix.S_IFSOCK|unix.S_ISVTX || stat.Mode == unix.S_IFREG|unix.S_ISVTX|0o444 && stat.Size <= 2
}

// hold makes or joins the placeholder at name, and returns what to mount over it.
func (p placeholders) hold(name string) (source string, err error) {
	dir, base := path.Dir(name), path.Base(name)
	if p[dir] == nil {
		fd, err := lockShared(dir)
		if err != nil {
			return "", err
		}
		p[dir] = &heldFolder{fd, map[string]bool{}}
	}
	p[dir].names[base] = true
	if contents, ok := neutral(name); ok {
		source, err = name, createWhole(name, contents)
	} else {
		source, err = absent, unix.Mknodat(p[dir].fd, base, unix.S_IFSOCK|unix.S_ISVTX, 0)
	}
	if errors.Is(err, unix.EEXIST) {
		err = nil
	}
	return source, err
}

// createWhole gives the file its name last, so that a git running outside never reads half of it.
func createWhole(name, contents string) error {
	file, err := os.CreateTemp(path.Dir(name), "procura")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(contents)
	if err := errors.Join(err, file.Chmod(os.ModeSticky|0o444), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), name)
}

// lockShared waits for a sandbox that is tidying up, but not for ever for some other program's lock.
func lockShared(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for range 5000 {
		if err = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		unix.Close(fd)
		return -1, &os.PathError{Op: "locking", Path: dir, Err: err}
	}
	return fd, nil
}

func (p placeholders) anyIn(root string) bool {
	for dir := range p {
		if within(dir, []string{root}) {
			return true
		}
	}
	return false
}

func (p placeholders) remove() {
	for _, folder := range p {
		if unix.Flock(folder.fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
			continue
		}
		for name := range folder.names {
			var stat unix.Statx_t
			if unix.Statx(folder.fd, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &stat) == nil && isPlaceholder(stat) {
				_ = unix.Unlinkat(folder.fd, name, 0) // the next sandbox tries again
			}
		}
	}
}
