// Package startup spares a short command page faults, which are a large part of its time.
// It imports only syscall, so that Go can initialise it ahead of most libraries.
package startup

// The main stack grows in one step, while there is little to copy. Growing by
// halves under deep calls, such as the libraries' inits, reads the binary's tables for each frame.
func init() { grow(0) } //nolint:gochecknoinits // it has to precede the libraries' inits

// Go runs f in a new goroutine, whose stack it first grows in the same way.
func Go(f func()) {
	go func() {
		grow(0)
		f()
	}()
}

// grow has a large frame. The index keeps the compiler from removing it.
//
//go:noinline
func grow(i int) byte {
	var frame [48 << 10]byte
	frame[i] = 1
	return frame[i/2]
}
