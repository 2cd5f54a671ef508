package action

import (
	"strings"
	"testing"
)

func TestTraceparent(t *testing.T) {
	const id, span = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	for header, want := range map[string]Trace{
		"00-" + id + "-" + span + "-01":                      {id, true},
		"00-" + id + "-" + span + "-fe":                      {id, false},
		"01-" + id + "-" + span + "-01-more":                 {id, true},
		"00-" + id + "-" + span + "-01-more":                 {},
		"ff-" + id + "-" + span + "-01":                      {},
		"00-" + strings.ToUpper(id) + "-" + span + "-01":     {},
		"00-" + id[:9] + "\n" + id[10:] + "-" + span + "-01": {},
		"00-" + strings.Repeat("0", 32) + "-" + span + "-01": {},
		"00-" + id + "-" + span:                              {},
	} {
		got := ParseTrace(header)
		if got != want {
			t.Errorf("%q gave %v", header, got)
		}
		if child := got.Child(); got.ID != "" && (ParseTrace(child) != got || strings.Contains(child, span)) {
			t.Errorf("%q is passed on as %q", header, child)
		}
	}
}
