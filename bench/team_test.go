package bench

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

// inTurn is a contender that shares its runs out among others.
func inTurn(name string, all ...contender) contender {
	var n atomic.Int64
	return contender{name, func() error { return all[int(n.Add(1))%len(all)].run() }}
}

func openStore(b *testing.B, o store.Options) *store.Store {
	s, err := store.Open(o)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = s.Close() })
	return s
}

// teamHome returns an account on a new database, with a service and n grants.
func teamHome(b *testing.B, postgres bool, n int) (home *testenv.Account, s *store.Store, tokens []string) {
	home, ca := testenv.Home(b), testenv.NewCA(b)
	o := store.Options{Dir: home.State}
	if postgres {
		o.URL = testenv.Postgres(b).URL
		home = home.With("PROCURA_DATABASE_URL=" + o.URL)
	}
	connect(home, ca, ca.Serve(replying(1<<10)).URL, 10, aRule)
	home.Apply(home.Must("policy") + "\nlimits: {rate: 1000000}\n")
	s = openStore(b, o)
	for len(tokens) < n {
		if err := s.Update(func(tx *store.Tx) error {
			for range min(500, n-len(tokens)) {
				g := grant.Root(grant.Spec{User: grant.User{Issuer: grant.OwnerIssuer, ID: "ana"}, Agent: "bot"}, tx.Now)
				g.Expires = tx.Now.Add(time.Hour)
				issued, err := gate.Issue(tx, g, "owner")
				if err != nil {
					return err
				}
				tokens = append(tokens, issued.Token)
			}
			return nil
		}); err != nil {
			b.Fatal(err)
		}
	}
	return home, s, tokens
}

// BenchmarkNodes compares two nodes on one PostgreSQL with one, under the same
// number of callers.
func BenchmarkNodes(b *testing.B) {
	home, s, tokens := teamHome(b, true, 1)

	// Whole calls through `procura serve`. Each makes two entries.
	b.Run("calls", func(b *testing.B) {
		var nodes []contender
		for range 2 {
			url, _ := home.Serve()
			nodes = append(nodes, getting("one-node", url+"/api/api/items5/7", tokens[0]))
		}
		throughput(b, 256, inTurn("two-nodes", nodes...), nodes[0])
	})

	// The log alone, which is what nodes share: a run is one flushed entry of a
	// real call, and a node is a store of its own in this process.
	b.Run("entries", func(b *testing.B) {
		home.WithToken(tokens[0]).Must("get", "api", "/items5/7")
		var sample audit.Entry
		for m, err := range audit.Search(b.Context(), s, audit.Query{Kinds: []action.Kind{action.HTTP}}) {
			if err != nil {
				b.Fatal(err)
			}
			sample = m.Entry
			break
		}
		o := store.Options{URL: testenv.Postgres(b).URL}
		var nodes []contender
		for range 2 {
			node := openStore(b, o)
			nodes = append(nodes, contender{"one-node", func() error {
				details := *sample.Details
				e := audit.Entry{Leaf: sample.Leaf, Details: &details}
				e.ActionID = action.NewID("act")
				return node.Update(func(tx *store.Tx) error { return audit.Append(tx, &e) })
			}})
		}
		throughput(b, 256, inTurn("two-nodes", nodes...), nodes[0])
	})
}

// BenchmarkManyGrants compares calls to a node that has 100,000 live grants with
// calls to one that has only the 1,100 that are used: each grant's first call,
// which finds nothing in the cache, and then later ones.
func BenchmarkManyGrants(b *testing.B) {
	const used = 1100
	for _, database := range []string{"sqlite", "postgres"} {
		b.Run(database, func(b *testing.B) {
			var both []contender
			for i, n := range []int{100_000, used} {
				home, _, tokens := teamHome(b, database == "postgres", n)
				url, _ := home.Serve()
				var grants []string
				for k := range used {
					grants = append(grants, tokens[k*n/used])
				}
				both = append(both, getting([]string{"many", "few"}[i], url+"/api/api/items5/7", grants...))
			}
			b.Run("first-call", func(b *testing.B) { latency(b, used-20, both...) })
			b.Run("later-calls", func(b *testing.B) { latency(b, used, both...) })
		})
	}
}
