package store

import (
	"fmt"
	"sync"
)

const (
	// maxCached bounds the cache, which starts afresh when it is full.
	maxCached = 1 << 18
	// keptChanges is how many epochs the changes table reaches back.
	keptChanges = 4096
)

// A cache holds rows as they were at one epoch. A transaction that changes a
// cached row raises the head's epoch and names the row in the changes table.
// Every transaction begins by evicting what was named since the cache's epoch,
// so under the head's lock the cache is exact, whichever process wrote.
type cache struct {
	mu    sync.RWMutex
	epoch int64
	rows  map[string]any
}

func newCache() *cache { return &cache{epoch: -1, rows: map[string]any{}} }

// cached returns the row under key, and loads it if need be.
func cached[T any](v *View, key string, load func() (T, error)) (T, error) {
	if v.dirty[key] {
		return load()
	}
	c := v.cache
	c.mu.RLock()
	row, ok := c.rows[key].(T)
	epoch := c.epoch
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
	if len(c.rows) >= maxCached {
		clear(c.rows)
	}
	if c.epoch == epoch { // else its eviction may have passed while it loaded
		c.rows[key] = row
	}
	return row, nil
}

// catchUp evicts what changed up to epoch.
func (v *View) catchUp(schema, epoch int64) error {
	if schema > schemaVersion {
		return fmt.Errorf("the store has format %d and this procura knows only %d: install a newer procura", schema, schemaVersion)
	}
	c := v.cache
	c.mu.RLock()
	from := c.epoch
	c.mu.RUnlock()
	if epoch <= from {
		return nil
	}
	var keys []string
	all := from < 0 || epoch-from > keptChanges/2
	if !all {
		var err error
		if keys, err = list(v, scanString, `SELECT name FROM changes WHERE epoch > $1`, from); err != nil {
			return err
		}
	}
	c.advance(epoch, keys, all)
	return nil
}

func (c *cache) advance(epoch int64, keys []string, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if all {
		clear(c.rows)
	}
	for _, key := range keys {
		delete(c.rows, key)
	}
	c.epoch = max(c.epoch, epoch)
}

// touch records that the transaction changes the row cached under key.
func (tx *Tx) touch(key string) { tx.dirty[key] = true }

// publishChanges tells every process's cache what the transaction touched.
func (tx *Tx) publishChanges() error {
	if len(tx.dirty) == 0 {
		return nil
	}
	tx.epoch++
	for key := range tx.dirty {
		if _, err := tx.conn.exec(`INSERT INTO changes (epoch, name) VALUES ($1, $2)`, tx.epoch, key); err != nil {
			return err
		}
	}
	if tx.epoch%256 != 0 {
		return nil
	}
	_, err := tx.conn.exec(`DELETE FROM changes WHERE epoch < $1`, tx.epoch-keptChanges)
	return err
}
