package bench

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// evict drops a program from the system's cache, as a restart would. One that
// was just written lies there in larger pages, and so starts sooner than a user's.
func evict(b *testing.B, program string) {
	file, err := os.Open(program)
	if err != nil {
		b.Fatal(err)
	}
	if err := errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()); err != nil {
		b.Fatal(err)
	}
}
