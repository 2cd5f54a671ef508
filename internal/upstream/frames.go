package upstream

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/procura/procura/internal/pktline"
	"github.com/procura/procura/internal/redact"
)

// Framing says how a streamed reply is cut into parts that carry their own
// lengths. Such a reply is filtered part by part: taking a secret out of the
// raw bytes would break a length, and holding back a possible start of one
// would stall a part that is complete.
type Framing int

// The framings.
const (
	Unframed Framing = iota
	// GitPackets are git's. The pack of a fetch passes as it is: it is the
	// repository's own content, compressed and under a checksum.
	GitPackets
	// WebSocket also makes the request ask for the upgrade.
	WebSocket
)

// parts is a reader of what next returns.
type parts struct {
	next  func() ([]byte, error)
	ready []byte
	err   error
}

func (p *parts) Read(b []byte) (int, error) {
	for len(p.ready) == 0 && p.err == nil {
		p.ready, p.err = p.next()
	}
	if len(p.ready) == 0 {
		return 0, p.err
	}
	n := copy(b, p.ready)
	p.ready = p.ready[n:]
	return n, nil
}

func filterPackets(source io.Reader, filter *redact.Filter, fetch bool) io.Reader {
	in := bufio.NewReaderSize(source, pktline.HeaderSize+pktline.MaxData)
	var packet []byte
	return &parts{next: func() (out []byte, err error) {
		if packet, err = pktline.Read(in, packet); err != nil {
			return nil, err
		}
		data, band := packet[pktline.HeaderSize:], []byte(nil)
		if len(data) > 0 && data[0] < '\t' {
			band, data = data[:1], data[1:]
		}
		if fetch && bytes.Equal(band, []byte{pktline.DataBand}) {
			return packet, nil
		}
		if clean := filter.Bytes(data); !bytes.Equal(clean, data) {
			return pktline.Append(nil, clean, band...), nil
		}
		return packet, nil
	}}
}

// The bits of a WebSocket frame's first byte (RFC 6455, 5.2).
const (
	finalBit   = 0x80
	controlBit = 0x08
	opcodeBits = 0x0f
)

// filterMessages passes each of a server's messages on as one frame.
func filterMessages(source io.Reader, filter *redact.Filter) io.Reader {
	in := bufio.NewReader(source)
	var message []byte
	var opcode byte
	return &parts{next: func() ([]byte, error) {
		first, data, err := readFrame(in, maxReply-len(message))
		switch {
		case err != nil:
			return nil, err
		case first&controlBit != 0: // it may come between a message's frames
			clean := filter.Bytes(data)
			return frame(first, clean[:min(len(clean), 125)]), nil
		}
		if opcode, message = opcode|first&opcodeBits, append(message, data...); first&finalBit == 0 {
			return nil, nil
		}
		whole := frame(finalBit|opcode, filter.Bytes(message))
		opcode, message = 0, nil
		return whole, nil
	}}
}

func readFrame(in *bufio.Reader, limit int) (first byte, data []byte, err error) {
	var head [2]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return 0, nil, err
	}
	if head[0]&^(finalBit|opcodeBits) != 0 || head[1] > 127 {
		return 0, nil, errors.New("a WebSocket frame is masked or compressed, and cannot be checked for secrets")
	}
	length := [8]byte{7: head[1]}
	switch head[1] {
	case 126:
		_, err = io.ReadFull(in, length[6:])
	case 127:
		_, err = io.ReadFull(in, length[:])
	}
	size := binary.BigEndian.Uint64(length[:])
	if err == nil && size > uint64(max(limit, 0)) {
		err = fmt.Errorf("a WebSocket message is over the limit of %d MiB", maxReply>>20)
	}
	if err != nil {
		return 0, nil, err
	}
	data = make([]byte, size)
	_, err = io.ReadFull(in, data)
	return head[0], data, err
}

func frame(first byte, data []byte) []byte {
	var head []byte
	switch n := len(data); {
	case n < 126:
		head = []byte{first, byte(n)}
	case n < 1<<16:
		head = binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(n))
	default:
		head = binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(n))
	}
	return append(head, data...)
}
