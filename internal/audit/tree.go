package audit

import (
	"errors"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A tree is a Merkle tree reduced to what is needed to extend it: the roots of
// its complete subtrees, largest first. There is one for each bit set in size.
type tree struct {
	size     int64
	frontier []byte
}

// ReadHashes implements tlog.HashReader for the frontier, which is all that
// tlog reads to add a record or to compute the root.
func (t *tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	if len(t.frontier) != bits.OnesCount64(uint64(t.size))*tlog.HashSize {
		return nil, errors.New("the log's head is damaged: run `procura audit verify`")
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		larger := bits.OnesCount64(uint64(t.size) >> (level + 1))
		copy(hashes[i][:], t.frontier[larger*tlog.HashSize:])
	}
	return hashes, nil
}

// add appends a leaf. It returns the leaf's hash followed by those of the
// subtrees that the leaf completes, which are stored beside it.
func (t *tree) add(leaf []byte) ([]byte, error) { return t.addHash(tlog.RecordHash(leaf)) }

func (t *tree) addHash(leaf tlog.Hash) ([]byte, error) {
	hashes, err := tlog.StoredHashesForRecordHash(t.size, leaf, t)
	if err != nil {
		return nil, err
	}
	stored := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, h := range hashes {
		stored = append(stored, h[:]...)
	}
	merged := len(stored) - tlog.HashSize
	t.frontier = slices.Concat(t.frontier[:len(t.frontier)-merged], stored[merged:])
	t.size++
	return stored, nil
}

func (t *tree) root() (tlog.Hash, error) { return tlog.TreeHash(t.size, t) }
