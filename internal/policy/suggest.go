package policy

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the end of a message about a name that is not known: the
// nearest known name, or else a few of them.
func Suggest(name string, known []string) string {
	const most = 24
	if near := nearest(name, known, max(2, len(name)/3)); near != "" {
		return "; did you mean " + strconv.Quote(near) + "?"
	}
	switch {
	case len(known) == 0:
		return ""
	case len(known) > most:
		return "; there are " + strings.Join(known[:most], ", ") + " and more"
	}
	return "; choose from " + strings.Join(known, ", ")
}

// nearest returns the known name that is fewest edits away, up to limit.
func nearest(name string, known []string, limit int) (best string) {
	if len(name) > maxName {
		return ""
	}
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)); d <= limit && d < len(k) {
			best, limit = k, d-1
		}
	}
	return best
}

// quote makes a caller's text fit for a message.
func quote(s string) string { return strconv.Quote(clip(s, 200)) }

// clip returns valid UTF-8 of about n bytes at most.
func clip(s string, n int) string {
	if len(s) > n {
		return strings.ToValidUTF8(s[:n], "") + "…"
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// mayGuess bounds how many of a document's names are compared with all the others.
func (r *reader) mayGuess() bool {
	r.guesses++
	return r.guesses <= 100
}

// suggestKey is Suggest for the keys of a map, while the reader may guess.
func suggestKey[V any](r *reader, name string, known map[string]V) string {
	if !r.mayGuess() {
		return ""
	}
	return Suggest(name, slices.Sorted(maps.Keys(known)))
}
