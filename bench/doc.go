// Package bench times Procura through the interfaces that its users call, each
// beside a peer or the bare limit in the same run. docs/benchmarks.md has the
// command and the current figures.
package bench
