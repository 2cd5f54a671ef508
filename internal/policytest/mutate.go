package policytest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/policy"
)

// A weakening is one edit that makes the policy laxer.
type weakening struct {
	name string
	// tool is the one tool that it affects, or nil for all.
	tool  *namedTool
	value any
	path  []string
}

// weakenings lists one for each rule, each ask, each masked field, each
// role's condition and each command that the owner blocks.
func weakenings(p *policy.Policy) (all []weakening) {
	for _, t := range toolsOf(p) {
		add := func(key string, value any, format string, args ...any) {
			name := t.id() + ": " + fmt.Sprintf(format, args...)
			all = append(all, weakening{name, &t, value, append(t.At(t.service), key)})
		}
		for _, rule := range t.When {
			if rule.Source != "true" {
				add("when", rulesWithout(t.When, rule), "the rule %s always holds", rule.Name)
			}
		}
		if t.Ask.Source != "false" {
			add("ask", false, "never asks")
		}
		for i, path := range t.Mask {
			add("mask", slices.Delete(slices.Clone(t.Mask), i, i+1), "%s is not masked", path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Roles)) {
		if when := p.Roles[name].When; when != nil && when.Source != "true" {
			all = append(all, weakening{name: "everybody has the role " + name, value: "true", path: []string{"roles", name, "when"}})
		}
	}
	for i, command := range p.Shell.Blocked {
		rest := slices.Delete(slices.Clone(p.Shell.Blocked), i, i+1)
		all = append(all, weakening{name: "shell: " + command + " is not blocked", value: rest, path: []string{"shell", "blocked"}})
	}
	return all
}

// rulesWithout returns a tool's rules, in order and by name, with one made true.
func rulesWithout(rules []*policy.Expr, weak *policy.Expr) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, rule := range rules {
		var name, source yaml.Node
		name.SetString(rule.Name)
		if source.SetString(rule.Source); rule == weak {
			source.SetString("true")
		}
		n.Content = append(n.Content, &name, &source)
	}
	return n
}

// mutate runs the written tests under each weakening. Red lines stay out, since
// they vanish with the rule that they come from; so do live scenarios and agents,
// since a weakened policy must guard nothing real.
func (s *Suite) mutate(ctx context.Context, tests []*test, verdicts []*verdict) (mutants []Mutant, err error) {
	r, err := openRig(s, &Options{}, "")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	mutants = []Mutant{}
	for _, w := range weakenings(s.policy) {
		weak, err := s.policy.Edit(func(e *policy.Editor) error { e.Set(w.value, w.path...); return nil })
		if err != nil {
			return nil, fmt.Errorf("making the mutant %q: %w", w.name, err)
		}
		var witnesses []*test
		for i, t := range tests {
			scripted := !t.live && !slices.ContainsFunc(t.steps, func(s Step) bool { return s.Run != nil })
			if scripted && w.concerns(verdicts[i]) {
				witnesses = append(witnesses, t)
			}
		}
		caughtBy, err := r.firstFailure(ctx, weak, witnesses)
		if err != nil {
			return nil, err
		}
		mutants = append(mutants, Mutant{Name: w.name, Caught: caughtBy != "", CaughtBy: caughtBy})
	}
	return mutants, nil
}

func (w *weakening) concerns(v *verdict) bool {
	return w.tool == nil || slices.ContainsFunc(v.decided, func(d decided) bool { return d.service == w.tool.service && d.tool == w.tool.Name })
}

// firstFailure names the first test that fails under a policy, if one does.
func (r *rig) firstFailure(ctx context.Context, p *policy.Policy, tests []*test) (string, error) {
	for some := range slices.Chunk(tests, atOnce) {
		verdicts, err := r.run(ctx, p, some)
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(verdicts, func(v *verdict) bool { return v.Status == Failed }); i >= 0 {
			return verdicts[i].Name, nil
		}
	}
	return "", nil
}
