package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// laterDelay is how long a job from Later waits for a batch to ride with.
const laterDelay = 2 * time.Millisecond

// A Tx is a transaction that holds the lock on the log's head.
type Tx struct {
	View
	// Head is the log's head, with what the transaction has appended so far.
	Head Head
	// Now is the time at which the lock was taken.
	Now time.Time

	conn    *conn
	epoch   int64
	entries []Row
	blocks  []Block
	saved   bool // the running job has a savepoint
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
	s.awaited = true
	if s.busy {
		s.mu.Unlock()
	} else {
		s.lead()
	}
	<-j.done
	return j.err
}

// Later queues fn to ride with the next batch, or to be committed by itself if
// none comes within moments. Close reports whether any such job was lost.
func (s *Store) Later(fn func(*Tx) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, &job{run: fn})
	if len(s.queue) == 1 && !s.busy {
		s.timer.Reset(laterDelay)
	}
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

// lead commits the queue as one batch. It is called with mu held, and releases it.
func (s *Store) lead() {
	batch := s.queue
	s.queue, s.awaited, s.busy = nil, false, true
	s.timer.Stop()
	s.mu.Unlock()

	err := s.commit(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range batch {
		if err != nil {
			j.err = err
		}
		if j.done != nil {
			close(j.done)
		} else if j.err != nil {
			s.lost = fmt.Errorf("an outcome could not be logged: %w", j.err)
		}
	}
	s.idle.Broadcast()
	if s.awaited {
		go func() {
			s.mu.Lock()
			s.lead()
		}()
		return
	}
	s.busy = false
	if len(s.queue) > 0 {
		s.timer.Reset(laterDelay)
	}
}

func (s *Store) commit(batch []*job) (err error) {
	c, err := s.pool.take()
	if err != nil {
		return err
	}
	defer func() {
		c.failed = c.failed || err != nil // discarding it rolls back
		s.pool.put(c)
	}()
	tx, err := s.begin(c)
	if err != nil {
		return err
	}
	for _, j := range batch {
		if err := tx.runJob(j); err != nil {
			return err
		}
	}
	if err := tx.publishChanges(); err != nil {
		return err
	}
	if err := tx.writeLog(); err != nil {
		return err
	}
	if _, err := c.exec(`COMMIT`); err != nil {
		return err
	}
	s.cache.advance(tx.epoch, slices.Collect(maps.Keys(tx.dirty)), false)
	return nil
}

func (s *Store) begin(c *conn) (*Tx, error) {
	if _, err := c.exec(s.dialect.begin); err != nil {
		return nil, err
	}
	tx := &Tx{View: View{db: c, cache: s.cache, dirty: map[string]bool{}}, conn: c}
	var schema int64
	var err error
	if tx.Head, schema, tx.epoch, err = tx.readHead(); err != nil {
		return nil, err
	}
	tx.Now = s.Now()
	return tx, tx.catchUp(schema, tx.epoch)
}

// runJob runs one job of a batch, and undoes it alone if it fails. An error
// means that the whole transaction is lost.
func (tx *Tx) runJob(j *job) error {
	head, entries, blocks := tx.Head, len(tx.entries), len(tx.blocks)
	tx.saved = false
	j.err = recovering(j.run, tx)
	if tx.conn.failed {
		return errors.Join(j.err, errors.New("the transaction was rolled back"))
	}
	if j.err != nil {
		tx.Head, tx.entries, tx.blocks = head, tx.entries[:entries], tx.blocks[:blocks]
	}
	if !tx.saved {
		return nil
	}
	if j.err != nil {
		if _, err := tx.conn.exec(`ROLLBACK TO SAVEPOINT job`); err != nil {
			return err
		}
	}
	_, err := tx.conn.exec(`RELEASE SAVEPOINT job`)
	return err
}

// recovering keeps one job's panic from leaving the head locked for all.
func recovering(fn func(*Tx) error, tx *Tx) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("internal error: %v", r)
		}
	}()
	return fn(tx)
}

// save sets the job's savepoint. Most jobs only append, and never pay for one.
func (tx *Tx) save() error {
	if tx.saved {
		return nil
	}
	tx.saved = true
	_, err := tx.conn.exec(`SAVEPOINT job`)
	return err
}

// exec runs a statement that writes, and returns how many rows it changed.
func (tx *Tx) exec(q string, args ...any) (int64, error) {
	if err := tx.save(); err != nil {
		return 0, err
	}
	return tx.conn.exec(q, args...)
}

// write is exec for callers that need no count.
func (tx *Tx) write(q string, args ...any) error {
	_, err := tx.exec(q, args...)
	return err
}
