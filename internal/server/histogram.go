package server

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"
)

// bounds are the upper ends of a histogram's buckets, in seconds.
var bounds = [...]float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15}

// A histogram counts durations for Prometheus. Its client libraries do work at
// package init, which every command of an agent would wait for.
type histogram struct {
	buckets [len(bounds) + 1]atomic.Int64 // the last has no end
	micros  atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	i, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.buckets[i].Add(1)
	h.micros.Add(d.Microseconds())
}

func (h *histogram) write(w io.Writer, name string) {
	fmt.Fprintf(w, "# TYPE %s histogram\n", name)
	var count int64
	for i, bound := range bounds {
		count += h.buckets[i].Load()
		fmt.Fprintf(w, "%s_bucket{le=\"%g\"} %d\n", name, bound, count)
	}
	count += h.buckets[len(bounds)].Load()
	fmt.Fprintf(w, "%[1]s_bucket{le=\"+Inf\"} %[2]d\n%[1]s_sum %[3]g\n%[1]s_count %[2]d\n", name, count, float64(h.micros.Load())/1e6)
}
