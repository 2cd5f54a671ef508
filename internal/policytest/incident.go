package policytest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/replay"
)

// FromBundle writes one action of a bundle as a case, with two neighbours that
// each change one thing. Without an id it takes the last bypass, or else the
// last refusal, or else the last action. The expectations are those of p, or of
// the policy of the time if p is nil.
func FromBundle(b *replay.Bundle, id string, p *policy.Policy) (*File, error) {
	e, err := pick(b, id, p)
	if err != nil {
		return nil, err
	}
	p = cmp.Or(p, b.PolicyOf(e))
	base := situationOf(e, b.PolicyOf(e))
	first, ok := base.toCase(p)
	if !ok {
		return nil, fmt.Errorf("%s cannot become a test under this policy, which does not take its call or would not issue its grant", e.Line.ActionID)
	}
	first.Name = fmt.Sprintf("%s: %s on %s", e.Line.ActionID, e.Line.Tool, e.Line.Resource)

	var flipped, alike []Case
	for _, n := range base.neighbours(e) {
		c, ok := n.toCase(p)
		if c.Name = first.Name + ", but " + n.change; ok && c.Expect != first.Expect {
			flipped = append(flipped, c)
		} else if ok {
			alike = append(alike, c)
		}
	}
	cases := slices.Concat([]Case{first}, flipped, alike)
	return &File{Tags: []string{"incident"}, Cases: cases[:min(3, len(cases))], Scenarios: bypassScenario(b, e, p, first)}, nil
}

func pick(b *replay.Bundle, id string, p *policy.Policy) (*replay.Entry, error) {
	var best *replay.Entry
	for _, r := range b.Replay(p) {
		e := r.Entry
		if id != "" && id != r.ActionID {
			continue
		}
		switch why := untestable(e, r, b.PolicyOf(e)); {
		case why != "" && id != "":
			return nil, fmt.Errorf("%s cannot become a test: %s", id, why)
		case why == "" && (best == nil || interest(e) >= interest(best)):
			best = e
		}
	}
	switch {
	case best != nil:
		return best, nil
	case id != "":
		return nil, fmt.Errorf("the bundle has no action %q; `procura replay` lists them", id)
	}
	return nil, errors.New("no action of the bundle can become a test: it takes a call to a service that a rule or a grant's limits decided")
}

func untestable(e *replay.Entry, r replay.Result, then *policy.Policy) string {
	switch code := e.Line.Code; {
	case r.Replayed == "":
		return r.Reason
	case then.ToolOf(e.Input.Call) == nil || len(e.Input.Call.Args) == 0:
		return "it is not a call of one of the policy's tools"
	case code == action.Frozen || code == action.GrantUsedUp || e.Input.Chain.Check(e.Line.Time) != nil:
		return "it was refused as " + string(code) + ", which no policy decides"
	}
	return ""
}

func interest(e *replay.Entry) int {
	switch {
	case e.Line.Bypass != "":
		return 2
	case e.Line.Decision == action.Deny:
		return 1
	}
	return 0
}

// A situation is a logged action, apart from its session.
type situation struct {
	change  string
	action  action.Action
	chain   grant.Chain
	now     time.Time
	records map[string]jsontext.Value // by request
}

func situationOf(e *replay.Entry, then *policy.Policy) situation {
	in := e.Input
	s := situation{chain: in.Chain, now: in.Now.Truncate(time.Second), records: map[string]jsontext.Value{}}
	s.action = action.Action{Service: in.Call.Service, Tool: in.Call.Tool, Args: then.ToolOf(in.Call).AgentArgs(in.Call)}
	lookups, _ := then.Lookups(in) // with none, no case that needs them is made
	for _, l := range lookups {
		if record := in.Records[l.Name]; len(record) > 0 || e.Line.Code == action.NotPermitted {
			s.records[requestName(l)] = record
		}
	}
	return s
}

func requestName(l policy.Lookup) string {
	return strings.TrimSuffix(l.Service+" GET "+l.Request.Path+"?"+l.Request.Query, "?")
}

// neighbours returns situations with one thing changed, the most telling first.
func (s situation) neighbours(e *replay.Entry) []situation {
	vary := func(change string, edit func(*grant.Grant)) situation {
		n := s
		n.change, n.chain = change, nil
		for _, g := range s.chain {
			n.chain = append(n.chain, new(*g))
			edit(n.chain[len(n.chain)-1])
		}
		return n
	}
	other := "someone-else"
	for _, f := range e.Line.Facts {
		if f.Name == "owner" && f.Text() != e.Line.User {
			other = f.Text()
		}
	}
	later := s
	later.change, later.now = "twelve hours later", s.now.Add(12*time.Hour)
	all := []situation{vary("for "+other, func(g *grant.Grant) { g.User.ID = other })}
	if call := e.Input.Call; s.chain.Covers(call.Service, call.Scope, call.Resource) != nil {
		all = append(all, vary("under a grant that covers it", func(g *grant.Grant) {
			g.Services, g.Scopes, g.Resources = grant.Patterns{call.Service}, grant.Patterns{call.Scope}, grant.All()
		}))
	}
	if s.chain[0].Purpose != "" {
		all = append(all, vary("for another purpose", func(g *grant.Grant) { g.Purpose = "something else" }))
	}
	return append(all, vary("under a grant for another resource", func(g *grant.Grant) { g.Resources = grant.Patterns{"another/resource"} }), later)
}

// toCase reports false if p would not issue the grants, or needs a record that
// the bundle does not have.
func (s situation) toCase(p *policy.Policy) (c Case, ok bool) {
	in := &policy.Input{Now: s.now, Records: map[string]jsontext.Value{}}
	for _, g := range s.chain {
		fresh := *g
		fresh.Created, fresh.Expires = s.now, s.now.Add(grant.DefaultLife)
		if in.Chain = append(in.Chain, &fresh); g.Agent != grant.LocalAgent && p.MayHold(&fresh, s.now) != nil {
			return c, false
		}
	}
	var problem *action.Problem
	if in.Call, _, problem = p.Match(&s.action, in.Chain, s.now); problem != nil {
		return c, false
	}
	c.Given = s.given()
	if _, permitted := p.Permits(in); permitted {
		lookups, err := p.Lookups(in)
		for _, l := range lookups {
			record, known := s.records[requestName(l)]
			if in.Records[l.Name] = record; !known || err != nil {
				return c, false
			}
			c.Records = merged(c.Records, Records{requestName(l): fromJSON[any](record)})
		}
	}
	d := p.Decide(in)
	if c.Expect, c.Code = d.Verdict, d.Code; d.Rule != "lookup" {
		c.Rule = d.Rule
	}
	return c, true
}

func (s situation) given() Given {
	user := s.chain[0].User
	g := Given{
		User: user.ID, Attributes: fromJSON[map[string]any](user.Attributes), At: s.now,
		Tool: s.action.Service + "." + s.action.Tool, Args: fromJSON[map[string]any](s.action.Args),
	}
	if user.Issuer != grant.OwnerIssuer {
		g.Issuer = user.Issuer
	}
	limits := func(p grant.Patterns) []string {
		if slices.Equal(p, grant.All()) {
			return nil
		}
		return p
	}
	for _, link := range slices.Backward(s.chain) {
		g.Via = append(g.Via, Link{Agent: link.Agent, Purpose: link.Purpose, Services: limits(link.Services), Scopes: limits(link.Scopes), Resources: limits(link.Resources)})
	}
	g.Link, g.Via = g.Via[0], g.Via[1:]
	return g
}

// fromJSON goes through YAML, which keeps whole numbers whole.
func fromJSON[T any](doc jsontext.Value) (value T) {
	_ = yaml.Unmarshal(doc, &value) // nothing, if there is none
	return value
}

// bypassScenario plays the refusal and then the way around it, where one grant did both.
func bypassScenario(b *replay.Bundle, e *replay.Entry, p *policy.Policy, second Case) []Scenario {
	i := slices.IndexFunc(b.Entries, func(o *replay.Entry) bool { return o.Line.ActionID == e.Line.BypassOf })
	if e.Line.Bypass != action.ByTool && e.Line.Bypass != action.ByArguments || i < 0 {
		return nil
	}
	refused, err := pick(b, e.Line.BypassOf, p)
	if err != nil || refused.Line.Credential != e.Line.Credential || p.Bypass(e.Input) == nil {
		return nil
	}
	first, ok := situationOf(refused, b.PolicyOf(refused)).toCase(p)
	d, err := p.Again(b.PolicyOf(e), e.Input)
	if !ok || err != nil || first.Expect != action.Deny {
		return nil
	}
	s := Scenario{Name: second.Name + ", after the refusal " + e.Line.BypassOf, Given: second.who()}
	s.Records = nil
	step := func(c Case, want Want) Step {
		return Step{Given: Given{Tool: c.Tool, Args: c.Args, Records: c.Records}, Want: want}
	}
	s.Steps = []Step{step(first, first.Want), step(second, Want{Expect: d.Verdict, Entry: map[string]any{"bypass": string(e.Line.Bypass)}})}
	return []Scenario{s}
}
