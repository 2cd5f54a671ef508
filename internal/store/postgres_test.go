package store

import (
	"crypto/rand"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/testenv"
)

func TestAppendingTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	link := linkTo(t, testenv.Postgres(t).URL)
	s := open(t, Options{URL: link.url})
	hundred := func(tx *Tx) error {
		for range 100 {
			tx.Head.Size++
			tx.Append(Row{Seq: tx.Head.Size, Leaf: []byte{1}, Hashes: []byte{1}})
		}
		return nil
	}
	must(t, s.Update(hundred))
	must(t, s.Update(hundred)) // by now every statement is prepared
	before := link.trips.Load()
	must(t, s.Update(hundred))
	if trips := link.trips.Load() - before; trips != 2 {
		t.Errorf("a batch took %d round trips", trips)
	}
}

// Transactions in other databases hold old rows back too, so it runs alone.
func TestTheHeadStaysSmall(t *testing.T) {
	db := testenv.Postgres(t)
	s := open(t, Options{URL: db.URL})
	for range 200 {
		must(t, s.Update(func(tx *Tx) error {
			tx.Head.Size++
			tx.Head.Open.Names = make([]byte, 1600)
			return nil
		}))
	}
	if small := db.Query(`SELECT pg_relation_size('head') < 10 * 8192`); small != "t" {
		t.Errorf("the head's one row takes %s bytes", db.Query(`SELECT pg_relation_size('head')`))
	}
}

func TestCommitsAreSynchronousAndTimedByTheDatabase(t *testing.T) {
	t.Parallel()
	s := open(t, Options{URL: testenv.Postgres(t).URL + "&synchronous_commit=off&default_transaction_isolation=serializable"})
	s.dialect.clock += ` + 3600000000` // a database whose clock is an hour ahead
	must(t, s.Update(func(tx *Tx) error {
		var sync, isolation string
		err := tx.get(`SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')`, nil, &sync, &isolation)
		if sync != "on" || isolation != "read committed" || time.Until(tx.Now) < 50*time.Minute {
			t.Errorf("synchronous_commit is %s, the isolation %s and the time %v", sync, isolation, tx.Now)
		}
		return err
	}))
}

func TestAFrozenNodeLosesTheLock(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	other, frozen := open(t, Options{URL: db.URL}), open(t, Options{URL: db.URL, Timeout: 3 * time.Second})
	err := frozen.Update(func(tx *Tx) error {
		if err := other.Update(entry("other")); err != nil {
			t.Error(err)
		}
		return entry("frozen")(tx)
	})
	must(t, frozen.Update(entry("thawed")))
	if got := leaves(t, other); err == nil || got != "other thawed" {
		t.Errorf("the frozen node got %v, and the log is %q", err, got)
	}
}

func TestALockThatIsNeverFreedRefuses(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	holder, waiter := open(t, Options{URL: db.URL, Timeout: time.Hour}), open(t, Options{URL: db.URL, Timeout: 3 * time.Second})
	must(t, holder.Update(func(*Tx) error {
		wantError(t, waiter.Update(entry("late")), "lock timeout")
		return nil
	}))
}

func TestASilentDatabaseRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	open(t, Options{URL: db.URL})
	link := linkTo(t, db.URL)
	s := open(t, Options{URL: link.url, Timeout: 3 * time.Second})
	link.silent.Store(true)
	s.Later(entry("outcome"))
	wantError(t, s.Update(entry("refused")), "timeout")
	link.silent.Store(false)
	testenv.Eventually(t, "the store to recover", func() bool { return s.Update(entry("after")) == nil })
	if got := leaves(t, s); got != "outcome after" {
		t.Errorf("the log is %q", got)
	}
}

func TestAfterALostConnectionNothingIsTakenFromTheCache(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	s := open(t, Options{URL: db.URL})
	must(t, s.Update(entry("a")))
	setting(t, s, "a")
	// As after a failover to a standby that had missed the last commit.
	db.Query(`DELETE FROM settings; UPDATE head SET epoch = 0;
		SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	if got := setting(t, s, "a"); got != "" {
		t.Errorf("the cache answered %q", got)
	}
}

func TestTheServingRoleCanOnlyAdd(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	owner, role := open(t, Options{URL: db.URL}), "node "+rand.Text()
	var password string
	grantTo := func(role string) error {
		return owner.Update(func(tx *Tx) (err error) { password, err = tx.GrantServing(role); return err })
	}
	wantError(t, grantTo("procura"), "could change the log")
	must(t, grantTo(role))
	u, err := url.Parse(db.URL)
	must(t, err)
	u.User = url.UserPassword(role, password)
	node := open(t, Options{URL: u.String()})
	must(t, node.Update(entry("a")))
	for q, want := range map[string]string{
		`UPDATE entries SET details = NULL`:       "permission denied",
		`DELETE FROM entries`:                     "permission denied",
		`TRUNCATE entries`:                        "permission denied",
		`DELETE FROM blocks`:                      "permission denied",
		`UPDATE policies SET doc = doc`:           "permission denied",
		`DELETE FROM head`:                        "permission denied",
		`DROP TABLE entries`:                      "must be owner",
		`ALTER TABLE entries DISABLE TRIGGER ALL`: "must be owner",
		`UPDATE head SET size = 0`:                "append-only",
	} {
		wantError(t, node.Update(func(tx *Tx) error { return tx.write(q) }), want)
	}
	for s, want := range map[*Store]bool{owner: true, node: false} {
		if may, err := s.MayRewriteLog(); may != want || err != nil {
			t.Errorf("MayRewriteLog of %s = %v, %v", s.dialect.role, may, err)
		}
	}
}

func TestNoMessageHoldsThePassword(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testenv.Postgres(t).URL)
	must(t, err)
	for _, bad := range []string{
		"postgres://procura:s3cret@" + u.Host + u.Path,
		"postgres://procura@" + u.Host + u.Path + "?password=s3cret&sslmode=s3cret",
		"postgres://procura:x@s3cret@" + u.Host + u.Path,
		"postgres://" + u.Host + "/s3cret@" + u.Host + u.Path,
		"postgres://procura:s3cret%zz@" + u.Host,
		"host=127.0.0.1 password = s3cret port=x",
	} {
		if _, err := Open(Options{URL: bad}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestAnotherMachineIsVerifiedByDefault(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for address, want := range map[string]bool{"db.example/p": true, "localhost,db.example/p?application_name=x": true, "db.example/p?sslmode=disable": false, "127.0.0.1/p": false} {
		config, err := postgresConfig("postgres://u:p@"+address, time.Second) // it connects to nothing
		must(t, err)
		if got := config.TLSConfig != nil && !config.TLSConfig.InsecureSkipVerify; got != want {
			t.Errorf("%s: verified is %v", address, got)
		}
	}
}

// A link lies between a store and the test's own PostgreSQL.
type link struct {
	url    string
	trips  atomic.Int64 // how often the server has begun to answer
	asked  atomic.Bool
	silent atomic.Bool // drops all that is sent
}

func linkTo(t *testing.T, database string) *link {
	u, err := url.Parse(database)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	target := u.Host
	u.Host = l.Addr().String()
	k := &link{url: u.String()}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target); err == nil {
				go k.pass(server, client, true)
				go k.pass(client, server, false)
			}
		}
	}()
	return k
}

func (k *link) pass(to io.WriteCloser, from io.Reader, asking bool) {
	defer to.Close()
	for b := make([]byte, 1<<16); ; {
		n, err := from.Read(b)
		if err != nil {
			return
		}
		if k.asked.Swap(asking) && !asking {
			k.trips.Add(1)
		}
		if !k.silent.Load() {
			_, _ = to.Write(b[:n])
		}
	}
}
