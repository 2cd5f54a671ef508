// Package startup grows the main stack in one step, while there is little to
// copy. Growing by halves under deep calls reads the binary's tables for each
// frame, and those page faults are a large part of a short command's time.
//
// It does this at package init, since the inits of the libraries are deep too.
// It imports nothing, so that Go can run it ahead of most of them.
package startup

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
