package audit

import (
	"bytes"
	"context"
	"math"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

// Verify checks every entry, the tree, the block summaries, their index and the
// head, and that the log extends each checkpoint. It needs no key, and the log
// may be in use meanwhile. If the log is at fault, the error is a [*Damage].
func Verify(ctx context.Context, s *store.Store, against Against) (Verified, error) {
	head, err := s.Head()
	if err != nil {
		return Verified{}, err
	}
	return newVerifier(tree{}, head.Size, against).upTo(ctx, s, head)
}

// Progress is how far [VerifyNew] has come. The zero value is the log's start.
type Progress struct {
	blocks tree // up to the last full block
	seen   []Checkpoint
}

// Again goes back to the log's start, and remembers what the log must extend.
func (p Progress) Again() Progress { return Progress{seen: p.seen} }

// VerifyNew is Verify for the entries that came after an earlier call, and checks
// that they extend what that call saw. It tells reached how far it is.
func VerifyNew(ctx context.Context, s *store.Store, p Progress, reached func(seq int64)) (Progress, error) {
	head, err := s.Head()
	if err != nil {
		return p, err
	}
	v := newVerifier(p.blocks, head.Size, Against{Checkpoints: p.seen})
	v.progress = func(int64) {
		if reached(v.tree.size); v.tree.size%blockSize == 0 {
			p.blocks = v.tree
		}
	}
	verified, err := v.upTo(ctx, s, head)
	p.seen = []Checkpoint{{Name: "of the last check", Size: verified.Size, Root: verified.Root, Signed: true}}
	return p, err
}

// upTo checks the blocks from the verifier's own size to the head.
func (v *verifier) upTo(ctx context.Context, s *store.Store, head store.Head) (Verified, error) {
	v.findErasures = func() error {
		for m, err := range Search(ctx, s, Query{Kinds: []action.Kind{KindErasure}, LeavesOnly: true}) {
			if err != nil {
				return err
			}
			v.erasures.add(&m.Leaf)
		}
		return nil
	}
	err := v.foldAll(ctx, func(yield func(func() *run) bool) {
		for n := v.After / blockSize; n <= head.Size/blockSize; n++ {
			if !yield(func() *run { return checkBlock(s, head, n) }) {
				return
			}
		}
	})
	if err == nil {
		err = checkHead(s, head, v.tree)
	}
	if err != nil {
		return v.Verified, err
	}
	return v.finish()
}

func checkBlock(s *store.Store, head store.Head, n int64) *run {
	first, last := n*blockSize+1, min((n+1)*blockSize, head.Size)
	r := newRun(first)
	if r.err = s.Rows(first, last, r.add); r.err != nil {
		return r
	}
	if r.next <= last {
		r.err = damagef(r.next, "entry %d was removed", r.next)
		return r
	}
	intact, full := sameSummary(head.Open, r.summary), n < head.Size/blockSize
	if full {
		intact = false
		r.err = s.Blocks(n, n, func(b store.Block) error {
			intact = sameSummary(b, r.summary)
			return nil
		})
	}
	if r.err == nil && !intact {
		r.err = damagef(first, "the summary of the entries from %d to %d was changed, so a search may miss them", first, first+blockSize-1)
	}
	if r.err == nil && full && endsSection(n) { // a fault in an earlier summary is reported first
		r.err = checkSection(s, n/sectionBlocks)
	}
	return r
}

func checkHead(s *store.Store, head store.Head, rebuilt tree) error {
	if head.Size != rebuilt.size || !bytes.Equal(head.Frontier, rebuilt.frontier) {
		return damagef(0, "the head is not that of the %d entries: it was changed, or one of them together with its hashes", rebuilt.size)
	}
	// Entries past the head are new, unless the head has still not reached them.
	var last int64
	err := s.Rows(head.Size+1, math.MaxInt64, func(row store.Row) error {
		last = row.Seq
		return nil
	})
	if err != nil {
		return err
	}
	if head, err = s.Head(); err == nil && last > head.Size {
		return damagef(head.Size+1, "entry %d and those after it lie past the head, where no search sees them", head.Size+1)
	}
	return err
}
