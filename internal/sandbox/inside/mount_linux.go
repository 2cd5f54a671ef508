package inside

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// stock holds, in the sandbox's own memory, what is mounted over other paths and what is written to overlays.
	stock = "/dev/.procura"

	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
)

// A layer is a folder that is put on top of the read-only system.
type layer struct {
	path string
	tree int // a detached copy of the real folder, or overlaid
}

const overlaid = -1

// buildFileSystem makes every mount read-only, replaces /dev and /proc, puts the writable folders on top, and covers
// what is hidden or stays read-only. Read-only mounts, unlike Landlock, also stop chmod, touch and extended attributes.
func buildFileSystem(plan *Plan, guard *guard) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	layers, err := copyLayers(plan)
	if err != nil {
		return err
	}
	devices, err := copyDevices()
	if err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: readOnly}); err != nil {
		return fmt.Errorf("making the system read-only: %w", err)
	}
	if err := guard.pin(); err != nil {
		return err
	}
	if err := buildDev(devices); err != nil {
		return fmt.Errorf("building /dev: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	for i, layer := range layers {
		if err := layer.mount(stock + "/" + strconv.Itoa(i)); err != nil {
			return fmt.Errorf("mounting %s: %w", layer.path, err)
		}
	}
	if err := writeFiles(plan.Files); err != nil {
		return err
	}
	return guard.cover()
}

// writeFiles never writes through a link that was there before.
func writeFiles(files []string) error {
	for file := range slices.Chunk(files, 2) {
		_ = os.Remove(file[0]) // in a scratch folder, so the real one stays
		f, err := os.OpenFile(file[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = f.WriteString(file[1])
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// copyLayers returns the layers, outer ones first. A read-only folder under /tmp needs one too, or writes to it would
// seem to succeed.
func copyLayers(plan *Plan) ([]layer, error) {
	var layers []layer
	for _, dir := range plan.Scratch {
		layers = append(layers, layer{dir, overlaid})
	}
	dirs := slices.Clone(plan.Write)
	for _, dir := range slices.Concat(plan.ReadOnly, []string{plan.Dir}) {
		if strings.HasPrefix(dir, "/tmp/") && !within(dir, dirs) && isDir(dir) {
			dirs = append(dirs, dir)
		}
	}
	for i, dir := range dirs {
		attributes := uint64(readOnly)
		if i < len(plan.Write) {
			attributes = writable
		}
		tree, err := copyTree(dir, attributes)
		if err != nil {
			return nil, err
		}
		if i >= len(plan.Write) && isLink(dir) { // its target is read-only or not on its own account
			unix.Close(tree)
			continue
		}
		layers = append(layers, layer{dir, tree})
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return len(a.path) - len(b.path) })
	return layers, nil
}

func (l layer) mount(store string) error {
	if l.tree != overlaid {
		if isDir("/proc/self/fd/" + strconv.Itoa(l.tree)) {
			_ = os.MkdirAll(l.path, 0o700) // missing only under a /tmp that starts empty; attach reports a failure
		}
		return attach(l.tree, l.path)
	}
	upper, work := store+"-upper", store+"-work"
	if err := errors.Join(os.Mkdir(upper, 0o700), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	lower := strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace(l.path)
	err := unix.Mount("procura", l.path, "overlay", unix.MS_NOSUID|unix.MS_NODEV,
		"userxattr,lowerdir="+lower+",upperdir="+upper+",workdir="+work)
	// The kernel refuses to overlay some folders, such as one with a mount below it. Then /tmp starts empty, and
	// any other stays read-only.
	if err != nil && l.path == "/tmp" {
		return bind(upper, l.path, writable)
	}
	return nil
}

// copyDevices takes the harmless devices, and the command's own terminal as "console", where ttyname finds it.
func copyDevices() ([]layer, error) {
	sources := map[string]string{}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		sources["/dev/"+name] = "/dev/" + name
	}
	for fd := range 3 {
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			sources["/dev/console"], _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		}
	}
	var devices []layer
	for target, source := range sources {
		tree, err := copyTree(source, unix.MOUNT_ATTR_RDONLY)
		if err == nil {
			devices = append(devices, layer{target, tree})
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	return devices, nil
}

// buildDev leaves out disks, and the user's other terminals and shared memory.
func buildDev(devices []layer) error {
	if err := unix.Mount("procura", "/dev", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	var errs []error
	for _, dir := range []string{"/dev/pts", "/dev/shm", stock, emptyDir} {
		errs = append(errs, os.Mkdir(dir, 0o700))
	}
	for _, device := range devices {
		errs = append(errs, unix.Mknod(device.path, unix.S_IFREG, 0), attach(device.tree, device.path))
	}
	for link, target := range map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/ptmx": "pts/ptmx", absent: "/proc/read-only-in-the-sandbox",
	} {
		errs = append(errs, os.Symlink(target, link))
	}
	return errors.Join(append(errs, unix.Mknod(emptyFile, unix.S_IFREG|0o400, 0),
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=600"))...)
}

// copyTree returns a detached copy of the mounts at and below source. It does not follow a final link.
func copyTree(source string, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return -1, fmt.Errorf("mounting %s: %w", source, err)
	}
	return tree, nil
}

func attach(tree int, target string) error {
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func bind(source, target string, attributes uint64) error {
	tree, err := copyTree(source, attributes)
	if err != nil {
		return err
	}
	return attach(tree, target)
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func isLink(name string) bool {
	_, err := os.Readlink(name)
	return err == nil
}

// within reports whether the clean path name is one of dirs or lies below one.
func within(name string, dirs []string) bool {
	for ; !slices.Contains(dirs, name); name = path.Dir(name) {
		if len(name) <= 1 {
			return false
		}
	}
	return true
}
