package startup

import (
	"syscall"
	"unsafe"
)

const (
	hugePage = 2 << 20
	// chunk is how much of its heap Go maps at a time.
	chunk = 2 * hugePage
	// madvCollapse turns the small pages in use into a huge one, since Linux 6.1.
	madvCollapse = 25
)

func init() { //nolint:gochecknoinits // it has to precede the libraries' inits
	// A large frame grows the stack in one step, while there is little to copy.
	// The new stack lies where the heap goes on.
	var frame [48 << 10]byte
	here := uintptr(unsafe.Pointer(&frame))
	advise(here&^(chunk-1), chunk, syscall.MADV_HUGEPAGE)
	advise(here&^(hugePage-1), hugePage, madvCollapse)
}

// advise changes no byte of memory, and the kernel is free to refuse it.
func advise(start, length, advice uintptr) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, start, length, advice)
}
