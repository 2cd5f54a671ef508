package policytest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// Options say which tests run, and how.
type Options struct {
	// Tags selects the tests that have any of them, and SkipTags leaves such out.
	Tags, SkipTags []string
	// Name selects the tests whose name or file holds it.
	Name string
	// NoRedLines leaves out the generated tests.
	NoRedLines bool
	// Live lets live scenarios run, with the services at URLs or else where the
	// policy says.
	Live bool
	URLs map[string]string
	// Mutate also runs the tests on each weakened copy of the policy.
	Mutate bool
	// Keep is a new folder in which the run's home stays.
	Keep string
}

// Run runs the selected tests. An error means that they could not be run; how
// they fared is in the report.
func (s *Suite) Run(ctx context.Context, o Options) (_ *Report, err error) {
	tests, skipped, err := s.selected(&o)
	if err != nil {
		return nil, err
	}
	r, err := openRig(s, &o, o.Keep)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	written, err := r.run(ctx, s.policy, tests)
	if err != nil {
		return nil, err
	}
	var generated []*verdict
	if !o.NoRedLines {
		if generated, err = r.runRedLines(ctx, redLines(s.policy, tests, written)); err != nil {
			return nil, err
		}
	}
	report := &Report{PolicyVersion: s.policy.Version, Coverage: coverageOf(s.policy, written), Matrices: s.tables(tests, written)}
	report.LeftOut = len(s.tests) - len(tests) - len(skipped)
	for _, v := range slices.Concat(written, generated, skipped) {
		report.add(v.Result)
	}
	if o.Mutate && report.Failed == 0 { // a test that fails anyway would catch every mutant
		report.Mutants, err = s.mutate(ctx, tests, written)
	}
	return report, err
}

func (s *Suite) selected(o *Options) (tests []*test, skipped []*verdict, err error) {
	var known []string
	for _, t := range s.tests {
		known = append(known, t.Tags...)
		has := func(tag string) bool { return slices.Contains(t.Tags, tag) }
		switch {
		case len(o.Tags) > 0 && !slices.ContainsFunc(o.Tags, has) || slices.ContainsFunc(o.SkipTags, has):
		case !strings.Contains(t.Name, o.Name) && !strings.Contains(t.File, o.Name):
		case t.live && !o.Live:
			v := &verdict{Result: t.Result}
			v.Status = Skipped
			skipped = append(skipped, v)
		default:
			tests = append(tests, t)
		}
	}
	slices.Sort(known)
	for _, tag := range o.Tags {
		if !slices.Contains(known, tag) {
			return nil, nil, fmt.Errorf("no tests found with the tag %q%s", tag, policy.Suggest(tag, slices.Compact(known)))
		}
	}
	for name := range o.URLs {
		if _, problem := s.policy.Service(name); problem != nil {
			return nil, nil, errors.New(problem.Detail)
		}
	}
	switch {
	case len(tests) > 0:
		return tests, skipped, nil
	case len(skipped) > 0:
		return nil, nil, errors.New("no tests found but live scenarios; start their services and pass --live")
	}
	return nil, nil, fmt.Errorf("no tests found: the options leave out all %d", len(s.tests))
}

// tables returns the matrices whose cells all ran.
func (s *Suite) tables(tests []*test, verdicts []*verdict) (tables []Table) {
	ran := make(map[*test]*verdict, len(tests))
	for i, t := range tests {
		ran[t] = verdicts[i]
	}
	for _, g := range s.grids {
		table, whole := Table{Name: g.name, Actions: g.actions}, true
		for i, cells := range g.cells {
			row := Row{Subject: g.subjects[i]}
			for _, t := range cells {
				if whole = whole && ran[t] != nil; whole {
					row.Cells = append(row.Cells, Cell{Expected: t.steps[0].Expect, Decision: ran[t].Decision, Status: ran[t].Status})
				}
			}
			table.Rows = append(table.Rows, row)
		}
		if whole {
			tables = append(tables, table)
		}
	}
	return tables
}

// coverageOf counts a tool once a test got it allowed or asked about, and a rule
// once it refused in a test. Red lines do not count, since nobody chose them.
func coverageOf(p *policy.Policy, verdicts []*verdict) (c Coverage) {
	reached, refused := map[string]bool{}, map[string]bool{}
	for _, v := range verdicts {
		for _, d := range v.decided {
			if tool := d.service + "." + d.tool; d.decision == action.Deny {
				refused[tool+" "+d.rule] = true
			} else {
				reached[tool] = true
			}
		}
	}
	for _, t := range toolsOf(p) {
		c.Tools.add(t.id(), reached)
		for _, rule := range t.When {
			if rule.Source != "true" {
				c.Rules.add(t.id()+" "+rule.Name, refused)
			}
		}
	}
	return c
}
