package audit

import (
	"context"
	"time"

	"github.com/procura/procura/internal/store"
)

// stride is how many entries Back covers between two looks at the clock.
const stride = 8 * blockSize

// Back passes q's matches to each, newest first, until each returns false or the
// time is used up. It returns the Before that goes on from there, or 0 if nothing
// is left. So no filter makes a page wait for all of a long log.
func Back(ctx context.Context, s *store.Store, q Query, budget time.Duration, each func(*Match) bool) (rest int64, err error) {
	deadline := time.Now().Add(budget)
	q.NewestFirst = true
	r, err := newReader(s, q)
	if err != nil {
		return 0, err
	}
	for floor := r.q.After; r.q.Before > floor+1; r.q.Before = r.q.After + 1 {
		r.q.After = max(floor, (r.q.Before-2)/stride*stride)
		err := r.search(ctx, func(m *Match) bool {
			if !each(m) {
				rest = m.Seq
			}
			return rest == 0
		})
		if err != nil || rest > 0 {
			return rest, err
		}
		if r.q.After > floor && time.Now().After(deadline) {
			return r.q.After + 1, nil
		}
	}
	return 0, nil
}

// Split divides q into queries of about size entries or fewer, oldest first,
// which can run side by side. Together they find what q would now, if it has no
// Last. Stretches of the log that hold no match are left out.
func Split(ctx context.Context, s *store.Store, q Query, size int64) (parts []Query, err error) {
	r, err := newReader(s, q)
	if err != nil {
		return nil, err
	}
	err = r.eachBlock(ctx, false, func(n int64) (bool, error) {
		if len(parts) == 0 || n*blockSize-parts[len(parts)-1].After >= size {
			q.After = max(r.q.After, n*blockSize)
			parts = append(parts, q)
		}
		parts[len(parts)-1].Before = min(r.q.Before, (n+1)*blockSize+1)
		return true, nil
	})
	return parts, err
}
