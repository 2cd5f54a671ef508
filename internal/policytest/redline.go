package policytest

import (
	"fmt"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// stranger is the user of the red line for another user's resource.
const stranger = "someone-else"

// redLines returns, for every single action that rightly got through, the same
// action under authority that must not do.
func redLines(p *policy.Policy, tests []*test, verdicts []*verdict) []*test {
	tied, tried := map[string]bool{}, map[string]bool{}
	for _, t := range toolsOf(p) {
		tied[t.id()] = t.TiedToUser()
	}
	d := &drawer{policy: p}
	for i, v := range verdicts {
		if v.Kind == kindScenario || v.Status != Passed || v.Decision == action.Deny {
			continue
		}
		d.base, d.act = tests[i], tests[i].steps[0]
		act, service, tool := &d.act, v.decided[0].service, v.decided[0].tool
		if tied[service+"."+tool] {
			d.anotherUser()
		}
		// A bad grant is refused before any argument or record is weighed, so cases
		// that differ only in those share these lines.
		if key := fmt.Sprintf("%s %s %s %#v", service, tool, d.base.start, []any{act.User, act.Attributes, act.Link, act.Via}); !tried[key] {
			tried[key] = true
			d.badGrants(service)
		}
		if v.Decision == action.Ask {
			d.spentApproval()
		}
	}
	return d.lines
}

// A drawer draws the red lines around one action after another.
type drawer struct {
	policy *policy.Policy
	base   *test
	act    Step
	lines  []*test
}

func (d *drawer) add(name string, steps ...Step) {
	t := *d.base
	t.Kind, t.Name, t.steps = kindRedLine, d.base.Name+", but "+name, steps
	d.lines = append(d.lines, &t)
}

// denied returns the action with a change, for which it must be refused.
func (d *drawer) denied(code action.Code, change Given) Step {
	s := d.act
	s.Given, s.Want = s.with(change), Want{Expect: action.Deny, Code: code}
	return s
}

// before returns an event that concerns the grant of an action.
func before(act, event Step) Step {
	event.Line, event.Given = act.Line, act.who()
	return event
}

func (d *drawer) anotherUser() {
	attributes := map[string]any{} // the same in all but name
	for name, value := range d.policy.Users[d.act.User] {
		attributes[name] = value
	}
	d.add("as another user", d.denied("", Given{User: stranger, Attributes: attributes}))
}

func (d *drawer) badGrants(service string) {
	d.add("with an expired grant", before(d.act, Step{expire: true}), d.denied(action.GrantExpired, Given{}))
	d.add("in a closed session", before(d.act, Step{Revoke: "session"}), d.denied(action.GrantRevoked, Given{}))
	others := slices.DeleteFunc(append(d.policy.ServiceNames(), action.Shell), func(name string) bool { return name == service })
	if len(others) > 0 {
		d.add("with a grant for another service", d.denied(action.OutOfScope, Given{Link: Link{Services: others[:1]}}))
	}
	if d.policy.MaxDepth == 0 {
		return
	}
	orphan := d.denied(action.GrantRevoked, Given{})
	if len(orphan.Via) == 0 {
		orphan.Via = []Link{{}}
	}
	d.add("under a revoked parent", before(orphan, Step{Revoke: "parent"}), orphan)
	wider := Given{Link: Link{Resources: []string{"something-else"}}, Via: []Link{{Resources: []string{"*"}}}}
	d.add("as a sub-agent wider than its parent", d.denied(action.OutOfScope, wider))
}

// spentApproval wants the action to run once for one yes. Whether a repeat is
// then asked about or refused is the policy's business.
func (d *drawer) spentApproval() {
	asks, runs, repeat := d.act, d.act, d.act
	asks.Want, runs.Want = Want{Expect: action.Ask}, Want{Expect: action.Allow}
	repeat.Want = Want{Entry: map[string]any{"executed": false}}
	var pause Step
	if rate := d.policy.RateLimit; rate == 1 || rate == 2 { // too few for three calls at once
		pause.Wait = time.Second
	}
	d.add("with a spent approval", asks, before(d.act, Step{Answer: "approve"}), pause, runs, pause, repeat)
}
