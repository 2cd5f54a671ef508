//go:build !linux || !(amd64 || arm64)

package startup

// GatherPages has work to do only on Linux.
func GatherPages() {}
