package store

import "database/sql"

// A Row is one entry of the log as it is stored. Package audit gives its meaning.
type Row struct {
	// Seq counts from 1.
	Seq    int64
	Leaf   []byte
	Hashes []byte
	// Details is nil once it has been erased.
	Details []byte
}

// A Block summarises a run of entries, so that a search can pass over most runs
// without an index that every commit would have to maintain.
type Block struct {
	N                int64
	Earliest, Latest int64
	Names            []byte
}

// Head is the end of the log.
type Head struct {
	Size     int64
	Frontier []byte
	// Open is the summary of the entries after the last full block.
	Open Block
}

// Head returns the committed head.
func (s *Store) Head() (Head, error) {
	h, _, _, err := s.readHead()
	return h, err
}

func (v *View) readHead() (h Head, schema, epoch int64, err error) {
	err = v.get(`SELECT schema_version, epoch, size, frontier, earliest, latest, names FROM head`, nil,
		&schema, &epoch, &h.Size, &h.Frontier, &h.Open.Earliest, &h.Open.Latest, &h.Open.Names)
	return h, schema, epoch, err
}

// Append adds an entry. The caller moves tx.Head past it.
func (tx *Tx) Append(r Row) { tx.entries = append(tx.entries, r) }

// AppendBlock adds the summary of a full block.
func (tx *Tx) AppendBlock(b Block) { tx.blocks = append(tx.blocks, b) }

func (tx *Tx) writeLog() error {
	if len(tx.entries) == 0 && len(tx.dirty) == 0 {
		return nil
	}
	for _, r := range tx.entries {
		if _, err := tx.conn.exec(`INSERT INTO entries (seq, leaf, hashes, details) VALUES ($1, $2, $3, $4)`,
			r.Seq, r.Leaf, r.Hashes, r.Details); err != nil {
			return err
		}
	}
	for _, b := range tx.blocks {
		if _, err := tx.conn.exec(`INSERT INTO blocks (n, earliest, latest, names) VALUES ($1, $2, $3, $4)`,
			b.N, b.Earliest, b.Latest, b.Names); err != nil {
			return err
		}
	}
	h := tx.Head
	_, err := tx.conn.exec(`UPDATE head SET epoch = $1, size = $2, frontier = $3, earliest = $4, latest = $5, names = $6`,
		tx.epoch, h.Size, h.Frontier, h.Open.Earliest, h.Open.Latest, h.Open.Names)
	return err
}

// Rows calls each for the entries from one sequence number to another, both
// included. A row's bytes are valid only during the call.
func (s *Store) Rows(from, to int64, each func(Row) error) error {
	var seq int64
	var leaf, hashes, details sql.RawBytes
	return s.db.query(`SELECT seq, leaf, hashes, details FROM entries WHERE seq BETWEEN $1 AND $2 ORDER BY seq`,
		[]any{from, to}, func(rows *sql.Rows) error {
			if err := rows.Scan(&seq, &leaf, &hashes, &details); err != nil {
				return err
			}
			return each(Row{Seq: seq, Leaf: leaf, Hashes: hashes, Details: details})
		})
}

// Blocks is like Rows for the summaries of full blocks.
func (s *Store) Blocks(from, to int64, each func(Block) error) error {
	var b Block
	var names sql.RawBytes
	return s.db.query(`SELECT n, earliest, latest, names FROM blocks WHERE n BETWEEN $1 AND $2 ORDER BY n`,
		[]any{from, to}, func(rows *sql.Rows) error {
			if err := rows.Scan(&b.N, &b.Earliest, &b.Latest, &names); err != nil {
				return err
			}
			b.Names = names
			return each(b)
		})
}
