package policytest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
)

// A verdict is a test's result, with what its actions showed of the policy.
type verdict struct {
	Result
	decided []decided
}

// decided is what coverage needs of one action.
type decided struct {
	service, tool, rule string
	decision            action.Verdict
}

// judge compares what the log and the services saw with what the test wants.
func (p *play) judge() *verdict {
	v := &verdict{Result: p.Result}
	v.Status, v.Session = Passed, p.session
	for _, m := range p.logged {
		v.decided = append(v.decided, decided{m.Audience, m.Tool, m.Rule, m.Decision})
	}
	for _, t := range p.turns {
		line, entry := t.line()
		if len(p.steps) == 1 {
			v.Decision = line.Decision
		}
		why := t.fault(&line)
		if why == "" {
			continue
		}
		v.Status, v.Failure = Failed, strings.Join(append([]string{why}, t.explain(&line, entry)...), "\n")
		if p.Kind == kindScenario {
			v.Line = int(t.Line)
		}
		break
	}
	return v
}

// line returns the turn's line in the log. A grant that was refused gets one
// too, though no action came of it.
func (t *turn) line() (audit.Line, *audit.Match) {
	if i := slices.IndexFunc(t.play.logged, func(m *audit.Match) bool { return m.ActionID == t.actionID }); i >= 0 {
		return t.play.logged[i].Line(), t.play.logged[i]
	}
	if t.problem == nil || !t.problem.Code.Refusal() {
		return audit.Line{}, nil
	}
	return audit.Line{
		Kind: action.HTTP, User: t.User, Decision: action.Deny, Code: t.problem.Code, Reason: "no grant: " + t.problem.Detail,
		Executed: new(false), Outcome: action.NotRun,
	}, nil
}

// fault returns the first way in which the turn is not what the step wants.
func (t *turn) fault(line *audit.Line) string {
	switch {
	case t.err != nil:
		return t.err.Error()
	case t.action() != "" && line.Decision == "":
		return "the action is not in the log"
	case t.unrecorded != "" && t.User != stranger:
		return fmt.Sprintf("no record answers the lookup %q; add it under `records`, as null if there is none", t.unrecorded)
	case t.Expect != "" && line.Decision != t.Expect:
		return fmt.Sprintf("expected %s, got %s", t.Expect, line.Decision)
	case t.Code != "" && line.Code != t.Code:
		return fmt.Sprintf("expected the code %s, got %q", t.Code, line.Code)
	case t.Rule != "" && line.Rule != t.Rule:
		return fmt.Sprintf("expected the rule %s to refuse, got %q", t.Rule, line.Rule)
	case t.Code == "" && t.User != stranger && t.accidental(line.Code):
		return fmt.Sprintf("denied before any rule was tried; if that is what you test, add `code: %s`", line.Code)
	case line.Error != "" && t.Fault == "" && t.Entry == nil:
		return "the call failed: " + line.Error
	}
	return t.mismatch(line)
}

// accidental reports whether a refusal is more likely a slip in the test than
// the policy's doing.
func (t *turn) accidental(code action.Code) bool {
	return code == action.InvalidRequest || code == action.LookupFailed || code == action.RateLimited || code == action.NotListed && t.Tool != ""
}

func (t *turn) mismatch(line *audit.Line) (why string) {
	compare := func(key string, wanted bool, pattern any, got func() any) {
		if wanted && why == "" {
			why = mismatch(key, t.play.fill(pattern), encode(got()))
		}
	}
	compare("entry", t.Entry != nil, t.Entry, func() any { return line })
	compare("shows", t.Shows != nil, t.Shows, func() any { return t.shown })
	compare("reply", t.Reply != nil, t.Reply, func() any { return jsonOrText(t.reply) })
	compare("sent", t.Sent != nil, t.Sent, func() any { return t.play.sent[:t.sent] })
	compare("log", t.Log != nil, t.Log, func() any {
		var lines []audit.Line
		for _, m := range t.play.logged {
			if m.Seq <= t.logSize {
				lines = append(lines, m.Line())
			}
		}
		return lines
	})
	return why
}

// explain says what was tried and why it was so decided: the rule that refused,
// or else those that let it through, each with the values that it read.
func (t *turn) explain(line *audit.Line, entry *audit.Match) (lines []string) {
	if t.action() == "" {
		for _, m := range t.play.logged {
			lines = append(lines, fmt.Sprintf("logged: %s %s.%s %s: %s", m.Decision, m.Audience, m.Tool, m.Line().Resource, m.Line().Reason))
		}
		if t.output != "" {
			lines = append(lines, t.output)
		}
		return lines
	}
	tried := fmt.Sprintf("tried:  %s as %s", t.action(), t.User)
	if len(line.Args) > len("{}") && t.Command == "" {
		tried += " with " + show(line.Args)
	}
	if lines = []string{tried}; line.Reason != "" {
		lines = append(lines, "reason: "+line.Reason)
	}
	if entry == nil || entry.Details == nil || entry.Details.Ruled == "" {
		return lines
	}
	p, err := t.play.rig.Gate.Store.PolicyAt(entry.PolicyVersion)
	if err != nil {
		return append(lines, err.Error())
	}
	if tool := p.ToolOf(entry.Details.Input.Call); tool != nil {
		for _, rule := range append(slices.Clip(tool.When), tool.Ask) {
			if entry.Rule == "" || entry.Rule == rule.Name {
				lines = append(lines, explainRule(p, rule, entry.Details.Input)...)
			}
		}
	}
	return lines
}

func explainRule(p *policy.Policy, rule *policy.Expr, in *policy.Input) []string {
	lines := []string{fmt.Sprintf("rule %s: %s", rule.Name, strings.Join(strings.Fields(rule.Source), " "))}
	facts, missing := p.Values(rule, in)
	for _, f := range facts {
		lines = append(lines, fmt.Sprintf("  %s = %s", f.Name, show(f.Value)))
	}
	for _, name := range missing {
		lines = append(lines, "  "+name+" is missing")
	}
	return lines
}
