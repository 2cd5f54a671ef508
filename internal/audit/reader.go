package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/procura/procura/internal/store"
)

const (
	// summariesAtOnce is how many blocks' summaries one statement reads.
	summariesAtOnce = 256
	// keptPages is how many blocks a reader keeps, for the outcomes in them.
	keptPages = 8
	// decodedTogether is how many entries' details one goroutine decodes.
	decodedTogether = 32
)

// A reader runs one query on the log as it stood at head.
type reader struct {
	store *store.Store
	head  store.Head
	q     Query
	terms []term
	// needles are in the bytes of every leaf that matches, so that most others
	// need no decoding.
	needles [][]byte

	// ruledOut marks the blocks of index that hold no match, once it has been read.
	index    index
	ruledOut []bool

	pages []*page
	// late lists the blocks from lateFrom on that hold outcomes from further
	// back than the block before them.
	late     []lateBlock
	lateFrom int64
}

// A page is what a query needs of one block, not yet decoded.
type page struct {
	n                    int64
	candidates, outcomes []store.Row
}

func newReader(s *store.Store, q Query) (*reader, error) {
	head, err := s.Head()
	if err != nil {
		return nil, err
	}
	if q.Before <= 0 || q.Before > head.Size {
		q.Before = head.Size + 1
	}
	q.After = max(q.After, 0)
	r := &reader{store: s, head: head, q: q, terms: q.terms(), lateFrom: blockOf(head.Size) + 1}
	r.index = r.indexOf(blockOf(q.After+1), blockOf(q.Before-1))
	for _, t := range r.terms {
		if needle, err := jsontext.AppendQuote(nil, t.values[0]); err == nil && len(t.values) == 1 {
			r.needles = append(r.needles, needle)
		}
	}
	return r, nil
}

func (r *reader) search(ctx context.Context, yield func(*Match) bool) error {
	if r.q.Last > 0 {
		if err := r.skipToLast(ctx); err != nil {
			return err
		}
	}
	return r.eachBlock(ctx, r.q.NewestFirst, func(n int64) (bool, error) {
		matches, details, err := r.matches(n)
		if err != nil {
			return false, err
		}
		var work errgroup.Group
		work.Go(func() error { return r.join(n, matches) })
		for from := 0; from < len(matches); from += decodedTogether {
			work.Go(func() (err error) {
				for i := from; i < min(from+decodedTogether, len(matches)) && err == nil; i++ {
					err = matches[i].decodeDetails(details[i])
				}
				return err
			})
		}
		if err := work.Wait(); err != nil {
			return false, err
		}
		if r.q.NewestFirst {
			slices.Reverse(matches)
		}
		return !slices.ContainsFunc(matches, func(m *Match) bool { return !yield(m) }), nil
	})
}

// skipToLast moves the query's start to the first of its last matches.
func (r *reader) skipToLast(ctx context.Context) error {
	wanted, after := r.q.Last, r.q.Before-1
	err := r.eachBlock(ctx, true, func(n int64) (bool, error) {
		matches, _, err := r.matches(n)
		if kept := matches[max(0, len(matches)-wanted):]; len(kept) > 0 {
			wanted, after = wanted-len(kept), kept[0].Seq-1
		}
		return wanted > 0, err
	})
	r.q.After = after
	return err
}

// eachBlock visits the blocks that may hold a match, until visit returns false.
func (r *reader) eachBlock(ctx context.Context, backwards bool, visit func(n int64) (bool, error)) error {
	if r.q.After >= r.q.Before-1 {
		return nil
	}
	first, last := blockOf(r.q.After+1), blockOf(r.q.Before-1)
	for done := int64(0); first+done <= last; done += summariesAtOnce {
		from, to := first+done, min(last, first+done+summariesAtOnce-1)
		if backwards {
			from, to = max(first, last-done-summariesAtOnce+1), last-done
		}
		blocks, err := r.candidates(from, to)
		if err != nil {
			return err
		}
		if backwards {
			slices.Reverse(blocks)
		}
		for _, n := range blocks {
			if err := ctx.Err(); err != nil {
				return err
			}
			if more, err := visit(n); err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// candidates lists the blocks of a range that may hold a match.
func (r *reader) candidates(from, to int64) (blocks []int64, err error) {
	if from, to, err = r.narrow(from, to); err != nil || from > to {
		return nil, err
	}
	err = r.summaries(from, to, func(b store.Block) {
		if r.mayMatch(b) {
			blocks = append(blocks, b.N)
		}
	})
	return blocks, err
}

// summaries calls each for a range of blocks, the open one included.
func (r *reader) summaries(from, to int64, each func(store.Block)) error {
	open, next := r.head.Size/blockSize, from
	err := r.store.Blocks(from, min(to, open-1), func(b store.Block) error {
		if b.N == next {
			next++
			each(b)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if next <= min(to, open-1) {
		return errDamaged(next*blockSize+1, "its block has no summary")
	}
	if from <= open && open <= to {
		b := r.head.Open
		b.N = open
		each(b)
	}
	return nil
}

func (r *reader) mayMatch(b store.Block) bool {
	for _, t := range r.terms {
		if !slices.ContainsFunc(t.values, func(name string) bool { return mayHold(b, name) }) {
			return false
		}
	}
	return r.q.overlaps(time.UnixMicro(b.Earliest), time.UnixMicro(b.Latest))
}

func (r *reader) selects(l *Leaf) bool {
	for _, t := range r.terms {
		if !slices.Contains(t.values, t.field(l)) {
			return false
		}
	}
	return r.q.overlaps(l.Time, l.Time)
}

// page reads a block, unless it was read a moment ago.
func (r *reader) page(n int64) (*page, error) {
	if i := slices.IndexFunc(r.pages, func(p *page) bool { return p.n == n }); i >= 0 {
		return r.pages[i], nil
	}
	p := &page{n: n}
	err := r.store.Rows(n*blockSize+1, min((n+1)*blockSize, r.head.Size), func(row store.Row) error {
		switch {
		case bytes.Contains(row.Leaf, []byte(`"kind":"outcome"`)): // within a string, its quotes would be escaped
			p.outcomes = append(p.outcomes, keep(row, r.q.LeavesOnly))
		case !slices.ContainsFunc(r.needles, func(needle []byte) bool { return !bytes.Contains(row.Leaf, needle) }):
			p.candidates = append(p.candidates, keep(row, r.q.LeavesOnly))
		}
		return nil
	})
	r.pages = append(r.pages[max(0, len(r.pages)-keptPages+1):], p)
	return p, err
}

// keep copies a row out of the database's memory. Of details that are not
// wanted it keeps only whether there are any.
func keep(row store.Row, leafOnly bool) store.Row {
	if leafOnly {
		row.Details = row.Details[:0]
	}
	return store.Row{Seq: row.Seq, Leaf: bytes.Clone(row.Leaf), Details: bytes.Clone(row.Details)}
}

// matches returns the entries of a block that the query selects, and their
// details, which are still to be decoded.
func (r *reader) matches(n int64) (matches []*Match, details [][]byte, err error) {
	p, err := r.page(n)
	if err != nil {
		return nil, nil, err
	}
	for _, row := range p.candidates {
		if row.Seq <= r.q.After || row.Seq >= r.q.Before {
			continue
		}
		m := &Match{}
		if err := m.decodeLeaf(row); err != nil {
			return nil, nil, err
		}
		if r.selects(&m.Leaf) {
			m.Erased = m.DetailsHash != "" && row.Details == nil
			matches, details = append(matches, m), append(details, row.Details)
		}
	}
	return matches, details, nil
}

func (l *Leaf) decodeLeaf(row store.Row) error {
	if err := json.Unmarshal(row.Leaf, l); err != nil || l.Seq != row.Seq {
		return errDamaged(row.Seq, "its leaf is not the one that was written")
	}
	if l.Format > Format {
		return errNewer(l)
	}
	return nil
}

func (e *Entry) decodeDetails(details []byte) error {
	if len(details) == 0 {
		return nil
	}
	if err := json.Unmarshal(details, &e.Details, lenient); err != nil {
		return errDamaged(e.Seq, "its details cannot be read")
	}
	return nil
}

func errNewer(l *Leaf) error {
	return fmt.Errorf("entry %d has format %d, which only a newer procura can read", l.Seq, l.Format)
}

func errDamaged(seq int64, why string) error {
	return fmt.Errorf("the log is damaged at entry %d: %s; run `procura audit verify`", seq, why)
}
