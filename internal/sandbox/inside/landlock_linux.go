package inside

import (
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The Landlock ABI versions that matter.
const (
	MinLandlock      = 2 // Linux 5.19: files can move between folders
	landlockTruncate = 3
	landlockScopes   = 6 // signals and abstract sockets stay inside
	landlockSockets  = 9 // sockets with a path stay inside
)

// Landlock returns the kernel's Landlock ABI version, or 0.
func Landlock() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// restrictThread takes from this thread, for good, all that the command must not have. With no_new_privs, not even
// root gets capabilities back by running a program.
func restrictThread(plan *Plan) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("setting no_new_privs: %w", err)
	}
	if err := applyLandlock(plan); err != nil {
		return fmt.Errorf("applying Landlock: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if err := applySeccomp(plan); err != nil {
		return fmt.Errorf("applying seccomp: %w", err)
	}
	return nil
}

// applyLandlock closes what read-only mounts leave open: named pipes, sockets, signals to the process group, and
// reopening an inherited descriptor for writing. It also forbids any change of mounts.
func applyLandlock(plan *Plan) error {
	file := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE)
	if plan.Landlock >= landlockTruncate {
		file |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	folder := file | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	attr := unix.LandlockRulesetAttr{Handled_access_fs: folder}
	if plan.Landlock >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if plan.Landlock >= landlockSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX // granted nowhere: only servers inside can be reached
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	for _, name := range writablePaths(plan) {
		if isDir(name) {
			allow(ruleset, name, folder)
		} else {
			allow(ruleset, name, file)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func writablePaths(plan *Plan) []string {
	names := slices.Concat(plan.Write, plan.Scratch,
		[]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/console", "/dev/pts", "/dev/shm"})
	if plan.GitConfig != "" {
		names = append(names, configFolder)
	}
	for fd := range 3 { // so that >/dev/stderr works
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
			names = append(names, "/proc/self/fd/"+strconv.Itoa(fd))
		}
	}
	return names
}

// allow grants access below name. What is missing, or is a pipe, takes no rule; failing grants nothing.
func allow(ruleset uintptr, name string, access uint64) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}
