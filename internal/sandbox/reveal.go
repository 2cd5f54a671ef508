package sandbox

import (
	"os"
	"path/filepath"
	"slices"
)

// reveal returns hidden without the shown paths. Where one lies in a hidden folder, the rest of that folder stays hidden.
func reveal(hidden, shown []string) (still []string) {
	for _, name := range hidden {
		real := resolve(name)
		switch {
		case slices.Contains(shown, name) || slices.Contains(shown, real):
		case slices.ContainsFunc(shown, func(s string) bool { return within(s, name, real) }):
			entries, err := os.ReadDir(name)
			if err != nil {
				still = append(still, name)
				continue
			}
			for _, entry := range entries {
				still = append(still, reveal([]string{filepath.Join(name, entry.Name())}, shown)...)
			}
		default:
			still = append(still, name)
		}
	}
	return still
}
