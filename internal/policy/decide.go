package policy

import (
	"errors"
	"fmt"

	"github.com/procura/procura/internal/action"
)

// Decide is step 4. It reads only the policy and the input, and repeats the
// checks of the earlier steps, so a logged input is enough to run it again.
func (p *Policy) Decide(in *Input) action.Decision { return p.guard(in, p.byRules(in)) }

func (p *Policy) byRules(in *Input) action.Decision {
	if problem := in.Chain.Check(in.Now); problem != nil {
		return action.Refuse(problem.Code, problem.Detail)
	}
	v := &vars{policy: p, tool: p.tool(in.Call), in: in}
	if refusal, ok := v.permits(); !ok {
		return refusal
	}
	if in.Call.IsShell() {
		return p.decideShell(in)
	}
	if in.Call.IsTunnel() {
		return p.decideTunnel(in)
	}
	if v.tool == nil {
		return action.Refuse(action.NotListed, fmt.Sprintf("the policy has no tool %s on %s", quote(in.Call.Tool), quote(in.Call.Service)))
	}
	for _, l := range v.tool.Lookups {
		if record := in.Records[l.Name]; len(record) == 0 || record.Kind() == 'n' {
			return refusedBy("lookup", "the lookup "+l.Path+" found no record")
		}
	}
	// A refusal keeps what can be logged: whose order it was matters most then.
	log, unlogged := v.facts("log", v.tool.Log)
	d := v.judgeChain()
	if d.Verdict != action.Deny && unlogged != nil {
		d = *unlogged
	}
	d.Log = log
	return d
}

// judgeChain gives the strictest answer that any grant of the chain would get.
// An agent chooses its sub-agent's name and purpose, so those must gain it nothing.
func (v *vars) judgeChain() action.Decision {
	d := v.judge()
	if len(v.in.Chain) == 1 || v.tool.readsUnder("agent") == nil && v.tool.readsUnder("grant") == nil {
		return d
	}
	for i := 1; i < len(v.in.Chain) && d.Verdict != action.Deny; i++ {
		in := *v.in
		in.Chain = in.Chain[i:]
		if theirs := (&vars{policy: v.policy, tool: v.tool, in: &in}).judge(); theirs.Verdict != action.Allow {
			d = theirs
		}
	}
	return d
}

func (v *vars) judge() action.Decision {
	for _, rule := range v.tool.When {
		if ok, err := rule.holds(v); err != nil {
			return unevaluated(rule.Name, err)
		} else if !ok {
			return refusedBy(rule.Name, fmt.Sprintf("the rule %s does not hold: %s", rule.Name, rule.Source))
		}
	}
	ask, err := v.asks()
	switch {
	case err != nil:
		return unevaluated("ask", err)
	case ask:
		return v.confirmation()
	}
	return action.Decision{Verdict: action.Allow, Reason: "allowed by the policy"}
}

// Unhashed is the rule that refuses to ask about a streamed body with no hash.
const Unhashed = "body"

func (v *vars) confirmation() action.Decision {
	t := v.tool
	if t.Body == StreamBody && t.Protocol != Git && v.in.Call.BodyHash == "" {
		return action.Decision{Verdict: action.Deny, Code: action.InvalidRequest, Rule: Unhashed, Reason: "an approval covers the exact body, and this one was not read to its end"}
	}
	show, refusal := v.facts("show", t.Show)
	if refusal != nil {
		return *refusal
	}
	d := action.Decision{Verdict: action.Ask, Reason: "the policy asks before " + t.Name, Show: append(show, v.protocolFacts()...)}
	if t.Approver != nil {
		who, err := t.Approver.value(v)
		if d.Approver, _ = who.(string); err == nil && d.Approver == "" {
			err = errors.New("it names no user")
		}
		if err != nil {
			return unevaluated("approver", err)
		}
	}
	return d
}

// facts returns the values that can be evaluated, and a refusal for the first
// that cannot.
func (v *vars) facts(key string, exprs []*Expr) (facts []action.Fact, refusal *action.Decision) {
	for _, e := range exprs {
		value, err := e.value(v)
		if err == nil {
			facts = append(facts, action.Fact{Name: e.Name, Value: value, Agent: e.FromAgent})
		} else if refusal == nil {
			refusal = new(unevaluated(key+"."+e.Name, err))
		}
	}
	return facts, refusal
}

func refusedBy(rule, reason string) action.Decision {
	return action.Decision{Verdict: action.Deny, Code: action.NotPermitted, Rule: rule, Reason: reason}
}

func unevaluated(rule string, err error) action.Decision {
	return refusedBy(rule, fmt.Sprintf("the rule %s cannot be evaluated: %s", rule, clip(err.Error(), 200)))
}
