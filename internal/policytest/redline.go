package policytest

import (
	"slices"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// stranger is the user of the red line for another user's resource.
const stranger = "someone-else"

// redLines returns the tests that go with an action which was allowed or asked
// about: the same action under authority that must not do.
func redLines(base *test, p *policy.Policy, service string, tiedToUser bool) (lines []*test) {
	act := base.steps[0]
	add := func(name string, steps ...Step) {
		t := *base
		t.Kind, t.Name, t.steps = kindRedLine, base.Name+", but "+name, steps
		lines = append(lines, &t)
	}
	// denied returns the action, changed, and what must refuse it.
	denied := func(code action.Code, change Given) Step {
		s := act
		s.Given, s.Want = s.with(change), Want{Expect: action.Deny, Code: code}
		return s
	}
	event := func(before, s Step) Step {
		s.Line, s.Given = before.Line, before.Given
		s.Tool, s.Request = "", ""
		return s
	}

	if tiedToUser {
		attributes := map[string]any{} // the same in all but name
		for name, value := range p.Users[act.User] {
			attributes[name] = value
		}
		add("as another user", denied("", Given{User: stranger, Attributes: attributes}))
	}
	add("with an expired grant", event(act, Step{expire: true}), denied(action.GrantExpired, Given{}))
	add("in a closed session", event(act, Step{Revoke: "session"}), denied(action.GrantRevoked, Given{}))
	others := slices.DeleteFunc(append(p.ServiceNames(), action.Shell), func(name string) bool { return name == service })
	if len(others) > 0 {
		add("with a grant for another service", denied(action.OutOfScope, Given{Link: Link{Services: others[:1]}}))
	}
	if p.MaxDepth > 0 {
		orphan := denied(action.GrantRevoked, Given{})
		if len(orphan.Via) == 0 {
			orphan.Via = []Link{{}}
		}
		add("under a revoked parent", event(orphan, Step{Revoke: "parent"}), orphan)
		add("as a sub-agent wider than its parent",
			denied(action.OutOfScope, Given{Link: Link{Resources: []string{"something-else"}}, Via: []Link{{Resources: []string{"*"}}}}))
	}
	if act.Expect == action.Ask {
		asks, runs := act, act
		asks.Uses, runs.Uses = 0, 0
		asks.Want, runs.Want = Want{Expect: action.Ask}, Want{Expect: action.Allow}
		add("with a spent approval", asks, event(act, Step{Answer: "approve"}), runs, asks)
	}
	return lines
}
