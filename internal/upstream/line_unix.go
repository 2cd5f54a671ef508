//go:build unix

package upstream

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
)

const haveLines = true

// readNow is a read that times out at once if nothing has come.
func readNow(raw syscall.RawConn, b []byte) (n int, err error) {
	closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), b) })
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return 0, os.ErrDeadlineExceeded
	case n <= 0:
		return 0, cmp.Or(closed, err, io.EOF)
	}
	return n, nil
}
