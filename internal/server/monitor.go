package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

// A Monitor keeps a node's metrics and its operator's log. Anybody who reaches
// the node may read the metrics, so their labels hold only Procura's own words.
type Monitor struct {
	log      *slog.Logger
	store    *store.Store
	decided  sync.Map // gate.Decided without Took → *atomic.Int64
	deciding histogram
	commits  histogram
	entries  atomic.Int64
	failures atomic.Int64
	failing  atomic.Bool

	anchoring      atomic.Bool
	anchored       atomic.Int64 // when last, in seconds since 1970
	anchorFailures atomic.Int64
}

// Monitor starts to watch the server's gate, and adds /metrics and /readyz.
func (s *Server) Monitor(log *slog.Logger) *Monitor {
	m := &Monitor{log: log, store: s.gate.Store}
	s.gate.OnDecision = m.onDecision
	s.gate.Store.OnCommit(m.onCommit)
	s.Errors = slog.NewLogLogger(log.Handler(), slog.LevelWarn).Writer()
	s.handle("GET /metrics", m.serveMetrics)
	s.route("GET /readyz", m.ready)
	return m
}

func (m *Monitor) onDecision(d gate.Decided) {
	m.deciding.add(d.Took)
	d.Took = 0
	counter, ok := m.decided.Load(d)
	if !ok {
		counter, _ = m.decided.LoadOrStore(d, new(atomic.Int64))
	}
	counter.(*atomic.Int64).Add(1)
}

// onCommit logs only the changes: an outage fails thousands of calls.
func (m *Monitor) onCommit(c store.Commit) {
	was := m.failing.Swap(c.Err != nil)
	switch {
	case c.Err != nil:
		m.failures.Add(1)
		if !was {
			m.log.Error("the log cannot be written, so calls are refused", "error", c.Err)
		}
		return
	case was:
		m.log.Info("the log can be written again")
	}
	if c.SetBack > 0 {
		m.log.Warn("the clock was set back, and every deadline with it", "by", c.SetBack.String())
	}
	if c.Entries > 0 {
		m.commits.add(c.Took)
		m.entries.Add(int64(c.Entries))
	}
}

func (m *Monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	r.Body = BodyOf(w, r)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	write := func(kind, name string, value any) { fmt.Fprintf(w, "# TYPE %s %s\n%[1]s %[3]d\n", name, kind, value) }
	fmt.Fprintln(w, "# TYPE procura_decisions_total counter")
	for key, counter := range m.decided.Range {
		d := key.(gate.Decided)
		fmt.Fprintf(w, "procura_decisions_total{kind=%q,decision=%q,code=%q} %d\n", d.Kind, d.Verdict, d.Code, counter.(*atomic.Int64).Load())
	}
	m.deciding.write(w, "procura_decision_duration_seconds")
	m.commits.write(w, "procura_commit_duration_seconds")
	write("counter", "procura_entries_total", m.entries.Load())
	write("counter", "procura_commit_failures_total", m.failures.Load())
	if m.anchoring.Load() {
		write("counter", "procura_anchor_failures_total", m.anchorFailures.Load())
		write("gauge", "procura_anchored_timestamp_seconds", m.anchored.Load())
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	write("gauge", "go_gc_heap_live_bytes", heap[0].Value.Uint64())
	write("gauge", "go_goroutines", runtime.NumGoroutine())
	pending, err := m.store.CountAllPending(m.store.Now())
	if err != nil {
		write("gauge", "procura_store_up", 0)
		return
	}
	write("gauge", "procura_store_up", 1)
	write("gauge", "procura_pending_approvals", pending)
}

// ready takes the head's lock as a call would, so it also fails on a standby,
// behind a lock that is stuck, and after a newer binary has migrated the store.
func (m *Monitor) ready(*http.Request) (any, error) {
	return map[string]string{"status": "ready"}, m.store.Update(func(*store.Tx) error { return nil })
}
