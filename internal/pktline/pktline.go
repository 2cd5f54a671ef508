// Package pktline reads and writes the packets of git's wire protocols: four
// hex digits that give the length, themselves included, and then the data.
// Lengths under four are markers with no data.
package pktline

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

const (
	// HeaderSize is the size of a packet's length.
	HeaderSize = 4
	// MaxData is the most that one packet holds.
	MaxData = 65516
	// Flush is the marker that ends a list of packets.
	Flush = "0000"
)

// The first byte of a packet's data, once side-band is agreed.
const (
	DataBand     = 1
	ProgressBand = 2
)

// ErrLength means that the input is not made of packets.
var ErrLength = errors.New("a packet does not start with its length")

// Read returns the next packet, header included, in buf if it fits. With
// ErrLength it returns the bytes that it took.
func Read(r io.Reader, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], HeaderSize)[:HeaderSize]
	_, err := io.ReadFull(r, buf)
	if err != nil {
		return nil, err
	}
	size, bad := strconv.ParseUint(string(buf), 16, 16)
	switch {
	case bad != nil || size == 3 || size > HeaderSize+MaxData:
		return buf, ErrLength
	case size <= HeaderSize:
		return buf, nil
	}
	buf = slices.Grow(buf, int(size)-HeaderSize)[:size]
	if _, err = io.ReadFull(r, buf[HeaderSize:]); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return buf, err
}

// Append adds data to out in as many packets as it takes, each after prefix.
func Append(out []byte, data []byte, prefix ...byte) []byte {
	for part := range slices.Chunk(data, MaxData-len(prefix)) {
		out = fmt.Appendf(out, "%04x%s%s", HeaderSize+len(prefix)+len(part), prefix, part)
	}
	return out
}
