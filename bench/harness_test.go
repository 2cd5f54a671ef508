package bench

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/testenv"
)

// newHome returns an empty home, on PostgreSQL if PROCURA_BENCH_POSTGRES is set.
func newHome(b *testing.B) *testenv.Account {
	if os.Getenv("PROCURA_BENCH_POSTGRES") != "" {
		return testenv.Home(b).With("PROCURA_DATABASE_URL=" + testenv.Postgres(b).URL)
	}
	return testenv.Home(b)
}

// A contender is one way to do the job that is being timed. The first one given
// to a comparison is Procura's, and the ratios are of it to each of the others.
type contender struct {
	name string
	run  func() error
}

// process is a contender that runs a command to its end, which must succeed.
func process(name string, command func() *exec.Cmd) contender {
	return contender{name, func() error { return command().Run() }}
}

// latency reports each contender's median time over n runs, taken in turns so
// that a busy moment hits all alike. The order is shuffled, since a contender
// finds the caches as the one before it left them.
func latency(b *testing.B, n int, all ...contender) {
	times, order := make([][]float64, len(all)), rand.New(rand.NewPCG(1, 2))
	for round := -min(n/10, 20); round < n; round++ { // the first few warm up
		for _, i := range order.Perm(len(all)) {
			c, start := all[i], time.Now()
			if err := c.run(); err != nil {
				b.Fatalf("%s: %v", c.name, err)
			}
			if round >= 0 {
				times[i] = append(times[i], time.Since(start).Seconds()*1000)
			}
		}
	}
	report(b, "ms", all, times)
}

// throughput reports each contender's median calls a second from a number of
// workers, over nine rounds of a second taken in turns.
func throughput(b *testing.B, workers int, all ...contender) {
	rates := make([][]float64, len(all))
	for round := -1; round < 9; round++ {
		for i, c := range all {
			if rate := rate(b, workers, c); round >= 0 {
				rates[i] = append(rates[i], rate)
			}
		}
	}
	report(b, "calls/s", all, rates)
}

func rate(b *testing.B, workers int, c contender) float64 {
	var calls atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range workers {
		wg.Go(func() {
			for time.Since(start) < time.Second {
				if err := c.run(); err != nil {
					b.Errorf("%s: %v", c.name, err)
					return
				}
				calls.Add(1)
			}
		})
	}
	wg.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

func report(b *testing.B, unit string, all []contender, samples [][]float64) {
	b.ReportMetric(0, "ns/op")
	for i, c := range all {
		b.ReportMetric(median(samples[i]), c.name+"-"+unit)
		if i > 0 {
			b.ReportMetric(median(samples[0])/median(samples[i]), "x-"+c.name)
		}
	}
}

func median(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }
