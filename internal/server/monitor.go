package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	runtimemetrics "runtime/metrics"
	"sync"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

// A Monitor keeps a node's metrics and its operator's log. Anybody who reaches
// the node may read the metrics, so their labels hold only Procura's own words.
type Monitor struct {
	log      *slog.Logger
	store    *store.Store
	set      *metrics.Set
	decided  sync.Map // gate.Decided without Took → *metrics.Counter
	deciding *metrics.PrometheusHistogram
	commits  *metrics.PrometheusHistogram
	entries  *metrics.Counter
	failures *metrics.Counter
	failing  atomic.Bool
}

// Monitor starts to watch the server's gate, and adds /metrics and /readyz.
func (s *Server) Monitor(log *slog.Logger) *Monitor {
	seconds := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15}
	set := metrics.NewSet()
	m := &Monitor{
		log: log, store: s.gate.Store, set: set,
		deciding: set.NewPrometheusHistogramExt("procura_decision_duration_seconds", seconds),
		commits:  set.NewPrometheusHistogramExt("procura_commit_duration_seconds", seconds),
		entries:  set.NewCounter("procura_entries_total"),
		failures: set.NewCounter("procura_commit_failures_total"),
	}
	s.gate.OnDecision = m.onDecision
	s.gate.Store.OnCommit(m.onCommit)
	s.Errors = slog.NewLogLogger(log.Handler(), slog.LevelWarn).Writer()
	metrics.ExposeMetadata(true)
	s.handle("GET /metrics", m.serveMetrics)
	s.route("GET /readyz", m.ready)
	return m
}

func (m *Monitor) onDecision(d gate.Decided) {
	m.deciding.Update(d.Took.Seconds())
	d.Took = 0
	counter, ok := m.decided.Load(d)
	if !ok {
		counter = m.set.GetOrCreateCounter(fmt.Sprintf("procura_decisions_total{kind=%q,decision=%q,code=%q}", d.Kind, d.Verdict, d.Code))
		m.decided.Store(d, counter)
	}
	counter.(*metrics.Counter).Inc()
}

// onCommit logs only the changes: an outage fails thousands of calls.
func (m *Monitor) onCommit(c store.Commit) {
	was := m.failing.Swap(c.Err != nil)
	switch {
	case c.Err != nil:
		m.failures.Inc()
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
		m.commits.Update(c.Took.Seconds())
		m.entries.Add(c.Entries)
	}
}

func (m *Monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	r.Body = BodyOf(w, r)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	m.set.WritePrometheus(w)
	heap := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(heap)
	metrics.WriteGaugeUint64(w, "go_gc_heap_live_bytes", heap[0].Value.Uint64())
	metrics.WriteGaugeFloat64(w, "go_goroutines", float64(runtime.NumGoroutine()))
	pending, err := m.store.CountAllPending(m.store.Now())
	if err != nil {
		metrics.WriteGaugeUint64(w, "procura_store_up", 0)
		return
	}
	metrics.WriteGaugeUint64(w, "procura_store_up", 1)
	metrics.WriteGaugeFloat64(w, "procura_pending_approvals", float64(pending))
}

// ready takes the head's lock as a call would, so it also fails on a standby,
// behind a lock that is stuck, and after a newer binary has migrated the store.
func (m *Monitor) ready(*http.Request) (any, error) {
	return map[string]string{"status": "ready"}, m.store.Update(func(*store.Tx) error { return nil })
}
