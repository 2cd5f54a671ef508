package action

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// A Body is a request body that can be examined, more than once, and then
// sent whole. A nil Body is empty.
type Body struct {
	// Length is the size that the caller declared, or -1.
	Length int64

	head []byte
	rest io.Reader // nil once head holds everything

	sum    string // set by Spool, as is failed
	failed error
}

// NewBody returns a body that reads from r only as far as it has to.
func NewBody(r io.Reader, length int64) *Body { return &Body{Length: length, rest: r} }

// BodyOf returns a body that holds b.
func BodyOf(b []byte) *Body { return &Body{Length: int64(len(b)), head: b} }

// Peek returns up to limit bytes from the start, and whether that is all.
func (b *Body) Peek(limit int) (head []byte, whole bool, err error) {
	if b == nil {
		return nil, true, nil
	}
	if missing := int64(limit + 1 - len(b.head)); b.rest != nil && missing > 0 {
		buf := bytes.NewBuffer(b.head)
		n, err := buf.ReadFrom(io.LimitReader(b.rest, missing))
		b.head = buf.Bytes()
		if err != nil {
			return nil, false, err
		}
		if n < missing {
			b.rest = nil
		}
	}
	if len(b.head) > limit {
		return b.head[:limit], false, nil
	}
	return b.head, true, nil
}

// Reader returns the whole body, what was peeked included. It can be read once.
func (b *Body) Reader() io.Reader {
	switch {
	case b == nil:
		return bytes.NewReader(nil)
	case b.rest == nil:
		return bytes.NewReader(b.head)
	}
	return io.MultiReader(bytes.NewReader(b.head), b.rest)
}

// Spool returns the SHA-256 of the whole body, in hex. What has not been peeked
// is kept in a temporary file until ctx ends.
func (b *Body) Spool(ctx context.Context, limit int64) (string, error) {
	if b == nil || b.rest == nil { // it is all in memory
		return fmt.Sprintf("%x", sha256.Sum256(cmp.Or(b, &Body{}).head)), nil
	}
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
