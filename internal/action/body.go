package action

import (
	"bytes"
	"io"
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
