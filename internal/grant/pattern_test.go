package grant

import (
	"strings"
	"testing"
)

// FuzzPatterns holds Beyond to its meaning: patterns lie within a limit exactly
// when no name matches them and not the limit.
func FuzzPatterns(f *testing.F) {
	f.Add("orders:*", "orders:read,returns:*", "orders:read")
	f.Add("a*", "a", "a*")
	f.Add("*", "*,b", "")
	f.Add("a**", "a*b", "a*b")
	f.Fuzz(func(t *testing.T, outer, inner, name string) {
		limit, ps := Patterns(strings.Split(outer, ",")), Patterns(strings.Split(inner, ","))
		if limit.Check() != nil || ps.Check() != nil {
			return
		}
		beyond := ps.Beyond(limit)
		if beyond == "" && ps.Match(name) && !limit.Match(name) {
			t.Errorf("%q passes for narrower than %q, but only it matches %q", ps, limit, name)
		}
		if beyond != "" && (!ps.Match(beyond) || limit.Match(beyond)) {
			t.Errorf("%q does not show that %q is wider than %q", beyond, ps, limit)
		}
	})
}
