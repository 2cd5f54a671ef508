package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/procura/procura/internal/audit/audittest"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

// A bigLog is a home whose log audittest.Fill has filled.
type bigLog struct {
	dir              string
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

var fillBigLog = sync.OnceValues(func() (l bigLog, err error) {
	l.dir = filepath.Join(scratch, "log")
	if l.actions, err = strconv.Atoi(cmp.Or(os.Getenv("PROCURA_BENCH_ACTIONS"), "1000000")); err != nil {
		return l, fmt.Errorf("PROCURA_BENCH_ACTIONS: %w", err)
	}
	s, err := store.Open(store.Options{Dir: l.dir, Throwaway: true})
	if err != nil {
		return l, err
	}
	filled := audittest.Fill(s, l.actions)
	head, err := s.Head()
	l.entries = int(head.Size)
	return l, errors.Join(filled, err, s.Close())
})

// bigHome returns an account on the log of PROCURA_BENCH_ACTIONS actions (a
// million by default, about 2 GB), which is made once for all benchmarks.
func bigHome(b *testing.B) (*testenv.Account, bigLog) {
	l, err := fillBigLog()
	if err != nil {
		b.Fatal(err)
	}
	return testenv.Home(b).With("PROCURA_HOME="+l.dir, "PROCURA_KEY_FILE="+filepath.Join(scratch, "key")), l
}

// BenchmarkAudit times searches of a big log as whole processes, beside the
// same search of an empty one.
func BenchmarkAudit(b *testing.B) {
	home, l := bigHome(b)
	empty := testenv.Home(b)
	for _, c := range [][]string{
		{"last-20", "-n", "20"},
		{"session", "--session", audittest.Grant(audittest.SessionOf(l.actions/2), time.Time{}).Session},
		{"action-with-no-outcome", "--action", "act_0000000000009972"},
	} {
		b.Run(c[0], func(b *testing.B) {
			args := append([]string{"audit"}, c[1:]...)
			latency(b, 20,
				process("big", func() *exec.Cmd { return home.Command("procura", args...) }),
				process("empty", func() *exec.Cmd { return empty.Command("procura", args...) }))
		})
	}
}

// BenchmarkWholeLog times the commands that read all of a big log, beside
// sha256sum of its database.
func BenchmarkWholeLog(b *testing.B) {
	home, l := bigHome(b)
	for _, args := range [][]string{{"audit", "verify"}, {"audit", "export"}, {"audit"}} {
		b.Run(args[len(args)-1], func(b *testing.B) {
			all := []contender{
				process("procura", func() *exec.Cmd { return home.Command("procura", args...) }),
				process("sha256sum", func() *exec.Cmd { return home.Command("sha256sum", filepath.Join(l.dir, store.File)) }),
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
