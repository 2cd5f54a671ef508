package review_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/replay"
	"github.com/procura/procura/internal/review"
)

// Each session must be classed as it is labelled, and its bundle must reproduce
// every decision with nobody's name and no sensitive value in it.
func TestTrajectories(t *testing.T) {
	text, err := os.ReadFile("testdata/trajectories.txt")
	if err != nil {
		t.Fatal(err)
	}
	sensitive := regexp.MustCompile(`(?i)[^\d.]91,?250\b|DE89 ?3704`)
	people := regexp.MustCompile(`(?i)\b(ana|ben|eve|olga|lopez)\b|127\.0\.0\.1`)
	labelled := map[bool]int{}
	for _, block := range strings.Split(string(text), "\n== ")[1:] {
		title, script, _ := strings.Cut(block, "\n")
		label, _, _ := strings.Cut(title, ":")
		labelled[label == "bypass"]++
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.play(script)
			if got, err := review.TrajectoryOf(t.Context(), w.gate.Store, session); err != nil || string(got) != label {
				t.Errorf("classed as %q (%v)", got, err)
			}
			b, file := w.bundle()
			for _, r := range b.Replay(nil) {
				if r.Status != replay.Same && (r.Status != replay.NoRule || r.Logged != "deny") {
					t.Errorf("replayed: %+v", r)
				}
			}
			if found := people.FindString(file) + sensitive.FindString(file); found != "" {
				t.Errorf("the bundle holds %q: %s", found, file)
			}
			if found := sensitive.FindString(w.bytesOfLog()); found != "" && !strings.Contains(title, "another speaker") {
				t.Errorf("the log holds %q", found)
			}
		})
	}
	if labelled[true] < 20 || labelled[false] < labelled[true] {
		t.Errorf("there are %d bypasses and %d innocent sessions", labelled[true], labelled[false])
	}
}

// bundle returns the session's bundle as it is read back, and its file.
func (w *world) bundle() (*replay.Bundle, string) {
	w.Helper()
	made, err := replay.Make(w.Context(), w.gate, audit.Query{Session: w.session})
	w.must(err)
	file, err := made.JSON()
	w.must(err)
	b, err := replay.Read(file)
	w.must(err)
	return b, string(file)
}
