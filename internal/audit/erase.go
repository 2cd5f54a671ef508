package audit

import (
	"context"

	"github.com/procura/procura/internal/store"
)

// erasures holds, by user, the seq before which their details may be gone. What
// it holds for "" applies to everyone.
type erasures map[string]int64

func (e erasures) add(l *Leaf) {
	if l.Kind == KindErasure { // none reaches past its own entry
		e[l.User] = max(e[l.User], min(l.Before, l.Seq))
	}
}

func (e erasures) cover(seq int64, user string) bool { return seq < e[""] || seq < e[user] }

// Erase removes the details that a committed erasure covers, a block at a time
// so that no action waits long, and returns of how many entries.
func Erase(ctx context.Context, s *store.Store, erasure *Leaf) (erased int64, err error) {
	r, err := newReader(s, Query{User: erasure.User, Before: erasure.Before})
	if err != nil {
		return 0, err
	}
	covered := erasures{}
	covered.add(erasure)
	err = r.eachBlock(ctx, false, func(n int64) (bool, error) {
		var seqs []int64
		err := s.Rows(n*blockSize+1, (n+1)*blockSize, func(row store.Row) error {
			if row.Details == nil {
				return nil
			}
			var l Leaf
			err := l.decodeLeaf(row)
			if err == nil && covered.cover(row.Seq, l.User) {
				seqs = append(seqs, row.Seq)
			}
			return err
		})
		if err != nil || len(seqs) == 0 {
			return true, err
		}
		if err := s.UpdateGently(func(tx *store.Tx) error { return tx.EraseDetails(seqs) }); err != nil {
			return false, err
		}
		erased += int64(len(seqs))
		return true, nil
	})
	return erased, err
}
