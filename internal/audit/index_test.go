package audit_test

import (
	"crypto/rand"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

func searchError(l testLog, q audit.Query) error {
	for _, err := range audit.Search(l.t.Context(), l.Store, q) {
		if err != nil {
			return err
		}
	}
	return nil
}

// With the summaries of the first section gone, only a search that reads them fails.
func TestSearchPassesOverOtherSections(t *testing.T) {
	audit.SmallSections(t, 4)
	l := filledLog(t, 2000)
	l.damage(`DELETE FROM blocks WHERE n BETWEEN 0 AND 3`)
	if got := l.search(audit.Query{Session: audittest.Grant(30, time.Time{}).Session}); len(got) != 51 {
		t.Errorf("found %d entries, want the grant and 50 actions", len(got))
	}
	for _, q := range []audit.Query{{User: "nobody"}, {User: "user0", ActionID: "act_none"}, {Since: l.Now().Add(time.Hour)}} {
		if got := l.search(q); len(got) > 0 {
			t.Errorf("%+v found %d entries", q, len(got))
		}
	}
	if err := searchError(l, audit.Query{User: "user0"}); err == nil || !strings.Contains(err.Error(), "no summary") {
		t.Errorf("a search of the first section: %v", err)
	}
}

func TestTheIndexFindsAnOutcomeFarFromItsAction(t *testing.T) {
	audit.SmallSections(t, 64)
	l := openLog(t, store.Options{})
	notes := func(blocks int) {
		must(t, l.Update(func(tx *store.Tx) error {
			for range blocks * 256 {
				must(t, audit.Append(tx, &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindNote}}))
			}
			return nil
		}))
	}
	slow := audittest.Action(0, audittest.Grant(0, l.Now()), action.Allow)
	l.append(slow)
	notes(257) // a reach of two bytes
	l.append(outcomeOf(slow))
	notes(64)
	l.damage(`DELETE FROM blocks WHERE n BETWEEN 1 AND 256`)
	if got := l.search(audit.Query{ActionID: slow.ActionID}); len(got) != 1 || got[0].Result == nil {
		t.Errorf("found %+v, want the action with its outcome", got)
	}
}

func TestVerifyFindsAChangedIndex(t *testing.T) {
	audit.SmallSections(t, 2)
	for _, c := range []struct {
		sql string
		seq int64
		// noticed says that a search by time fails too.
		noticed bool
	}{
		{`UPDATE blocks SET names = x'0100' WHERE n = -8`, 1, false},
		{`UPDATE blocks SET names = zeroblob(2) WHERE n < -1288`, 513, false},
		{`UPDATE blocks SET earliest = latest + 1 WHERE n = -1288`, 1, false},
		{`UPDATE blocks SET latest = 0 WHERE n = -1289`, 513, false},
		{`UPDATE blocks SET names = zeroblob(3) WHERE n = -1288`, 1, true},
		{`DELETE FROM blocks WHERE n = -1`, 1, false},
		{`DELETE FROM blocks WHERE n = -2576`, 513, true},
		{`DELETE FROM blocks WHERE n < 0`, 1, true},
	} {
		l := filledLog(t, 600)
		l.damage(c.sql)
		_, err := l.verify()
		wantDamage(t, err, c.seq, "index")
		if err := searchError(l, audit.Query{Since: time.Unix(1, 0), LeavesOnly: true}); (err != nil) != c.noticed {
			t.Errorf("after %s a search gives %v", c.sql, err)
		}
	}
}

func TestADamagedSummaryNeitherStopsTheLogNorHidesItsBlock(t *testing.T) {
	audit.SmallSections(t, 4)
	l := filledLog(t, someActions)
	l.damage(`UPDATE blocks SET names = x'00' WHERE n = 0`)
	must(t, audittest.Fill(l.Store, someActions))
	if got := l.search(audit.Query{ActionID: "act_0000000000000000"}); len(got) != 2 {
		t.Errorf("found %d entries, want one of each filling", len(got))
	}
	_, err := l.verify()
	wantDamage(t, err, 1, "summary")
}

// The log goes from SQLite to PostgreSQL, grows under the serving role, and comes back as a backup.
func TestTheIndexTravelsWithTheLog(t *testing.T) {
	audit.SmallSections(t, 2)
	db, nothing := testenv.Postgres(t), func(*store.Tx) error { return nil }
	owner := openLog(t, store.Options{URL: db.URL})
	must(t, filledLog(t, 400).MoveTo(owner.Store, nothing))

	u, err := url.Parse(db.URL)
	must(t, err)
	must(t, owner.Update(func(tx *store.Tx) error {
		role := "node" + rand.Text()
		password, err := tx.GrantServing(role)
		u.User = url.UserPassword(role, password)
		return err
	}))
	node, backup := openLog(t, store.Options{URL: u.String()}), openLog(t, store.Options{})
	must(t, audittest.Fill(node.Store, 400))
	must(t, node.CopyTo(backup.Store, nothing))
	for _, l := range []testLog{node, backup} {
		if got := l.search(audit.Query{User: "user7"}); len(got) != 42 {
			t.Errorf("%s has %d entries of the user, want two grants and 40 actions", l.Store, len(got))
		}
		_, err := l.verify()
		must(t, err)
	}
}
