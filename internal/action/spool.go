package action

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// Spool returns the SHA-256, in hex, of a body that is too long for memory. It
// keeps the body in a temporary file until ctx ends.
func (b *Body) Spool(ctx context.Context, limit int64) (string, error) {
	if b.sum == "" && b.failed == nil {
		b.failed = b.spool(ctx, limit)
	}
	return b.sum, b.failed
}

func (b *Body) spool(ctx context.Context, limit int64) error {
	tooLong := fmt.Errorf("it may take up to %d MiB", limit>>20)
	if b.Length > limit {
		return tooLong
	}
	file, err := os.CreateTemp("", "procura-body-")
	if err != nil {
		return err
	}
	named := os.Remove(file.Name()) != nil // without a name, nobody can change it once it is hashed
	context.AfterFunc(ctx, func() {
		if file.Close(); named {
			_ = os.Remove(file.Name())
		}
	})
	hash := sha256.New()
	hash.Write(b.head)
	n, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(b.rest, limit+1))
	if err != nil {
		return err
	}
	if b.Length = int64(len(b.head)) + n; b.Length > limit {
		return tooLong
	}
	b.rest, b.sum = io.NewSectionReader(file, 0, n), hex.EncodeToString(hash.Sum(nil))
	return nil
}
