package store

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// laterDelay is how long a job from Later waits for a batch to ride with.
	laterDelay = 2 * time.Millisecond
	// retryDelay is how long it waits when the database could not be reached.
	retryDelay = 500 * time.Millisecond
	// gatherDelay is the longest that a batch waits for the callers it expects,
	// and minCrowd the fewest for whom it waits at all.
	gatherDelay = 2 * time.Millisecond
	minCrowd    = 4
)

// A batcher queues jobs, so that those that come together share a commit.
type batcher struct {
	mu     sync.Mutex
	queue  []*job
	busy   bool      // a batch is being gathered or committed
	idle   sync.Cond // signalled when it is over
	closed bool
	lost   error // why a job from Later failed

	waiting  int       // how many callers wait for a job in the queue
	expected int       // how many the next batch waits for
	gathered sync.Cond // signalled when they are there
	patience time.Duration

	timer     *time.Timer // calls tick, after delay
	delay     time.Duration
	reminding bool // the timer is set
	rode      bool // a batch has ended since
}

type job struct {
	run  func(*Tx) error
	err  error
	done chan struct{} // nil if nobody waits
}

// Update runs fn under the head's lock, and returns once its changes are on
// disk. If fn returns an error, it has changed nothing. Calls that arrive
// during a commit share the next one, so fn must be quick and must not wait.
func (s *Store) Update(fn func(*Tx) error) error {
	j := &job{run: fn, done: make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, j)
	if s.waiting++; s.waiting == s.expected {
		s.gathered.Signal()
	}
	if s.busy {
		s.mu.Unlock()
	} else {
		s.lead()
	}
	<-j.done
	return j.err
}

// Later queues fn to ride with the next batch, or to be committed by itself if
// none comes within moments. It outlasts a database that is away. Close reports
// whether any such job was lost.
func (s *Store) Later(fn func(*Tx) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, &job{run: fn})
	s.remind()
}

// remind has tick called after a delay, unless it is due already. Setting a
// timer wakes a thread, so it is not set and stopped for each job.
func (s *Store) remind() {
	if !s.reminding {
		s.reminding, s.rode = true, false
		s.timer.Reset(s.delay)
	}
}

// tick commits the jobs that no batch has come for.
func (s *Store) tick() {
	s.mu.Lock()
	s.reminding = false
	switch {
	case s.busy || s.closed || len(s.queue) == 0:
	case s.rode:
		s.remind()
	default:
		s.lead()
		return
	}
	s.mu.Unlock()
}

// Flush returns once everything that was queued before it is committed.
func (s *Store) Flush() {
	s.mu.Lock()
	if s.busy && len(s.queue) > 0 {
		s.mu.Unlock()
		_ = s.Update(func(*Tx) error { return nil }) // each job has its own error
		return
	}
	for s.busy && len(s.queue) == 0 {
		s.idle.Wait()
	}
	if s.busy || len(s.queue) == 0 {
		s.mu.Unlock()
		return
	}
	s.lead()
}

// take empties the queue. It is called with mu held.
func (s *Store) take() []*job {
	batch := s.queue
	s.queue, s.waiting = make([]*job, 0, len(batch)), 0
	return batch
}

// gather waits a moment for as many callers as the last batch saw. A flush costs
// as much as many entries, so under load fewer and larger batches serve
// everybody sooner. It is called with mu held.
func (s *Store) gather() {
	if s.waiting >= s.expected {
		return
	}
	timer := time.AfterFunc(s.patience, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expected = 0
		s.gathered.Signal()
	})
	defer timer.Stop()
	for s.waiting < s.expected {
		s.gathered.Wait()
	}
}

// lead commits the queue as one batch. It is called with mu held, and releases it.
func (s *Store) lead() {
	s.busy = true
	s.gather()
	batch := s.take()
	s.mu.Unlock()

	batch, started, err := s.commit(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	var again []*job
	crowd := s.waiting
	for _, j := range batch {
		if err != nil {
			j.err = err
		}
		switch {
		case j.done != nil:
			close(j.done)
			crowd++
		case !started && !s.closed:
			again = append(again, j)
		case j.err != nil:
			s.lost = fmt.Errorf("an outcome could not be logged: %w", j.err)
		}
	}
	s.expected = 0
	if crowd >= minCrowd {
		s.expected = crowd
	}
	s.queue = slices.Insert(s.queue, 0, again...)
	s.idle.Broadcast()
	if s.waiting > 0 || s.closed && len(s.queue) > 0 {
		go func() {
			s.mu.Lock()
			s.lead()
		}()
		return
	}
	s.busy, s.rode, s.delay = false, true, laterDelay
	if len(again) > 0 {
		s.delay = retryDelay
	}
	if len(s.queue) > 0 {
		s.remind()
	}
}
