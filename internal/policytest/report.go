package policytest

import (
	"slices"

	"github.com/procura/procura/internal/action"
)

// Status is how a test fared.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// A Report is the outcome of a run. Its JSON form is what --json prints.
type Report struct {
	PolicyVersion string `json:"policy_version"`
	Passed        int    `json:"passed"`
	Failed        int    `json:"failed"`
	Skipped       int    `json:"skipped"`
	// LeftOut counts the written tests that the options did not select.
	LeftOut  int      `json:"left_out"`
	Tests    []Result `json:"tests"`
	Matrices []Table  `json:"matrices"`
	Coverage Coverage `json:"coverage"`
	// Mutants is nil unless they were tried.
	Mutants []Mutant `json:"mutants,omitzero"`
}

// A Result is the outcome of one test.
type Result struct {
	Name   string   `json:"name"`
	Kind   string   `json:"kind"`
	File   string   `json:"file"`
	Line   int      `json:"line"`
	Tags   []string `json:"tags,omitempty"`
	Status Status   `json:"status"`
	// Session finds the test's entries in a kept home.
	Session string `json:"session_id,omitempty"`
	// Decision is set for a test of one action.
	Decision action.Verdict `json:"decision,omitempty"`
	Failure  string         `json:"failure,omitempty"`
}

// A Table is a matrix as it was decided.
type Table struct {
	Name    string   `json:"name"`
	Actions []string `json:"actions"`
	Rows    []Row    `json:"subjects"`
}

// A Row is one subject's cells, in the order of the table's actions.
type Row struct {
	Subject string `json:"name"`
	Cells   []Cell `json:"cells"`
}

// A Cell is one subject's try at one action.
type Cell struct {
	Expected action.Verdict `json:"expected"`
	Decision action.Verdict `json:"decision"`
	Status   Status         `json:"status"`
}

// Coverage says how much of the policy the written tests reach.
type Coverage struct {
	Tools Tally `json:"tools"`
	Rules Tally `json:"rules"`
}

// A Tally counts things, and names those that are not covered.
type Tally struct {
	Covered int      `json:"covered"`
	Total   int      `json:"total"`
	Missing []string `json:"missing"`
}

func (t *Tally) add(name string, covered map[string]bool) {
	if t.Total++; covered[name] {
		t.Covered++
	} else {
		t.Missing = append(t.Missing, name)
	}
}

// A Mutant is a weakened policy, and the first test that failed under it.
type Mutant struct {
	Name     string `json:"name"`
	Caught   bool   `json:"caught"`
	CaughtBy string `json:"caught_by,omitempty"`
}

func (r *Report) add(result Result) {
	r.Tests = append(r.Tests, result)
	switch result.Status {
	case Passed:
		r.Passed++
	case Failed:
		r.Failed++
	case Skipped:
		r.Skipped++
	}
}

// survivors returns the mutants that no test noticed.
func (r *Report) survivors() []Mutant {
	return slices.DeleteFunc(slices.Clone(r.Mutants), func(m Mutant) bool { return m.Caught })
}

// OK reports whether every test passed and every mutant was caught.
func (r *Report) OK() bool { return r.Failed == 0 && len(r.survivors()) == 0 }
