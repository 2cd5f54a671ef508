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
// without an index that every commit would have to maintain. Those with a
// negative N hold package audit's index of the others.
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

// state is the head's whole row, and the database's clock as it was read.
type state struct {
	Head
	schema, epoch, sweepDue, clock int64
	// seen is the time of the last commit.
	seen int64
}

// read returns the statement that fills st.
func (st *state) read(d *dialect) statement {
	return statement{
		q:    `SELECT schema_version, epoch, sweep_due, seen, size, frontier, earliest, latest, names, ` + d.clock + ` FROM head WHERE id = 1`,
		dest: []any{&st.schema, &st.epoch, &st.sweepDue, &st.seen, &st.Size, &st.Frontier, &st.Open.Earliest, &st.Open.Latest, &st.Open.Names, &st.clock},
	}
}

// Head returns the committed head.
func (s *Store) Head() (Head, error) {
	var st state
	read := st.read(s.dialect)
	err := s.get(read.q, nil, read.dest...)
	return st.Head, err
}

// Append adds an entry. The caller moves tx.Head past it.
func (tx *Tx) Append(r Row) { tx.entries = append(tx.entries, r) }

// AppendBlock adds the summary of a full block.
func (tx *Tx) AppendBlock(b Block) { tx.blocks = append(tx.blocks, b) }

// writeLog queues the transaction's entries, and moves the head past them.
func (tx *Tx) writeLog(epoch int64) {
	c, h := tx.conn, tx.Head
	if len(tx.entries) > 0 {
		c.add(c.dialect.insert(tx.entries)...)
	}
	for _, b := range tx.blocks {
		c.add(statement{q: `INSERT INTO blocks (n, earliest, latest, names) VALUES ($1, $2, $3, $4)`, args: []any{b.N, b.Earliest, b.Latest, b.Names}})
	}
	if h.Size != tx.locked.Size || epoch != tx.locked.epoch {
		c.add(statement{
			q:    `UPDATE head SET epoch = $1, size = $2, frontier = $3, earliest = $4, latest = $5, names = $6, seen = $7 WHERE id = 1`,
			args: []any{epoch, h.Size, h.Frontier, h.Open.Earliest, h.Open.Latest, h.Open.Names, tx.locked.seen},
		})
	}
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
func (v *View) Blocks(from, to int64, each func(Block) error) error {
	return v.eachBlock(`SELECT n, earliest, latest, names FROM blocks WHERE n BETWEEN $1 AND $2 ORDER BY n`, each, from, to)
}

// Blocks includes those that the transaction has appended.
func (tx *Tx) Blocks(from, to int64, each func(Block) error) error {
	err := tx.View.Blocks(from, to, each)
	for _, b := range tx.blocks {
		if err == nil && from <= b.N && b.N <= to {
			err = each(b)
		}
	}
	return err
}

// BlocksEvery is Blocks for the numbers from, from+step and so on. It does not
// read those between them.
func (s *Store) BlocksEvery(step, from, to int64, each func(Block) error) error {
	return s.eachBlock(`WITH RECURSIVE wanted (n) AS (SELECT CAST($1 AS BIGINT) UNION ALL SELECT n + $3 FROM wanted WHERE n + $3 <= $2)
		SELECT b.n, earliest, latest, names FROM wanted CROSS JOIN blocks b WHERE b.n = wanted.n ORDER BY b.n`, each, from, to, step)
}

func (v *View) eachBlock(q string, each func(Block) error, args ...any) error {
	var b Block
	var names sql.RawBytes
	return v.db.query(q, args, func(rows *sql.Rows) error {
		if err := rows.Scan(&b.N, &b.Earliest, &b.Latest, &names); err != nil {
			return err
		}
		b.Names = names
		return each(b)
	})
}
