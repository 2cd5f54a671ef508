package bench

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

// A bigLog is a home whose log audittest.Fill has filled.
type bigLog struct {
	dir, url         string
	actions, entries int
}

// scratch is a folder that lasts for the whole run.
var scratch string

func TestMain(m *testing.M) {
	if target := os.Getenv("BARE_PROXY_TARGET"); target != "" {
		panic(serveBareProxy(target))
	}
	var err error
	if scratch, err = os.MkdirTemp("", "procura-bench-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// big is made by the first benchmark that needs it.
var big *bigLog

// bigHome returns an account on the log of PROCURA_BENCH_ACTIONS actions (a
// million by default, about 2 GB), which is made once for all benchmarks. It is
// on PostgreSQL if PROCURA_BENCH_POSTGRES is set. On SQLite, PROCURA_BENCH_LOGS
// names a folder that keeps it for later runs.
func bigHome(b *testing.B) (*testenv.Account, *bigLog) {
	if big == nil {
		big = fillBigLog(b)
	}
	home := testenv.Home(b).With("PROCURA_HOME="+big.dir, "PROCURA_KEY_FILE="+big.dir+".key")
	if big.url != "" {
		home = home.With("PROCURA_DATABASE_URL=" + big.url)
	}
	return home, big
}

func fillBigLog(b *testing.B) *bigLog {
	actions := cmp.Or(os.Getenv("PROCURA_BENCH_ACTIONS"), "1000000")
	l := &bigLog{dir: filepath.Join(cmp.Or(os.Getenv("PROCURA_BENCH_LOGS"), scratch), actions)}
	var err error
	if l.actions, err = strconv.Atoi(actions); err != nil {
		b.Fatalf("PROCURA_BENCH_ACTIONS: %v", err)
	}
	if os.Getenv("PROCURA_BENCH_POSTGRES") != "" {
		database := testenv.Postgres(b)
		l.dir, l.url = filepath.Join(scratch, actions), database.URL
		defer database.Query(`VACUUM ANALYZE`) // or the server does it during the timing
	}
	s, err := store.Open(store.Options{Dir: l.dir, URL: l.url, Throwaway: true})
	if err != nil {
		b.Fatal(err)
	}
	head, err := s.Head()
	if err == nil && head.Size == 0 {
		err = audittest.Fill(s, l.actions)
	}
	head, after := s.Head()
	if err := errors.Join(err, after, s.Close()); err != nil {
		b.Fatal(err)
	}
	if l.entries = int(head.Size); l.entries < l.actions*19/10 {
		b.Fatalf("the log in %s was not filled to its end: delete it", l.dir)
	}
	return l
}

// bareRead is the least that reading all of the log takes: sha256sum of the
// database's file, or on PostgreSQL a COPY of the entries.
func (l *bigLog) bareRead(b *testing.B, home *testenv.Account) contender {
	if l.url != "" {
		psql := testenv.Need(b, "psql")
		return process("copy", func() *exec.Cmd {
			return home.Command(psql, "--no-psqlrc", "--command", `COPY entries TO STDOUT (FORMAT binary)`, l.url)
		})
	}
	return process("sha256sum", func() *exec.Cmd { return home.Command("sha256sum", filepath.Join(l.dir, store.File)) })
}

// BenchmarkAudit times searches of a big log as whole processes, beside the
// same search of an empty one.
func BenchmarkAudit(b *testing.B) {
	home, l := bigHome(b)
	empty := newHome(b)
	for _, c := range [][]string{
		{"last-20", "-n", "20"},
		{"session", "--session", audittest.Grant(audittest.SessionOf(l.actions/2), time.Time{}).Session},
		{"action-with-no-outcome", "--action", "act_0000000000009972"},
		{"last-20-of-user", "--user", "user7", "-n", "20"},
		{"unknown-session", "--session", "ses_unknown"},
		{"unknown-user", "--user", "nobody"},
	} {
		b.Run(c[0], func(b *testing.B) {
			args := append([]string{"audit"}, c[1:]...)
			latency(b, 20,
				process("big", func() *exec.Cmd { return home.Command("procura", args...) }),
				process("empty", func() *exec.Cmd { return empty.Command("procura", args...) }))
		})
	}
}

// BenchmarkWholeLog times the commands that read all of a big log, beside a
// bare read of it.
func BenchmarkWholeLog(b *testing.B) {
	home, l := bigHome(b)
	for _, args := range [][]string{{"audit", "verify"}, {"audit", "export"}, {"audit"}} {
		b.Run(args[len(args)-1], func(b *testing.B) {
			all := []contender{
				process("procura", func() *exec.Cmd { return home.Command("procura", args...) }),
				l.bareRead(b, home),
			}
			rates := make([][]float64, len(all))
			for i, c := range all {
				start := time.Now()
				if err := c.run(); err != nil {
					b.Fatalf("%s: %v", c.name, err)
				}
				rates[i] = []float64{float64(l.entries) / time.Since(start).Seconds()}
			}
			report(b, "entries/s", all, rates)
		})
	}
}
