//go:build amd64 || arm64

package startup

import "syscall"

// GatherPages asks the kernel to keep its cached copy of this program in huge
// pages. Read from disk page by page, as after a boot, the program takes a third
// longer to start and end, all of it in mapping those pages.
//
// Where it has work to do, this takes up to 0.1 s, and every later process
// gains. Otherwise it takes 0.1 ms. A kernel that cannot do it says no, which changes nothing.
func GatherPages() {
	const (
		collapse = 25      // MADV_COLLAPSE
		aligned  = 1 << 32 // a hint: not every file system picks an address that suits huge pages
	)
	fd, err := syscall.Open("/proc/self/exe", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(fd)
	var file syscall.Stat_t
	if syscall.Fstat(fd, &file) != nil {
		return
	}
	size := uintptr(file.Size)
	at, _, errno := syscall.Syscall6(syscall.SYS_MMAP, aligned, size, syscall.PROT_READ|syscall.PROT_EXEC, syscall.MAP_PRIVATE, uintptr(fd), 0)
	if errno == 0 {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, at, size, collapse)
		_, _, _ = syscall.Syscall(syscall.SYS_MUNMAP, at, size, 0)
	}
}
