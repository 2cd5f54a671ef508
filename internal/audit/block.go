package audit

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"unicode/utf8"

	"github.com/procura/procura/internal/store"
)

// Each run of blockSize entries has a summary: its span of time, a Bloom filter
// of the names in its leaves, and after the filter its reach. A search reads
// only the blocks that may hold what it wants. The summary of the open block is
// part of the head, so keeping it costs a commit no further write. These sizes
// are stored format.
const (
	blockSize   = 256
	filterBytes = 1280
	filterBits  = 5 // set for each name
	namesBytes  = filterBytes + 8
)

// blockOf returns the number of the block that holds an entry.
func blockOf(seq int64) int64 { return (seq - 1) / blockSize }

// outcomesOf is the name under which a block is known to hold outcomes of
// actions in block n.
func outcomesOf(n int64) string { return "outcomes of " + strconv.FormatInt(n, 10) }

// names returns what a leaf can be found by.
func (l *Leaf) names() [10]string {
	if l.Kind == KindOutcome {
		return [10]string{outcomesOf(blockOf(l.Of)), l.User}
	}
	return [...]string{
		string(l.Kind), l.ActionID, l.User, l.Agent, l.Session, l.Credential, l.DelegatedBy,
		l.Audience, string(l.Decision), l.ApprovalID,
	}
}

// summarise adds a leaf to its block's summary, in place.
func summarise(b *store.Block, l *Leaf) {
	at := l.Time.UnixMicro()
	if len(b.Names) != namesBytes {
		*b = store.Block{Earliest: at, Latest: at, Names: make([]byte, namesBytes)}
	}
	b.N, b.Earliest, b.Latest = blockOf(l.Seq), min(b.Earliest, at), max(b.Latest, at)
	for _, name := range l.names() {
		if name == "" {
			continue
		}
		for _, bit := range bitsOf(name) {
			b.Names[bit/8] |= 1 << (bit % 8)
		}
	}
	if l.Kind == KindOutcome {
		binary.BigEndian.PutUint64(b.Names[filterBytes:], uint64(max(reach(*b), b.N-blockOf(l.Of))))
	}
}

func sameSummary(a, b store.Block) bool {
	return a.Earliest == b.Earliest && a.Latest == b.Latest && bytes.Equal(a.Names, b.Names)
}

// reach returns how many blocks back the oldest action lies whose outcome is in b.
func reach(b store.Block) int64 {
	if len(b.Names) != namesBytes {
		return b.N
	}
	return int64(binary.BigEndian.Uint64(b.Names[filterBytes:]))
}

// mayHold is false only if no leaf in the block has the name.
func mayHold(b store.Block, name string) bool {
	if len(b.Names) != namesBytes {
		return true
	}
	for _, bit := range bitsOf(name) {
		if b.Names[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func bitsOf(name string) (positions [filterBits]uint64) {
	if !utf8.ValidString(name) {
		name = string([]rune(name)) // as it reads in the leaf
	}
	h := fnv.New64a()
	h.Write([]byte(name))
	sum := h.Sum64()
	for i := range positions {
		positions[i] = (sum&0xffffffff + uint64(i)*(sum>>32|1)) % (filterBytes * 8)
	}
	return positions
}
