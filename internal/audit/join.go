package audit

import (
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

// A lateBlock holds outcomes of actions as far back as block oldest.
type lateBlock struct{ n, oldest int64 }

// join finds the outcomes of matches from block n. Most are in that block or
// the next, and the summaries say where the others may be. An action's first
// outcome is the one that counts.
func (r *reader) join(n int64, matches []*Match) error {
	open := map[int64]*Match{}
	for _, m := range matches {
		if m.IsAction() && (m.Outcome == "" || m.Outcome == action.HandedOff) {
			open[m.Seq] = m
		}
	}
	for _, near := range []int64{n, n + 1} {
		if len(open) == 0 || near > blockOf(r.head.Size) {
			return nil
		}
		if err := r.joinFrom(near, open); err != nil {
			return err
		}
	}
	if len(open) == 0 {
		return nil
	}
	return r.joinLate(n, open)
}

func (r *reader) joinLate(n int64, open map[int64]*Match) error {
	if err := r.listLate(n + 2); err != nil {
		return err
	}
	for _, late := range r.late {
		if late.n < n+2 || late.oldest > n || len(open) == 0 {
			continue
		}
		var holds bool
		err := r.summaries(late.n, late.n, func(b store.Block) { holds = mayHold(b, outcomesOf(n)) })
		if err == nil && holds {
			err = r.joinFrom(late.n, open)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listLate extends r.late back to a block, so that however many actions have
// no outcome, the index and the summaries are read for them once.
func (r *reader) listLate(from int64) error {
	if from >= r.lateFrom {
		return nil
	}
	var earlier []lateBlock
	add := func(n, back int64) {
		if back > 1 && from <= n && n < r.lateFrom {
			earlier = append(earlier, lateBlock{n, n - back})
		}
	}
	x := r.indexOf(from, r.lateFrom-1)
	reaches, err := x.reaches()
	if err != nil {
		return err
	}
	for i, back := range reaches {
		add(x.first+int64(i), back)
	}
	err = r.summaries(max(from, x.end), r.lateFrom-1, func(b store.Block) { add(b.N, reach(b)) })
	r.late, r.lateFrom = append(earlier, r.late...), from
	return err
}

// joinFrom gives open actions their outcomes from block n, and takes them out of open.
func (r *reader) joinFrom(n int64, open map[int64]*Match) error {
	p, err := r.page(n)
	if err != nil {
		return err
	}
	for _, row := range p.outcomes {
		if len(open) == 0 {
			break
		}
		result := &Entry{}
		if err := result.decodeLeaf(row); err != nil {
			return err
		}
		if m := open[result.Of]; m != nil {
			if err := result.decodeDetails(row.Details); err != nil {
				return err
			}
			m.Result = result
			delete(open, result.Of)
		}
	}
	return nil
}
