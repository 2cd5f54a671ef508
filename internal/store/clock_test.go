package store

import (
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

func TestDeadlinesFollowAClockThatIsSetBack(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s, other := open(t, o), open(t, o)
		end := s.Now().Add(3 * time.Hour)
		must(t, s.Update(func(tx *Tx) error { return tx.AddGrant(&grant.Grant{ID: "g", Expires: end}, "hash") }))
		must(t, s.Update(func(tx *Tx) error { return tx.PutApproval(&action.Approval{ID: "a", Expires: end}) }))
		must(t, s.Update(func(tx *Tx) error { return tx.AddSignIn(&SignIn{Expires: end}, "hash") }))
		must(t, other.Sync())
		_, err := other.Chain("g") // now it is cached
		must(t, err)

		// The last commit turns out to have been made an hour from now.
		must(t, s.Update(func(tx *Tx) error { return tx.write(`UPDATE head SET seen = $1`, tx.Now.Add(time.Hour).UnixMicro()) }))
		for _, s := range []*Store{s, other} { // the second must not move them again
			must(t, s.Sync())
			chain, err := s.Chain("g")
			must(t, err)
			approval, err := s.Approval("a")
			must(t, err)
			signIn, err := s.SignInOfToken("hash")
			must(t, err)
			for i, got := range []time.Time{chain[0].Expires, approval.Expires, signIn.Expires} {
				if moved := end.Sub(got).Round(time.Hour); moved != time.Hour {
					t.Errorf("deadline %d moved back by %v", i, moved)
				}
			}
		}
	})
}

func TestTheCacheForgetsWhatIsNoLongerUsed(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	read := func(name string) {
		_, err := s.Setting(name)
		must(t, err)
	}
	read("old")
	before, err := s.Policy()
	must(t, err)
	s.cache.begun = time.Now().Add(-cacheLife)
	read("new")
	read("newer")
	if rows := s.cache.rows; rows["setting old"] != nil || rows["setting new"] == nil || rows["policy"] != before {
		t.Errorf("the cache holds %v", s.cache.rows)
	}
}
