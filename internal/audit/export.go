package audit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

const (
	exportFormat = 1
	// Limits on reading an export: one line, and the lines that are checked together.
	maxExportLine = 64 << 20
	maxRunBytes   = 1 << 20
)

// An ExportLine is one line of an export: the opening, an entry or the closing.
type ExportLine struct {
	// The opening gives the tree of the entries that are left out.
	Export   int    `json:"export,omitzero"`
	After    int64  `json:"after,omitzero"`
	Frontier []byte `json:"frontier,omitempty"`

	// Leaf and Details are strings, so that their bytes outlast any JSON tool.
	Seq     int64  `json:"seq,omitzero"`
	Leaf    string `json:"leaf,omitzero"`
	Hashes  []byte `json:"hashes,omitempty"`
	Details string `json:"details,omitzero"`

	Checkpoint string `json:"checkpoint,omitzero"`
}

// Export passes on the lines of a copy of the log after an entry, which
// [VerifyExport] can check with the public key alone.
func (s *Signer) Export(ctx context.Context, after int64, each func(*ExportLine) error) error {
	head, err := s.store.Head()
	if err != nil {
		return err
	}
	if after < 0 || after > head.Size {
		return fmt.Errorf("the log has no entry %d: it ends at %d", after, head.Size)
	}
	frontier, err := frontierAt(s.store, after)
	if err != nil {
		return err
	}
	if err := each(&ExportLine{Export: exportFormat, After: after, Frontier: frontier}); err != nil {
		return err
	}
	// An erasure that began meanwhile must be in the copy, to account for what it took.
	for erased := true; erased; {
		if head, err = s.store.Head(); err != nil {
			return err
		}
		if err := exportRows(ctx, s.store, after, head.Size, each); err != nil {
			return err
		}
		after, erased = head.Size, false
		for _, err := range Search(ctx, s.store, Query{Kinds: []action.Kind{KindErasure}, After: after}) {
			if erased = true; err != nil {
				return err
			}
		}
	}
	closing, err := s.sign(head)
	if err != nil {
		return err
	}
	return each(&ExportLine{Checkpoint: string(closing)})
}

// exportRows holds no connection while each waits for a slow reader.
func exportRows(ctx context.Context, s *store.Store, after, last int64, each func(*ExportLine) error) error {
	var lines []ExportLine
	for ; after < last && ctx.Err() == nil; after += blockSize {
		lines = lines[:0]
		err := s.Rows(after+1, min(after+blockSize, last), func(r store.Row) error {
			lines = append(lines, ExportLine{Seq: r.Seq, Leaf: string(r.Leaf), Hashes: bytes.Clone(r.Hashes), Details: string(r.Details)})
			return nil
		})
		for i := 0; i < len(lines) && err == nil; i++ {
			err = each(&lines[i])
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// frontierAt returns the frontier that the tree had at a size. Each subtree's
// root is the last hash stored beside its last entry.
func frontierAt(s *store.Store, size int64) (frontier []byte, err error) {
	for end := int64(0); end < size && err == nil; {
		end += 1 << (bits.Len64(uint64(size-end)) - 1)
		err = s.Rows(end, end, func(r store.Row) error {
			frontier = append(frontier, r.Hashes[max(0, len(r.Hashes)-tlog.HashSize):]...)
			return nil
		})
	}
	return frontier, err
}

// VerifyExport is [Verify] for an export, which must close with a checkpoint
// signed by the public key. rewind returns the export from its start, and is
// called twice: erasures and the closing come after what they vouch for.
func VerifyExport(ctx context.Context, rewind func() (io.Reader, error), public string, against Against) (Verified, error) {
	ends, err := skimExport(rewind)
	if err != nil {
		return Verified{}, err
	}
	closing, err := OpenCheckpoint("that closes the export", []byte(ends.closing.Checkpoint), public)
	if err != nil {
		return Verified{}, err
	}
	v := newVerifier(tree{size: ends.opening.After, frontier: ends.opening.Frontier}, ends.entries, against)
	v.erasures, v.findErasures = ends.erasures, func() error { return nil }
	if _, err := v.tree.root(); err != nil {
		return Verified{}, damagef(0, "the export's first line was changed")
	}
	lines, err := scanExport(rewind)
	if err != nil {
		return Verified{}, err
	}
	lines.Scan() // the opening
	err = v.foldAll(ctx, func(yield func(func() *run) bool) {
		for left, next := ends.entries, v.After+1; left > 0; {
			batch, first := takeLines(lines, left), next
			if len(batch) == 0 || !yield(func() *run { return checkLines(batch, first) }) {
				return
			}
			left, next = left-int64(len(batch)), next+int64(len(batch))
		}
	})
	if err := errors.Join(err, lines.Err()); err != nil {
		return v.Verified, err
	}
	if v.tree.size > closing.Size {
		return v.Verified, damagef(closing.Size+1, "entry %d and those after it were added after the export was signed", closing.Size+1)
	}
	verified, err := v.finish()
	if err != nil {
		return verified, err
	}
	v.due = []Checkpoint{closing}
	if err := v.compare(); err != nil {
		return verified, err
	}
	_, err = v.finish()
	return verified, err
}

// exportEnds is what must be known of an export before its entries are checked.
type exportEnds struct {
	opening, closing ExportLine
	entries          int64
	erasures         erasures
}

func skimExport(rewind func() (io.Reader, error)) (*exportEnds, error) {
	lines, err := scanExport(rewind)
	if err != nil {
		return nil, err
	}
	ends := &exportEnds{entries: -1, erasures: erasures{}}
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &ends.opening) != nil || ends.opening.Export == 0 || ends.opening.After < 0 {
		return nil, errors.New("the file is not what `procura audit export` writes")
	}
	if ends.opening.Export > exportFormat {
		return nil, fmt.Errorf("the export has format %d, which only a newer procura can read", ends.opening.Export)
	}
	var last []byte
	for ; lines.Scan(); ends.entries++ {
		last = append(last[:0], lines.Bytes()...)
		var line ExportLine
		var leaf Leaf
		if bytes.Contains(last, []byte(KindErasure)) && json.Unmarshal(last, &line) == nil && json.Unmarshal([]byte(line.Leaf), &leaf) == nil {
			ends.erasures.add(&leaf)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("reading the export: %w", err)
	}
	if json.Unmarshal(last, &ends.closing) != nil || ends.closing.Checkpoint == "" {
		return nil, damagef(0, "the export does not end with a checkpoint: it was cut short, or added to")
	}
	return ends, nil
}

// exportLines scans the lines that are not blank.
type exportLines struct{ *bufio.Scanner }

func (l exportLines) Scan() bool {
	for l.Scanner.Scan() {
		if len(bytes.TrimSpace(l.Bytes())) > 0 {
			return true
		}
	}
	return false
}

func scanExport(rewind func() (io.Reader, error)) (exportLines, error) {
	r, err := rewind()
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, maxRunBytes), maxExportLine)
	return exportLines{lines}, err
}

func takeLines(lines exportLines, most int64) (batch [][]byte) {
	for size := 0; size < maxRunBytes && int64(len(batch)) < min(most, blockSize) && lines.Scan(); size += len(lines.Bytes()) {
		batch = append(batch, bytes.Clone(lines.Bytes()))
	}
	return batch
}

func checkLines(lines [][]byte, first int64) *run {
	r := newRun(first)
	for i := 0; i < len(lines) && r.err == nil; i++ {
		var line ExportLine
		if json.Unmarshal(lines[i], &line) != nil {
			r.err = damagef(r.next, "the line of entry %d was edited", r.next)
			break
		}
		row := store.Row{Seq: line.Seq, Leaf: []byte(line.Leaf), Hashes: line.Hashes}
		if line.Details != "" {
			row.Details = []byte(line.Details)
		}
		r.err = r.add(row)
	}
	return r
}
