package inside

import (
	"go/build"
	"slices"
	"testing"
)

// One more import, such as net, can put this package's init after the costly ones.
func TestImportsStayFew(t *testing.T) {
	linux := build.Default
	linux.GOOS = "linux"
	pkg, err := linux.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	early := []string{
		"encoding/binary", "errors", "fmt", "golang.org/x/sys/unix", "io", "math", "os", "path", "runtime", "slices",
		"strconv", "strings", "sync", "sync/atomic", "syscall", "time", "unsafe",
	}
	for _, name := range pkg.Imports {
		if !slices.Contains(early, name) {
			t.Errorf("imports %s; check the order with GODEBUG=inittrace=1", name)
		}
	}
}
