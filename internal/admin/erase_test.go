package admin

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/vault"
)

const erasableUsers = 20

// erasable returns a gate in which each user's private text is in every place that can hold it.
func erasable(t *testing.T, o store.Options) Admin {
	g, err := gate.Open(o, vault.Keys{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	err = audittest.Fill(g.Store, 600)
	for n := range erasableUsers {
		err = errors.Join(err, g.Store.Update(func(tx *store.Tx) error {
			held := audittest.Grant(n, tx.Now)
			private := audittest.Private(held.User.ID)
			failure := audit.Leaf{Kind: audit.KindOutcome, Of: 2, Outcome: action.Unknown, User: held.User.ID}
			return errors.Join(
				tx.AddGrant(held, held.ID),
				tx.SetHistory(held, &action.History{Denied: []action.Denial{{Resource: private}}}),
				tx.PutApproval(&action.Approval{
					ID: held.ID, Credential: held.ID, User: held.User.ID, Status: action.Pending, Reason: private, Created: tx.Now, Expires: held.Expires,
				}),
				audit.Record(tx, failure, private, nil))
		}))
	}
	if err != nil {
		t.Fatal(err)
	}
	return Admin{Gate: g, By: "owner"}
}

// copiesIn counts a user's private text in the files of a store that is open.
func copiesIn(t *testing.T, dir, user string) (n int) {
	for _, name := range []string{store.File, store.File + "-wal"} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		n += bytes.Count(content, []byte(audittest.Private(user)))
	}
	return n
}

func TestErasingAUserLeavesNoCopy(t *testing.T) {
	dir := t.TempDir()
	a := erasable(t, store.Options{Dir: dir, Throwaway: true})
	for n := range erasableUsers {
		user := fmt.Sprintf("user%d", n*7%erasableUsers)
		if copiesIn(t, dir, user) < 60 {
			t.Fatalf("the details of %s went with another's", user)
		}
		erased, revoked, err := a.EraseUser(t.Context(), user)
		if err != nil || erased != 33 || len(revoked) != 1 { // a grant, 30 actions, an outcome and the revocation
			t.Fatalf("erased %d and revoked %d: %v", erased, len(revoked), err)
		}
		if left := copiesIn(t, dir, user); left > 0 {
			t.Errorf("%d copies of the details of %s are left", left, user)
		}
	}
	if v, err := audit.Verify(t.Context(), a.Gate.Store, audit.Against{}); err != nil || v.Erased != 33*erasableUsers {
		t.Errorf("%+v, %v", v, err)
	}
}

func TestPruneErasesOnlyWhatIsOld(t *testing.T) {
	for name, options := range map[string]func(*testing.T) store.Options{
		"sqlite":   func(t *testing.T) store.Options { return store.Options{Dir: t.TempDir(), Throwaway: true} },
		"postgres": func(t *testing.T) store.Options { return store.Options{URL: testenv.Postgres(t).URL} },
	} {
		t.Run(name, func(t *testing.T) {
			now, o := time.Now(), options(t)
			o.Now = func() time.Time { return now }
			a := erasable(t, o)
			s := a.Gate.Store
			ended, live := audittest.Grant(0, now), audittest.Grant(1, now)
			_, err := a.Revoke(store.Selector{ID: ended.ID})
			now = now.Add(time.Minute)
			if err := errors.Join(err, audittest.Fill(s, 10)); err != nil {
				t.Fatal(err)
			}
			if _, err := a.Prune(t.Context(), now.Add(time.Hour)); err == nil {
				t.Error("a time to come was taken")
			}
			if _, err := a.Prune(t.Context(), s.Now()); err != nil {
				t.Fatal(err)
			}
			for m, err := range audit.Search(t.Context(), s, audit.Query{}) {
				if err != nil || m.Erased != m.Time.Before(s.Now()) {
					t.Fatalf("%+v, %v", m, err)
				}
			}
			for _, g := range []struct {
				session int
				kept    bool
			}{{0, false}, {1, true}} {
				held := audittest.Grant(g.session, now)
				history, _ := s.History(held)
				if _, err := s.Approval(held.ID); (err == nil) != g.kept || (len(history.Denied) > 0) != g.kept {
					t.Errorf("%+v: the approval gives %v, and the history is %+v", g, err, history)
				}
			}
			if erased, _, err := a.EraseUser(t.Context(), live.User.ID); err != nil || erased != 3 {
				t.Errorf("erased %d: %v", erased, err)
			}
			if _, err := audit.Verify(t.Context(), s, audit.Against{}); err != nil {
				t.Error(err)
			}
		})
	}
}
