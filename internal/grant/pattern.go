package grant

import (
	"fmt"
	"strings"
)

// Patterns is a set of names. Each pattern is exact, or ends in "*" and stands
// for every name with that prefix.
type Patterns []string

// All returns the set of every name.
func All() Patterns { return Patterns{"*"} }

// Check returns an error for a pattern that is empty or has an inner "*".
func (ps Patterns) Check() error {
	for _, p := range ps {
		if p == "" || strings.Contains(p[:len(p)-1], "*") {
			return fmt.Errorf("%q is not a pattern: write an exact name, or a prefix that ends in *", p)
		}
	}
	return nil
}

// Match reports whether the set holds name.
func (ps Patterns) Match(name string) bool {
	for _, p := range ps {
		if prefix, open := strings.CutSuffix(p, "*"); p == name || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// Beyond returns the first of the patterns that reaches outside limit, or "".
// A pattern lies within limit exactly when its own text matches limit.
func (ps Patterns) Beyond(limit Patterns) string {
	for _, p := range ps {
		if !limit.Match(p) {
			return p
		}
	}
	return ""
}
