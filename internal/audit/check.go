package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/procura/procura/internal/store"
)

// Damage is how a log fails to verify.
type Damage struct {
	// Seq is the first entry that is or may be affected, or 0 if the fault is not in an entry.
	Seq  int64
	What string
}

func (d *Damage) Error() string { return "the log does not verify: " + d.What }

func damagef(seq int64, format string, args ...any) error {
	return &Damage{Seq: seq, What: fmt.Sprintf(format, args...)}
}

// A run is consecutive entries, each checked as far as it can be by itself.
// Runs are made on every core, and then folded into the tree in order.
type run struct {
	next    int64 // the seq that is due
	entries []checked
	hashes  []byte
	summary store.Block
	// err is what is wrong after the entries.
	err error
}

type checked struct {
	// hashes are as stored. The first is known to be the leaf's.
	hashes []byte
	user   string
	erased bool
}

func newRun(first int64) *run {
	return &run{next: first, entries: make([]checked, 0, blockSize), hashes: make([]byte, 0, 2*blockSize*tlog.HashSize)}
}

func (r *run) add(row store.Row) error {
	seq := r.next
	if row.Seq != seq {
		return damagef(seq, "entry %d was removed or moved", seq)
	}
	var l Leaf
	if hash := tlog.RecordHash(row.Leaf); !bytes.HasPrefix(row.Hashes, hash[:]) || json.Unmarshal(row.Leaf, &l) != nil {
		return damagef(seq, "entry %d was edited", seq)
	}
	switch {
	case l.Format > Format:
		return errNewer(&l)
	case l.Seq != seq:
		return damagef(seq, "entry %d was removed or reordered: entry %d is in its place", seq, l.Seq)
	case row.Details != nil && hashDetails(row.Details) != l.DetailsHash:
		return damagef(seq, "the details of entry %d were changed", seq)
	}
	summarise(&r.summary, &l)
	r.hashes = append(r.hashes, row.Hashes...)
	r.entries = append(r.entries, checked{
		hashes: r.hashes[len(r.hashes)-len(row.Hashes):],
		user:   l.User,
		erased: row.Details == nil && l.DetailsHash != "",
	})
	r.next++
	return nil
}

// Against is what a log is verified against.
type Against struct {
	Checkpoints []Checkpoint
	// Progress, if set, is told how many entries are done, of a total that is 0 if unknown.
	Progress func(done, total int64)
}

// Verified is what was found in a log that verifies.
type Verified struct {
	// The entries from After+1 to Size were checked; Erased of them have no details left.
	After, Size, Erased int64
	Root                tlog.Hash
	// Checkpoints counts those that the log extends, and Anchored is the size of the latest.
	Checkpoints int
	Anchored    int64
}

// A verifier rebuilds the tree from runs.
type verifier struct {
	Verified
	tree tree
	// due holds the checkpoints that the tree has yet to reach, smallest first.
	due      []Checkpoint
	unsigned string
	progress func(done int64)

	erasures erasures
	// findErasures brings erasures up to date. An erasure is logged after what it covers.
	findErasures func() error
}

func newVerifier(from tree, total int64, against Against) *verifier {
	v := &verifier{tree: from, erasures: erasures{}, progress: func(int64) {}}
	v.After = from.size
	v.due = slices.DeleteFunc(slices.Clone(against.Checkpoints), func(c Checkpoint) bool { return c.Size < from.size })
	slices.SortFunc(v.due, func(a, b Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
	if against.Progress != nil {
		v.progress = func(done int64) { against.Progress(done, total) }
	}
	return v
}

// foldAll makes the runs on every core, a few ahead of the one that it folds.
func (v *verifier) foldAll(ctx context.Context, makers iter.Seq[func() *run]) error {
	var ahead []chan *run
	var workers sync.WaitGroup
	defer workers.Wait()
	err := v.compare()
	foldNext := func() {
		if err = ctx.Err(); err == nil {
			err = v.fold(<-ahead[0])
		}
		ahead = ahead[1:]
	}
	for maker := range makers {
		if err != nil {
			return err
		}
		made := make(chan *run, 1)
		workers.Go(func() { made <- maker() })
		if ahead = append(ahead, made); len(ahead) > 2*runtime.GOMAXPROCS(0) {
			foldNext()
		}
	}
	for len(ahead) > 0 && err == nil {
		foldNext()
	}
	return err
}

func (v *verifier) fold(r *run) error {
	for _, e := range r.entries {
		want, err := v.tree.addHash(tlog.Hash(e.hashes))
		if err != nil {
			return err
		}
		if !bytes.Equal(want, e.hashes) {
			return subtreeDamage(v.tree.size, want, e.hashes)
		}
		if e.erased {
			if err := v.excuse(v.tree.size, e.user); err != nil {
				return err
			}
		}
		if err := v.compare(); err != nil {
			return err
		}
	}
	v.progress(v.tree.size - v.After)
	return r.err
}

// subtreeDamage names the smallest subtree ending at seq whose stored hash is wrong.
func subtreeDamage(seq int64, want, stored []byte) error {
	same := 0
	for same < min(len(want), len(stored)) && want[same] == stored[same] {
		same++
	}
	if len(want) != len(stored) {
		return damagef(seq, "the hashes beside entry %d were changed", seq)
	}
	first := seq - 1<<(same/tlog.HashSize) + 1
	return damagef(first, "one of the entries from %d to %d was edited together with its hashes", first, seq)
}

// excuse requires a logged erasure for an entry whose details are gone.
func (v *verifier) excuse(seq int64, user string) error {
	if !v.erasures.cover(seq, user) {
		if err := v.findErasures(); err != nil {
			return err
		}
		if !v.erasures.cover(seq, user) {
			return damagef(seq, "the details of entry %d are gone, and no erasure was logged for them", seq)
		}
	}
	v.Erased++
	return nil
}

// compare checks the checkpoints of the size that the tree has now.
func (v *verifier) compare() error {
	for ; len(v.due) > 0 && v.due[0].Size == v.tree.size; v.due = v.due[1:] {
		c := v.due[0]
		if root, err := v.tree.root(); err != nil || root != c.Root {
			return damagef(v.Anchored+1, "the entries from %d to %d are not those of the checkpoint %s: the log was rewritten, or the checkpoint is another log's",
				v.Anchored+1, c.Size, c.Name)
		}
		if !c.Signed {
			v.unsigned = c.Name
		}
		v.Checkpoints, v.Anchored = v.Checkpoints+1, c.Size
	}
	return nil
}

// finish is called once every entry is folded.
func (v *verifier) finish() (_ Verified, err error) {
	v.Size = v.tree.size
	if len(v.due) > 0 {
		c := v.due[len(v.due)-1]
		return v.Verified, damagef(v.Size+1, "the log ends at entry %d, and the checkpoint %s has %d: entry %d and all after it were cut off",
			v.Size, c.Name, c.Size, v.Size+1)
	}
	if v.unsigned != "" {
		return v.Verified, damagef(0, "the checkpoint %s is not signed by the log's public key: one of the two was replaced", v.unsigned)
	}
	v.Root, err = v.tree.root()
	return v.Verified, err
}
