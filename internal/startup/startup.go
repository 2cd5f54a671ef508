// Package startup lets a process start with fewer page faults, which otherwise
// take a third of a hook's time. It only advises the kernel, on Linux, and
// nothing but speed depends on it.
//
// It does this at package init, since its point is to come before the inits of
// the libraries. It imports next to nothing, so that Go runs it ahead of them.
package startup
