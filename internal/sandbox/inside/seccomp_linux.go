package inside

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data. Only the low half of an argument is read, as the kernel does for
// each argument tested here.
const (
	callNumber = 0
	callArch   = 4
	argument0  = 16
	argument1  = 24
)

type program = []unix.SockFilter

// filter lists the system calls that reach past namespaces and Landlock.
func filter(plan *Plan) program {
	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} // not AF_VSOCK, which has no namespace
	if plan.Landlock >= landlockSockets {
		families = append(families, unix.AF_UNIX)
	}
	rules := slices.Concat(
		// Typing into the terminal, and the kernel's keychain.
		on(unix.SYS_IOCTL, load(argument1), ifAny(refuse(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)),
		never(unix.EPERM, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		on(unix.SYS_SOCKET, load(argument0), ifAny(permit(), families...), refuse(unix.EAFNOSUPPORT)),
		// A new user namespace would give capabilities back.
		on(unix.SYS_UNSHARE, load(argument0), mask(unix.CLONE_NEWUSER), ifAny(permit(), 0), refuse(unix.EPERM)),
		on(unix.SYS_CLONE, load(argument0), mask(unix.CLONE_NEWUSER), ifAny(permit(), 0), refuse(unix.EPERM)),
		// These hide their arguments from a filter. Programs fall back to the older calls.
		never(unix.ENOSYS, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP),
		never(unix.EPERM, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG),
	)
	if plan.Landlock < landlockSockets { // one of a datagram pair can still send to any path
		rules = append(rules, on(unix.SYS_SOCKETPAIR, load(argument1), mask(0xf),
			ifAny(permit(), unix.SOCK_STREAM, unix.SOCK_SEQPACKET), refuse(unix.EAFNOSUPPORT))...)
	}
	if plan.Landlock < landlockScopes { // a process group may have members outside
		rules = append(rules, on(unix.SYS_KILL, load(argument0), ifAny(refuse(unix.EPERM), 0))...)
	}
	if plan.Nested && len(plan.Write) == 0 { // there are no read-only mounts to stop these
		rules = append(rules, never(unix.EPERM, metadataCalls()...)...)
	}
	return rules
}

func metadataCalls() []uint32 {
	calls := []uint32{
		unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT, unix.SYS_TRUNCATE,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
	}
	if runtime.GOARCH == "amd64" {
		calls = append(calls, 90, 92, 94, 132, 235, 261) // chmod, chown, lchown, utime, utimes, futimesat
	}
	return calls
}

// Arch returns the kernel's name for this processor, or 0 if the filter was not written for it.
func Arch() uint32 {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64
	}
	return 0
}

func applySeccomp(plan *Plan) error {
	if Arch() == 0 {
		return errors.ErrUnsupported
	}
	const x32 = 0x40000000 // 32-bit calls have other numbers, and would pass every rule
	code := slices.Concat(
		load(callArch), jump(unix.BPF_JEQ, Arch(), 1, 0), refuse(unix.ENOSYS),
		load(callNumber), jump(unix.BPF_JGE, x32, 0, 1), refuse(unix.ENOSYS),
		filter(plan), permit())
	fprog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&fprog))); errno != 0 {
		return errno
	}
	return nil
}

// on runs steps for one system call, and permits it if they reach no verdict.
func on(call uint32, steps ...program) program {
	body := append(slices.Concat(steps...), permit()...)
	return append(jump(unix.BPF_JEQ, call, 0, uint8(len(body))), body...)
}

func never(errno unix.Errno, calls ...uint32) program { return ifAny(refuse(errno), calls...) }

// ifAny gives the verdict if what was last loaded is one of values.
func ifAny(verdict program, values ...uint32) (code program) {
	for _, value := range values {
		code = slices.Concat(code, jump(unix.BPF_JEQ, value, 0, 1), verdict)
	}
	return code
}

func jump(test uint16, value uint32, yes, no uint8) program {
	return program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: yes, Jf: no}}
}

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func mask(bits uint32) program {
	return program{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}
func permit() program { return program{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}} }

func refuse(errno unix.Errno) program {
	return program{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}
