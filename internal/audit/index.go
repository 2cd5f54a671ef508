package audit

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/procura/procura/internal/store"
)

// The index is the blocks' summaries turned on their side, a section of blocks
// at a time: column j of a section holds byte j of each of its summaries. A name
// sets five bits, so five columns tell which of the blocks may hold it. Nothing
// is written until a section is full, and then no entry needs to be read.
//
// A column is stored as a block with a negative number and its section's span of
// time, so whatever guards or copies the summaries does the same for the index.
//
// The size is stored format. Only tests change it.
var sectionBlocks int64 = 1024

// columnNumber is the number under which column j of a section is stored.
func columnNumber(section, j int64) int64 { return j - (section+1)*namesBytes }

// endsSection reports whether block n is the last of its section.
func endsSection(n int64) bool { return (n+1)%sectionBlocks == 0 }

// columnsOf makes a section's columns from its summaries. One that is lost or
// misshapen must not stop the log, and counts as holding every name.
func columnsOf(section int64, summaries func(from, to int64, each func(store.Block) error) error) ([]store.Block, error) {
	size := sectionBlocks
	all := bytes.Repeat([]byte{0xff}, int(namesBytes*size))
	earliest, latest := int64(math.MaxInt64), int64(math.MinInt64)
	err := summaries(section*size, (section+1)*size-1, func(b store.Block) error {
		earliest, latest = min(earliest, b.Earliest), max(latest, b.Latest)
		if len(b.Names) == namesBytes {
			copy(all[b.N%size*namesBytes:], b.Names)
		}
		return nil
	})
	columns := make([]store.Block, namesBytes)
	for j := range int64(namesBytes) {
		column := make([]byte, size)
		for i := range column {
			column[i] = all[int64(i)*namesBytes+j]
		}
		columns[j] = store.Block{N: columnNumber(section, j), Earliest: earliest, Latest: latest, Names: column}
	}
	return columns, err
}

// closeBlock stores the summary of a full block, and the index of a section that it fills.
func closeBlock(tx *store.Tx) error {
	full := tx.Head.Open
	tx.AppendBlock(full)
	tx.Head.Open = store.Block{}
	if !endsSection(full.N) {
		return nil
	}
	columns, err := columnsOf(full.N/sectionBlocks, tx.Blocks)
	for _, c := range columns {
		tx.AppendBlock(c)
	}
	return err
}

// checkSection compares a section's columns with its summaries.
func checkSection(s *store.Store, section int64) error {
	due, err := columnsOf(section, s.Blocks)
	if err != nil {
		return err
	}
	err = s.Blocks(due[0].N, due[namesBytes-1].N, func(c store.Block) error {
		if c.N == due[0].N && sameSummary(c, due[0]) {
			due = due[1:]
		}
		return nil
	})
	if first := section*sectionBlocks*blockSize + 1; err == nil && len(due) > 0 {
		return damagef(first, "the index of the entries from %d to %d was changed, so a search may miss them", first, first+sectionBlocks*blockSize-1)
	}
	return err
}

// An index reads the columns of the blocks from first up to, and without, end.
// Both are at the start of a section.
type index struct {
	store      *store.Store
	first, end int64
}

// indexOf returns the index of the full sections that a range of blocks meets.
// It is empty if there are none, or if the range's summaries are as quick to read.
func (r *reader) indexOf(from, to int64) index {
	first := from / sectionBlocks * sectionBlocks
	end := min(to+sectionBlocks, r.head.Size/blockSize) / sectionBlocks * sectionBlocks
	if min(to+1, end)-from <= sectionBlocks/4 {
		return index{}
	}
	return index{r.store, first, end}
}

// column calls each with column j of every section, and the place of the
// section's first block in the index.
func (x index) column(j int64, each func(at int64, c store.Block)) error {
	due := x.end/sectionBlocks - 1
	err := x.store.BlocksEvery(namesBytes, columnNumber(due, j), columnNumber(x.first/sectionBlocks, j), func(c store.Block) error {
		if c.N == columnNumber(due, j) && int64(len(c.Names)) == sectionBlocks {
			each(due*sectionBlocks-x.first, c)
			due--
		}
		return nil
	})
	if err == nil && due*sectionBlocks >= x.first {
		return errDamaged(due*sectionBlocks*blockSize+1, "part of its index is missing")
	}
	return err
}

// misses tells for each block whether it surely holds none of the names.
func (x index) misses(names []string) ([]bool, error) {
	none := slices.Repeat([]bool{true}, int(x.end-x.first))
	for _, name := range names {
		lacks := make([]bool, len(none))
		for _, bit := range bitsOf(name) {
			err := x.column(int64(bit/8), func(at int64, c store.Block) {
				for i, b := range c.Names {
					lacks[at+int64(i)] = b&(1<<(bit%8)) == 0 || lacks[at+int64(i)]
				}
			})
			if err != nil {
				return nil, err
			}
		}
		for i := range none {
			none[i] = none[i] && lacks[i]
		}
	}
	return none, nil
}

// rulesOut tells for each block whether it surely holds no match of a query.
func (x index) rulesOut(q *Query) ([]bool, error) {
	out := make([]bool, x.end-x.first)
	for _, t := range q.terms() {
		missed, err := x.misses(t.values)
		if err != nil {
			return nil, err
		}
		for i := range out {
			out[i] = out[i] || missed[i]
		}
	}
	if q.Since.IsZero() && q.Until.IsZero() {
		return out, nil
	}
	return out, x.column(0, func(at int64, c store.Block) {
		if !q.overlaps(time.UnixMicro(c.Earliest), time.UnixMicro(c.Latest)) {
			for i := range sectionBlocks {
				out[at+i] = true
			}
		}
	})
}

// reaches returns each block's reach. None is larger than its block's number, so
// the columns of its high bytes are not read.
func (x index) reaches() ([]int64, error) {
	all := make([]int64, x.end-x.first)
	for place := int64(0); x.end>>(8*place) > 0; place++ {
		err := x.column(namesBytes-1-place, func(at int64, c store.Block) {
			for i, b := range c.Names {
				all[at+int64(i)] |= int64(b) << (8 * place)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// narrow takes the blocks that the index rules out off both ends of a range. The
// index is read when it is first needed, which for recent entries is never.
func (r *reader) narrow(from, to int64) (_, _ int64, err error) {
	x := r.index
	if r.ruledOut == nil && from < x.end {
		if r.ruledOut, err = x.rulesOut(&r.q); err != nil {
			return 0, 0, err
		}
	}
	out := func(n int64) bool { return x.first <= n && n < x.end && r.ruledOut[n-x.first] }
	for from <= to && out(from) {
		from++
	}
	for from <= to && out(to) {
		to--
	}
	return from, to, nil
}
