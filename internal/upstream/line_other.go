//go:build !unix

package upstream

import (
	"errors"
	"syscall"
)

// haveLines is false where a socket cannot be read without waiting.
const haveLines = false

func readNow(syscall.RawConn, []byte) (int, error) { return 0, errors.ErrUnsupported }
