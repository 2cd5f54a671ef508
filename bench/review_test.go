package bench

import (
	"os/exec"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/procura/procura/internal/audit/audittest"
)

// BenchmarkTrace times trace on a big log as a whole process, beside the
// binary's bare start.
func BenchmarkTrace(b *testing.B) {
	home, l := bigHome(b)
	g := audittest.Grant(audittest.SessionOf(l.actions/2), time.Time{})
	for _, c := range [][2]string{{"credential", g.ID}, {"session", g.Session}, {"action", "act_0000000000009972"}} {
		b.Run(c[0], func(b *testing.B) {
			latency(b, 20,
				process("trace", func() *exec.Cmd { return home.Command("procura", "trace", c[1]) }),
				process("version", func() *exec.Cmd { return home.Command("procura", "version") }))
		})
	}
}

// BenchmarkReview times a review of all of a big log, beside a bare read of it,
// and reports its processor time and peak memory.
func BenchmarkReview(b *testing.B) {
	home, l := bigHome(b)
	var review *exec.Cmd
	latency(b, 1,
		process("review", func() *exec.Cmd { review = home.Command("procura", "review", "--json"); return review }),
		l.bareRead(b, home))
	b.ReportMetric((review.ProcessState.UserTime() + review.ProcessState.SystemTime()).Seconds(), "cpu-s")
	if runtime.GOOS == "linux" { // where it is in KiB
		b.ReportMetric(float64(reflect.ValueOf(review.ProcessState.SysUsage()).Elem().FieldByName("Maxrss").Int())/1024, "peak-MiB")
	}
}
