package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Tx is a transaction that holds the lock on the log's head.
type Tx struct {
	View
	// Head is the log's head, with what the transaction has appended so far.
	Head Head
	// Now is the time at which the lock was taken.
	Now time.Time

	conn    *conn
	locked  state // the head's row when the lock was taken
	entries []Row
	blocks  []Block
	names   []byte // Head.Open.Names before the running job, which changes them in place
	setBack time.Duration
	saved   bool // the running job has a savepoint
}

// A Commit describes a batch, from asking for the lock to having it on disk.
type Commit struct {
	Entries int
	Took    time.Duration
	Err     error
	// SetBack is how far the clock was found to have gone back, if it had.
	SetBack time.Duration
}

// OnCommit has fn told of each batch.
func (s *Store) OnCommit(fn func(Commit)) { s.onCommit.Store(&fn) }

// commit runs a batch in one transaction, with the jobs that arrive while it
// waits for the lock. It returns them all, and whether any was started. Jobs
// that only append cost two round trips together: one that takes the lock, and
// one that writes and commits.
func (s *Store) commit(batch []*job) (all []*job, started bool, err error) {
	var done Commit
	begun := time.Now()
	err = s.pool.use(&started, func(c *conn) error {
		tx, err := s.begin(c)
		if err == nil {
			s.mu.Lock()
			batch, started = append(batch, s.take()...), true
			s.mu.Unlock()
			err = tx.commit(batch)
			done.Entries, done.SetBack = len(tx.entries), tx.setBack
		}
		if err != nil && c.err == nil {
			_ = c.run(statement{q: `ROLLBACK`}) // if this fails too, the connection is closed
		}
		return err
	})
	if fn := s.onCommit.Load(); fn != nil {
		done.Took, done.Err = time.Since(begun), err
		(*fn)(done)
	}
	return batch, started, err
}

func (s *Store) begin(c *conn) (*Tx, error) {
	tx := &Tx{View: View{db: c, cache: s.cache, dirty: map[string]bool{}}, conn: c}
	c.add(s.dialect.lock...)
	if err := c.run(tx.locked.read(s.dialect)); err != nil {
		return nil, err
	}
	s.setClock(tx.locked.clock)
	tx.Head, tx.Now = tx.locked.Head, s.Now()
	if err := tx.catchUp(tx.locked.schema, tx.locked.epoch); err != nil {
		return nil, err
	}
	s.followClock(tx)
	return tx, nil
}

func (tx *Tx) commit(batch []*job) error {
	tx.entries = make([]Row, 0, len(batch))
	for _, j := range batch {
		if err := tx.runJob(j); err != nil {
			return err
		}
	}
	if err := tx.sweepIfDue(); err != nil {
		return err
	}
	epoch := tx.publishChanges()
	tx.writeLog(epoch)
	if err := tx.conn.run(statement{q: `COMMIT`}); err != nil {
		return err
	}
	if len(tx.dirty) > 0 {
		tx.cache.advance(epoch, slices.Collect(maps.Keys(tx.dirty)))
	}
	return nil
}

// runJob runs one job of a batch, and undoes it alone if it fails or the
// database refuses one of its writes. An error means that the whole transaction
// is lost.
func (tx *Tx) runJob(j *job) error {
	c := tx.conn
	head, entries, blocks := tx.Head, len(tx.entries), len(tx.blocks)
	tx.names = append(tx.names[:0], head.Open.Names...)
	tx.saved = false
	j.err = recovering(j.run, tx)
	if tx.saved && j.err == nil {
		j.err = c.run(statement{q: `RELEASE SAVEPOINT job`})
	}
	if j.err != nil {
		copy(head.Open.Names, tx.names)
		tx.Head, tx.entries, tx.blocks = head, tx.entries[:entries], tx.blocks[:blocks]
	}
	if !tx.saved || j.err == nil {
		return c.err
	}
	// The savepoint may not have been sent yet. If the transaction is gone, and
	// the savepoint with it, going back to it fails.
	cause := c.run()
	c.err = nil
	if err := c.script(`ROLLBACK TO SAVEPOINT job; RELEASE SAVEPOINT job`); err != nil {
		return cmp.Or(cause, err)
	}
	return nil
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
	if !tx.saved {
		tx.saved = true
		tx.conn.add(statement{q: `SAVEPOINT job`})
	}
	return tx.conn.err
}

// write queues a statement that writes. It is sent with the job's next read, or
// when the job ends, and if the database refuses it the job fails.
func (tx *Tx) write(q string, args ...any) error { return tx.queue(statement{q: q, args: args}) }

// exec is write for callers that need to know how many rows changed.
func (tx *Tx) exec(q string, args ...any) (n int64, err error) {
	if err := tx.queue(statement{q: q, args: args, changed: &n}); err != nil {
		return 0, err
	}
	err = tx.conn.run()
	return n, err
}

func (tx *Tx) queue(st statement) error {
	if i := slices.IndexFunc(st.args, unstorable); i >= 0 {
		return fmt.Errorf("the name %.64q cannot be stored: give it as UTF-8 text with no NUL", st.args[i])
	}
	err := tx.save()
	tx.conn.add(st)
	return err
}
