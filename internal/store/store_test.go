package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3/driver"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/testenv"
)

// onBoth runs a test on a new store in each database.
func onBoth(t *testing.T, test func(*testing.T, Options)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, Options{Dir: t.TempDir()}) })
	t.Run("postgres", func(t *testing.T) { test(t, Options{URL: testenv.Postgres(t).URL}) })
}

// open stands for one process.
func open(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := Open(o)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// entry returns a job that appends text, and stores it as a setting of that name too.
func entry(text string) func(*Tx) error {
	return func(tx *Tx) error {
		tx.Head.Size++
		tx.Append(Row{Seq: tx.Head.Size, Leaf: []byte(text), Hashes: []byte{1}, Details: []byte(text)})
		return tx.Set(text, "set")
	}
}

func leaves(t *testing.T, s *Store) string {
	t.Helper()
	var all []string
	must(t, s.Rows(1, 1<<40, func(r Row) error { all = append(all, string(r.Leaf)); return nil }))
	if head, err := s.Head(); err != nil || head.Size != int64(len(all)) {
		t.Fatalf("the head says %d entries, and there are %d: %v", head.Size, len(all), err)
	}
	return strings.Join(all, " ")
}

// setting reads under the lock, as the gate does.
func setting(t *testing.T, s *Store, name string) (value string) {
	t.Helper()
	must(t, s.Update(func(tx *Tx) (err error) { value, err = tx.Setting(name); return err }))
	return value
}

// together runs jobs in one batch, in order, and returns their errors.
func together(t *testing.T, s *Store, jobs ...func(*Tx) error) []error {
	holding, release := make(chan bool), make(chan bool)
	var wg sync.WaitGroup
	wg.Go(func() { _ = s.Update(func(*Tx) error { close(holding); <-release; return nil }) })
	<-holding
	errs := make([]error, len(jobs))
	for i, fn := range jobs {
		wg.Go(func() { errs[i] = s.Update(fn) })
		awaitQueue(t, s, i+1)
	}
	close(release)
	wg.Wait()
	return errs
}

// awaitQueue waits until a batch is under way, with n jobs queued behind it.
func awaitQueue(t *testing.T, s *Store, n int) {
	testenv.Eventually(t, "a job to be queued", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.busy && len(s.queue) == n
	})
}

func TestCallsDuringACommitShareTheNext(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s := open(t, o)
		var batches []int
		s.OnCommit(func(c Commit) { batches = append(batches, c.Entries) })
		must(t, errors.Join(together(t, s, entry("a"), entry("b"), entry("c"))...))
		if got := leaves(t, open(t, o)); got != "a b c" || fmt.Sprint(batches) != "[0 3]" {
			t.Errorf("the log is %q, in batches of %v", got, batches)
		}
	})
}

func TestABatchWaitsAMomentForACrowd(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s := open(t, o)
		var batches []int
		s.OnCommit(func(c Commit) { batches = append(batches, c.Entries) })
		must(t, errors.Join(together(t, s, slices.Repeat([]func(*Tx) error{entry("a")}, minCrowd)...)...))
		setPatience := func(d time.Duration) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.patience = d
		}
		setPatience(time.Hour)
		var wg sync.WaitGroup
		for i := range minCrowd {
			if wg.Go(func() { _ = s.Update(entry("b")) }); i < minCrowd-1 {
				awaitQueue(t, s, i+1)
			}
		}
		wg.Wait()
		setPatience(gatherDelay)
		must(t, s.Update(entry("the crowd has left")))
		setPatience(time.Hour)
		must(t, s.Update(entry("and nobody waits for it")))
		if fmt.Sprint(batches) != fmt.Sprint([]int{0, minCrowd, minCrowd, 1, 1}) {
			t.Errorf("the batches held %v entries", batches)
		}
	})
}

func TestCallsDuringAWaitForTheLockJoinTheBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s, other := open(t, o), open(t, o)
		var batches []int
		s.OnCommit(func(c Commit) { batches = append(batches, c.Entries) })
		var wg sync.WaitGroup
		must(t, other.Update(func(*Tx) error {
			for i, text := range []string{"a", "b"} {
				wg.Go(func() { _ = s.Update(entry(text)) })
				awaitQueue(t, s, i)
			}
			return nil
		}))
		wg.Wait()
		if fmt.Sprint(batches) != "[2]" {
			t.Errorf("the batches held %v entries", batches)
		}
	})
}

func TestAFailingJobIsUndoneAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s := open(t, o)
		for name, fail := range map[string]func(*Tx) error{
			"error":        func(*Tx) error { return errors.New("no") },
			"after a read": func(tx *Tx) error { _, _ = tx.Setting("bad"); return errors.New("no") },
			"panic":        func(*Tx) error { panic("no") },
			"constraint":   func(tx *Tx) error { return tx.write(`INSERT INTO settings VALUES ('bad', 'twice')`) },
			"ignored":      func(tx *Tx) error { _, _ = tx.exec(`INSERT INTO nowhere VALUES (1)`); return nil },
			"NUL":          func(tx *Tx) error { return tx.Set("a\x00b", "x") },
			"not UTF-8":    func(tx *Tx) error { return tx.CloseSession("\xff") },
		} {
			bad := func(tx *Tx) error {
				return errors.Join(entry("bad")(tx), tx.conn.run(), fail(tx))
			}
			if name == "error" { // before its savepoint is sent
				bad = func(tx *Tx) error { return errors.Join(entry("bad")(tx), fail(tx)) }
			}
			errs := together(t, s, entry("<"+name), bad, entry(name+">"))
			if errs[0] != nil || errs[1] == nil || errs[2] != nil {
				t.Errorf("%s: the jobs ended with %v", name, errs)
			}
			if log := leaves(t, s); !strings.HasSuffix(log, "<"+name+" "+name+">") {
				t.Errorf("%s: the log is %q", name, log)
			}
			if got := setting(t, s, "<"+name) + setting(t, s, "bad") + setting(t, s, name+">"); got != "setset" {
				t.Errorf("%s: the settings are %q", name, got)
			}
		}
	})
}

func TestAnAgentsBytesFailNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s := open(t, o)
		const odd = "a\x00\xff"
		must(t, s.Update(func(tx *Tx) error {
			if _, err := tx.Approval(odd); !errors.Is(err, ErrNotFound) {
				return fmt.Errorf("looking for an approval: %w", err)
			}
			tx.Head.Size++
			tx.Append(Row{Seq: 1, Leaf: []byte(odd), Hashes: []byte{0}})
			return tx.PutApproval(&action.Approval{ID: "apr", Resource: odd, Expires: tx.Now})
		}))
		if got := leaves(t, s); got != odd {
			t.Errorf("the leaf came back as %q", got)
		}
	})
}

func TestTheCacheIsExactUnderTheLock(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		stores := []*Store{open(t, o), open(t, o)}
		var wg sync.WaitGroup
		for i := range 8 {
			s := stores[i%2]
			wg.Go(func() {
				for range 20 {
					_, _ = s.Setting("count") // fills the cache from outside the lock
					if err := s.Update(func(tx *Tx) error {
						count, err := tx.Setting("count")
						return errors.Join(err, tx.Set("count", count+"x"))
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		if got := len(setting(t, stores[0], "count")); got != 160 {
			t.Errorf("160 increments counted to %d", got)
		}

		// One that slept for longer than the changes table reaches back.
		must(t, stores[1].Update(func(tx *Tx) error {
			return errors.Join(tx.write(`UPDATE settings SET value = 'new'`), tx.write(`UPDATE head SET epoch = epoch + $1`, keptChanges))
		}))
		if got := setting(t, stores[0], "count"); got != "new" {
			t.Errorf("the sleeper read %q", got)
		}
	})
}

func TestProcessesThatStartTogetherGetOneStore(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		startTogether(t, o)
		if got := len(strings.Fields(leaves(t, open(t, o)))); got != 6 {
			t.Errorf("%d entries from 6 processes", got)
		}
	})
}

func startTogether(t *testing.T, o Options) {
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			s, err := Open(o)
			if err == nil {
				err = errors.Join(s.Update(entry("started")), s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

// It changes the list of migrations, so it runs alone.
func TestMigratingStopsOlderBinaries(t *testing.T) {
	for _, where := range []func(*testing.T) Options{
		func(t *testing.T) Options { return Options{Dir: t.TempDir()} },
		func(t *testing.T) Options { return Options{URL: testenv.Postgres(t).URL} },
	} {
		t.Run("", func(t *testing.T) {
			o, released := where(t), migrations
			defer func() { migrations = released }()
			old := open(t, o)
			must(t, old.Update(entry("old")))

			migrations = append(released[:len(released):len(released)], `CREATE TABLE later (n <int>); INSERT INTO later VALUES (1);`)
			startTogether(t, o)
			var runs int
			must(t, open(t, o).get(`SELECT count(*) FROM later`, nil, &runs))
			if runs != 1 {
				t.Errorf("the migration ran %d times", runs)
			}

			migrations = released
			wantError(t, old.Update(entry("late")), "install a newer procura")
			_, err := Open(o)
			wantError(t, err, "install a newer procura")
		})
	}
}

func TestTheLogIsAppendOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s := open(t, o)
		must(t, s.Update(entry("a")))
		other := s.pool.db
		if o.URL == "" {
			var err error
			other, err = driver.Open(sqliteURI(filepath.Join(o.Dir, File)))
			must(t, err)
			defer other.Close()
		}
		for _, q := range []string{`UPDATE entries SET leaf = hashes`, `UPDATE entries SET details = hashes`, `DELETE FROM entries`} {
			_, err := other.Exec(q)
			wantError(t, err, "append-only")
		}
		_, err := other.Exec(`UPDATE entries SET details = NULL`)
		must(t, err)
	})
}

// Each exchange with the database fails in turn, before or after it took effect.
func TestEachFailureRefusesAndLeavesNoHalf(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		s, witness := open(t, o), open(t, o)
		send, failures := s.dialect.send, 0
		for step := 0; ; step++ {
			sent, name := 0, fmt.Sprint("step", step)
			s.pool.drain() // only an old connection gets a second try
			s.dialect.send = func(c *conn, statements []statement) error {
				if sent++; sent <= step/2 {
					return send(c, statements)
				}
				if sent == step/2+1 && step%2 == 1 {
					_ = send(c, statements)
				}
				return errors.New("input/output error")
			}
			err := s.Update(entry(name))
			s.dialect.send = send
			logged, set := strings.HasSuffix(leaves(t, witness), name), setting(t, s, name) != ""
			if logged != set || err == nil && !logged || (err == nil) != (sent <= step/2) {
				t.Fatalf("%s: error %v, logged %v, set %v", name, err, logged, set)
			}
			if err == nil {
				break
			}
			failures++
		}
		if failures < 6 {
			t.Errorf("only %d failures were tried", failures)
		}
	})
}

func TestAFullDiskRefuses(t *testing.T) {
	s := open(t, Options{Dir: t.TempDir()})
	must(t, s.Update(entry("a")))
	var pages int
	must(t, s.get(`PRAGMA max_page_count = 1`, nil, &pages)) // no more than it has
	for _, err := range together(t, s, entry("b"), entry(strings.Repeat("c", 1<<16)), entry("d")) {
		wantError(t, err, "full")
	}
	must(t, s.Update(entry("e"))) // on a new connection, which has room
	if got := leaves(t, s); got != "a e" || setting(t, s, "b")+setting(t, s, "d") != "" {
		t.Errorf("the log is %.20q", got)
	}
}

func TestWhatHasLongExpiredIsSwept(t *testing.T) {
	onBoth(t, func(t *testing.T, o Options) {
		start := time.Now()
		now := start
		o.Now = func() time.Time { return now }
		s, other := open(t, o), open(t, o)
		must(t, s.Update(func(tx *Tx) (err error) {
			add := func(id, parent, session string, life time.Duration) {
				g := &grant.Grant{ID: id, Parent: parent, Session: session, Expires: now.Add(life)}
				err = errors.Join(err, tx.AddGrant(g, "hash "+id), tx.SetHistory(g, &action.History{Used: []string{"x"}}),
					tx.PutApproval(&action.Approval{ID: id, Credential: id, Expires: now.Add(time.Minute)}))
			}
			for i := range sweepRows + 10 {
				add(fmt.Sprint("old", i), "", fmt.Sprint("session", i), time.Minute)
			}
			add("local", "", "mine", time.Minute)
			add("parent", "", "long", time.Minute)
			add("child", "parent", "long", 1000*time.Hour)
			return errors.Join(err, tx.Set("local grant ana", "local"))
		}))
		_, err := other.GrantID("hash old0")
		must(t, err)
		rowsAfter := func(d time.Duration) string {
			for i := range 3 {
				now = start.Add(d + time.Duration(i)*time.Second)
				setting(t, s, "any")
			}
			var grants, approvals, histories int
			must(t, s.get(`SELECT (SELECT count(*) FROM grants), (SELECT count(*) FROM approvals), (SELECT count(*) FROM histories)`,
				nil, &grants, &approvals, &histories))
			return fmt.Sprint(grants, approvals, histories)
		}
		for _, step := range []struct {
			after time.Duration
			want  string
		}{{23 * time.Hour, "269 269 268"}, {25 * time.Hour, "3 269 268"}, {8 * 24 * time.Hour, "3 0 2"}} {
			if got := rowsAfter(step.after); got != step.want {
				t.Errorf("after %v there are %s grants, approvals and histories, want %s", step.after, got, step.want)
			}
		}
		must(t, other.Sync())
		if _, err := other.GrantID("hash old0"); !errors.Is(err, ErrNotFound) {
			t.Errorf("another process still knows a swept token: %v", err)
		}
	})
}
