package store

import (
	"sync"
	"time"
)

const (
	// maxCached bounds the cache. A grant in use takes three rows.
	maxCached = 1 << 20
	// cacheLife is how often it starts anew, or it would keep every session that has ended.
	cacheLife = 2 * time.Minute
	// keptChanges is how many epochs the changes table reaches back.
	keptChanges = 4096
	// everything is the key that stands for all rows.
	everything = "*"
)

// A cache holds rows as they were at one epoch. A transaction that changes a
// cached row raises the head's epoch and names the row in the changes table.
// Every transaction begins by evicting what was named since the cache's epoch,
// so under the head's lock the cache is exact, whichever process wrote.
type cache struct {
	mu    sync.RWMutex
	epoch int64
	rows  map[string]any
	// evictions counts the times that rows were evicted.
	evictions int64
	begun     time.Time
}

func newCache() *cache { return &cache{epoch: -1, rows: map[string]any{}} }

// cached returns the row under key, and loads it if need be.
func cached[T any](v *View, key string, load func() (T, error)) (T, error) {
	if v.dirty[key] || v.dirty[everything] {
		return load()
	}
	c := v.cache
	c.mu.RLock()
	row, ok := c.rows[key].(T)
	evictions := c.evictions
	c.mu.RUnlock()
	if ok {
		return row, nil
	}

	row, err := load()
	if err != nil {
		return row, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.begun) >= cacheLife {
		// The policy stays, with the rules that it has compiled.
		c.rows, c.begun = map[string]any{"policy": c.rows["policy"]}, time.Now()
	}
	if len(c.rows) >= maxCached {
		for victim := range c.rows { // the first is a random one
			delete(c.rows, victim)
			break
		}
	}
	if c.evictions == evictions { // else its eviction may have passed while it loaded
		c.rows[key] = row
	}
	return row, nil
}

// catchUp evicts what changed up to epoch.
func (v *View) catchUp(schema, epoch int64) error {
	if err := checkFormat(schema); err != nil {
		return err
	}
	c := v.cache
	c.mu.RLock()
	from := c.epoch
	c.mu.RUnlock()
	if epoch <= from {
		return nil
	}
	keys := []string{everything}
	if from >= 0 && epoch-from <= keptChanges/2 {
		var err error
		if keys, err = list(v, scanString, `SELECT name FROM changes WHERE epoch > $1`, from); err != nil {
			return err
		}
	}
	c.advance(epoch, keys)
	return nil
}

func (c *cache) advance(epoch int64, keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		if key == everything {
			clear(c.rows)
		}
		delete(c.rows, key)
		c.evictions++
	}
	c.epoch = max(c.epoch, epoch)
}

// reset forgets all. After a lost connection the database may be a standby or a
// restored copy, whose epochs are not the ones that the cache has seen.
func (c *cache) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.rows)
	c.epoch = -1
	c.evictions++
}

// touch records that the transaction changes the row cached under key.
func (tx *Tx) touch(key string) { tx.dirty[key] = true }

// publishChanges tells every process's cache what the transaction touched, and
// returns the epoch that it ends in.
func (tx *Tx) publishChanges() (epoch int64) {
	if len(tx.dirty) == 0 {
		return tx.locked.epoch
	}
	epoch = tx.locked.epoch + 1
	for key := range tx.dirty {
		tx.conn.add(statement{q: `INSERT INTO changes (epoch, name) VALUES ($1, $2)`, args: []any{epoch, []byte(key)}})
	}
	if epoch%256 == 0 {
		tx.conn.add(statement{q: `DELETE FROM changes WHERE epoch < $1`, args: []any{epoch - keptChanges}})
	}
	return epoch
}
