package audit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
)

// A log of 300 actions has 597 entries: two blocks and a part. The first is a
// grant, the second its action and the third that action's outcome.
const someActions, someEntries = 300, 597

func edit(column, from, to string, seq int) string {
	return fmt.Sprintf(`UPDATE entries SET %[1]s = CAST(replace(CAST(%[1]s AS TEXT), '%s', '%s') AS BLOB) WHERE seq = %d;`, column, from, to, seq)
}

func TestVerifyNamesTheFirstDamage(t *testing.T) {
	for _, c := range []struct {
		name, sql string
		seq       int64
		words     string
	}{
		{"leaf", edit("leaf", "allow", "deny", 2), 2, "entry 2 was edited"},
		{"two leaves", edit("leaf", `"v":1`, `"v": 1`, 590) + edit("leaf", `"v":1`, `"v": 1`, 257), 257, "edited"},
		{"last leaf", edit("leaf", `"v":1`, `"v": 1`, someEntries), someEntries, "edited"},
		{"details", edit("details", "order/0", "order/9", 2), 2, "details of entry 2 were changed"},
		{"details emptied", `UPDATE entries SET details = x'' WHERE seq = 2`, 2, "details of entry 2"},
		{"details planted", `UPDATE entries SET details = x'7b7d' WHERE seq = 3`, 3, "details of entry 3 were changed"},
		{"details removed", `UPDATE entries SET details = NULL WHERE seq IN (2, 5)`, 2, "no erasure"},
		{"entry removed", `DELETE FROM entries WHERE seq = 300`, 300, "removed"},
		{"block's end removed", `DELETE FROM entries WHERE seq = 256`, 256, "removed"},
		{"tail removed", `DELETE FROM entries WHERE seq > 590`, 591, "removed"},
		{"swapped", `UPDATE entries SET seq = -seq WHERE seq IN (7, 9); UPDATE entries SET seq = 16 + seq WHERE seq < 0`, 7, "reordered"},
		{"subtree hash", `UPDATE entries SET hashes = unhex(hex(substr(hashes, 1, 64)) || hex(zeroblob(32))) WHERE seq = 12`, 9, "from 9 to 12"},
		{"hashes cut", `UPDATE entries SET hashes = substr(hashes, 1, 32) WHERE seq = 12`, 12, "hashes"},
		{"filter", `UPDATE blocks SET names = zeroblob(length(names)) WHERE n = 1`, 257, "summary"},
		{"earliest", `UPDATE blocks SET earliest = earliest + 1 WHERE n = 0`, 1, "summary"},
		{"latest", `UPDATE blocks SET latest = 0 WHERE n = 0`, 1, "summary"},
		{"summary removed", `DELETE FROM blocks WHERE n = 1`, 257, "summary"},
		{"open filter", `UPDATE head SET names = zeroblob(length(names))`, 513, "summary"},
		{"frontier", `UPDATE head SET frontier = zeroblob(length(frontier))`, 0, "head"},
		{"head ahead", `UPDATE head SET size = size + 1`, someEntries + 1, "removed"},
		{"past the head", `INSERT INTO entries SELECT seq + 597, leaf, hashes, details FROM entries WHERE seq = 1`, someEntries + 1, "past the head"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := filledLog(t, someActions)
			if v, err := l.verify(); err != nil || v.Size != someEntries {
				t.Fatalf("before the damage: %+v, %v", v, err)
			}
			l.damage(c.sql)
			_, err := l.verify()
			wantDamage(t, err, c.seq, c.words)
		})
	}
}

func TestTheStoreRefusesChanges(t *testing.T) {
	l := filledLog(t, 3)
	for _, statement := range []string{
		`UPDATE entries SET leaf = x'7b7d' WHERE seq = 2`, `UPDATE entries SET hashes = x'00' WHERE seq = 2`,
		`UPDATE entries SET seq = 99 WHERE seq = 2`, `UPDATE entries SET details = x'7b7d' WHERE seq = 2`,
		`DELETE FROM entries WHERE seq = 2`, `DELETE FROM entries`, `INSERT OR REPLACE INTO entries VALUES (2, x'7b7d', x'00', NULL)`,
	} {
		if _, err := l.db().Exec(statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: %v", statement, err)
		}
	}
}

// rewrite returns a log in which every hash, summary and key is made anew, from
// the entries that keep leaves in it.
func rewrite(l testLog, keep func(*audit.Leaf) bool) testLog {
	again := openLog(l.t, store.Options{})
	must(l.t, again.Update(func(tx *store.Tx) error {
		return l.Rows(1, 1<<40, func(row store.Row) error {
			e := &audit.Entry{}
			must(l.t, json.Unmarshal(row.Leaf, &e.Leaf))
			if !keep(&e.Leaf) {
				return nil
			}
			tx.Now = e.Time
			return audit.Append(tx, e)
		})
	}))
	again.damage(`ATTACH '` + l.dir + `/` + store.File + `' AS old; UPDATE entries SET details = (SELECT details FROM old.entries o WHERE o.seq = entries.seq)`)
	again.signer()
	return again
}

func TestCheckpointsCatchWhatTheLogAloneCannot(t *testing.T) {
	l := openLog(t, store.Options{})
	empty := l.checkpoint()
	must(t, audittest.Fill(l.Store, 10))
	early := l.checkpoint()
	must(t, audittest.Fill(l.Store, 10))
	late := l.checkpoint()
	if v, err := l.verify(late, empty, bytes.ReplaceAll(early, []byte("\n"), []byte("\r\n"))); err != nil || v.Checkpoints != 3 || v.Anchored != 60 {
		t.Fatalf("the honest log: %+v, %v", v, err)
	}
	for _, c := range []struct {
		keep  func(*audit.Leaf) bool
		seq   int64
		words string
	}{
		{func(l *audit.Leaf) bool { return l.Seq <= 50 }, 51, "cut off"},
		{func(l *audit.Leaf) bool {
			if l.Seq == 41 {
				l.User = "another"
			}
			return true
		}, 31, "from 31 to 60"},
		{func(*audit.Leaf) bool { return true }, 0, "not signed"},
	} {
		again := rewrite(l, c.keep)
		if _, err := again.verify(); err != nil {
			t.Fatalf("with no checkpoint: %v", err)
		}
		_, err := again.verify(early, late)
		wantDamage(t, err, c.seq, c.words)
	}
	if _, err := l.verify(bytes.Replace(late, []byte("\n60\n"), []byte("\n30\n"), 1)); err == nil || !strings.Contains(err.Error(), "changed after") {
		t.Errorf("an edited checkpoint: %v", err)
	}
}

func TestTheTreeIsTlogs(t *testing.T) {
	l := filledLog(t, someActions)
	var all []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, all[i])
		}
		return hashes, nil
	})
	must(t, l.Rows(1, someEntries, func(row store.Row) error {
		hashes, err := tlog.StoredHashes(row.Seq-1, row.Leaf, reader)
		all = append(all, hashes...)
		return err
	}))
	root, err := tlog.TreeHash(someEntries, reader)
	must(t, err)
	key, err := note.NewVerifier(l.signer().Public)
	must(t, err)
	n, err := note.Open(l.checkpoint(), note.VerifierList(key))
	must(t, err)
	if want := fmt.Sprintf("%s\n%d\n%s\n", key.Name(), someEntries, root); n.Text != want {
		t.Errorf("the checkpoint says %q, want %q", n.Text, want)
	}
}

func TestAnErasureCoversOnlyWhatItNames(t *testing.T) {
	for _, c := range []struct {
		erasure audit.Leaf
		gone    int64
		covered bool
	}{
		{audit.Leaf{Before: 3}, 2, true},
		{audit.Leaf{Before: 2}, 2, false},
		{audit.Leaf{Before: 7, User: "user0"}, 2, true},
		{audit.Leaf{Before: 7, User: "user1"}, 2, false},
		{audit.Leaf{Before: 99}, 9, false}, // logged after the erasure
	} {
		l := filledLog(t, 2)
		c.erasure.Kind = audit.KindErasure
		l.append(&audit.Entry{Leaf: c.erasure})
		must(t, audittest.Fill(l.Store, 2))
		l.damage(`UPDATE entries SET details = NULL WHERE seq = ?`, c.gone)
		if v, err := l.verify(); !c.covered {
			wantDamage(t, err, c.gone, "no erasure")
		} else if err != nil || v.Erased != 1 {
			t.Errorf("%+v: %+v, %v", c, v, err)
		}
	}
}

func TestANameThatIsNotUTF8DoesNotDamageTheLog(t *testing.T) {
	l := openLog(t, store.Options{})
	l.append(&audit.Entry{Leaf: audit.Leaf{Kind: audit.KindRevocation, User: "a\xff\xe2\x80b"}})
	if _, err := l.verify(); err != nil {
		t.Error(err)
	}
}
