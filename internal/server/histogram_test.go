package server

import (
	"strings"
	"testing"
	"time"
)

func TestHistogramBucketsAreCumulativeAndIncludeTheirEnd(t *testing.T) {
	var h histogram
	for _, d := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Minute} {
		h.add(d)
	}
	var text strings.Builder
	h.write(&text, "h")
	for _, line := range []string{
		`# TYPE h histogram`, `h_bucket{le="0.0005"} 0`, `h_bucket{le="0.001"} 1`, `h_bucket{le="0.0025"} 2`,
		`h_bucket{le="15"} 2`, `h_bucket{le="+Inf"} 3`, `h_sum 60.003`, `h_count 3`,
	} {
		if !strings.Contains(text.String(), line+"\n") {
			t.Errorf("no line %s in:\n%s", line, &text)
		}
	}
}
