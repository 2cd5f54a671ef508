package audit

import (
	"context"
	"slices"
	"time"

	"github.com/procura/procura/internal/store"
)

const (
	pollEvery = 100 * time.Millisecond
	// patience is how long an outcome is waited for: longer than a call may take.
	patience = time.Minute
)

// Running reports whether the match is a recent action whose outcome is still due.
func (m *Match) Running(now time.Time) bool {
	return m.IsAction() && m.Outcome == "" && m.Result == nil && now.Sub(m.Time) < patience
}

// Follow passes on what Search finds, and then each new match, until ctx ends
// or each fails. Every attempt is passed once: an action that is running waits
// for its outcome while later entries go ahead, and is passed as unknown if a
// minute, or Follow itself, ends first.
func Follow(ctx context.Context, s *store.Store, q Query, each func(*Match) error) error {
	f := follower{store: s, q: q, each: each}
	f.q.NewestFirst = false
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		if err := f.poll(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
	return f.release(func(*Match) bool { return true })
}

type follower struct {
	store   *store.Store
	q       Query
	each    func(*Match) error
	running []*Match
}

func (f *follower) poll(ctx context.Context) error {
	r, err := newReader(f.store, f.q)
	if err != nil {
		return err
	}
	now := f.store.Now()
	ready := func(m *Match) bool { return !m.Running(now) }
	for i := 0; i < len(f.running) && r.head.Size > f.q.After; {
		n, from := blockOf(f.running[i].Seq), i
		for i < len(f.running) && blockOf(f.running[i].Seq) == n {
			i++
		}
		if err := r.join(n, f.running[from:i]); err != nil {
			return err
		}
	}
	if err := f.release(ready); err != nil {
		return err
	}
	var failed error
	err = r.search(ctx, func(m *Match) bool {
		if ready(m) {
			failed = f.each(m)
		} else {
			f.running = append(f.running, m)
		}
		return failed == nil
	})
	f.q.After, f.q.Last = max(f.q.After, r.head.Size), 0
	if failed != nil {
		return failed
	}
	return err
}

// release passes on the running actions that are ready.
func (f *follower) release(ready func(*Match) bool) error {
	for _, m := range f.running {
		if ready(m) {
			if err := f.each(m); err != nil {
				return err
			}
		}
	}
	f.running = slices.DeleteFunc(f.running, ready)
	return nil
}
