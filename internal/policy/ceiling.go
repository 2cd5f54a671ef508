package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// Permits is the second half of step 2: whether the call lies within the
// grants, the agents' ceilings and the user's roles. It needs no records. When
// it says no, the decision is the refusal.
func (p *Policy) Permits(in *Input) (action.Decision, bool) {
	return (&vars{policy: p, in: in}).permits()
}

func (v *vars) permits() (action.Decision, bool) {
	call := v.in.Call
	if call.IsTunnel() { // decideTunnel applies its ceiling
		return action.Decision{}, true
	}
	if err := v.withinCeilings(); err != nil {
		return action.Refuse(action.OutOfScope, err.Error()), false
	}
	if decode := v.policy.services[call.Service]; decode != nil && call.Effect != action.Read {
		if s, err := decode(); err != nil || s.ReadOnly {
			return action.Refuse(action.ReadOnly, "the service "+call.Service+" is read-only"), false
		}
	}
	return action.Decision{}, true
}

func (v *vars) withinCeilings() error {
	call, chain := v.in.Call, v.in.Chain
	if len(chain) == 0 {
		return fmt.Errorf("the call to %s has no grant", call.Service)
	}
	if err := chain.Covers(call.Service, call.Scope, call.Resource); err != nil {
		return err
	}
	return v.withinAgentsAndRoles(call.Service, call.Scope)
}

func (v *vars) withinAgentsAndRoles(service, scope string) error {
	p, call, chain := v.policy, Call{Service: service, Scope: scope}, v.in.Chain
	// The owner's own shell does not depend on who may use the services.
	ownShell := call.Service == action.Shell && chain[len(chain)-1].Agent == grant.LocalAgent
	for i, g := range chain {
		a, listed := p.Agents[g.Agent]
		switch {
		case ownShell && g.Agent == grant.LocalAgent:
		case !listed && p.Agents != nil && i == len(chain)-1:
			return fmt.Errorf("the policy does not list the agent %s under `agents`", quote(g.Agent))
		case listed && !a.Services.Match(call.Service):
			return fmt.Errorf("the agent %s may not use the service %s", quote(g.Agent), call.Service)
		case listed && !a.Scopes.Match(call.Scope):
			return fmt.Errorf("the agent %s may not hold the scope %s", quote(g.Agent), call.Scope)
		}
	}
	if !ownShell && !v.userScopes().Match(call.Scope) {
		return fmt.Errorf("no role of the user %s holds the scope %s", quote(chain[0].User.ID), call.Scope)
	}
	return nil
}

// MayHold returns an error unless the grant may be made: it names only what
// exists, and nothing beyond its agent's ceiling or its user's roles.
func (p *Policy) MayHold(g *grant.Grant, now time.Time) error {
	if g.Depth > p.MaxDepth {
		return fmt.Errorf("sub-agents may nest %d deep (limits.max_depth)", p.MaxDepth)
	}
	if g.Agent == grant.LocalAgent && slices.Equal(g.Services, grant.Patterns{action.Shell}) {
		return nil
	}
	a, listed := p.Agents[g.Agent]
	if !listed && p.Agents != nil && g.Parent == "" {
		return p.unknownAgent(g.Agent)
	}
	if err := p.known(g); err != nil {
		return err
	}
	if wide := g.Services.Beyond(a.Services); listed && wide != "" {
		return fmt.Errorf("the agent %s may not use the service %s; it may use %q", quote(g.Agent), quote(wide), a.Services)
	}
	if wide := g.Scopes.Beyond(a.Scopes); listed && wide != "" {
		return fmt.Errorf("the agent %s may not hold the scope %s; it may hold %q", quote(g.Agent), quote(wide), a.Scopes)
	}
	if held := p.userScopes(g.User, now); g.Scopes.Beyond(held) != "" {
		return fmt.Errorf("no role of the user %s holds the scope %s; their roles hold %q", quote(g.User.ID), quote(g.Scopes.Beyond(held)), held)
	}
	return nil
}

// known refuses a service or scope that nothing in the policy has.
func (p *Policy) known(g *grant.Grant) error {
	services := append(p.ServiceNames(), action.Shell)
	for _, name := range g.Services {
		// A ceiling may still name a service that has been disconnected.
		if name != "*" && !slices.Contains(p.Agents[g.Agent].Services, name) && !slices.ContainsFunc(services, grant.Patterns{name}.Match) {
			return fmt.Errorf("the policy has no service %s%s", quote(name), Suggest(name, services))
		}
	}
	scopes := slices.DeleteFunc(slices.Clone(g.Scopes), func(scope string) bool {
		return scope == "*" || strings.HasPrefix(scope, action.Shell) || p.inCeiling(scope)
	})
	if len(scopes) == 0 {
		return nil
	}
	all := p.scopes()
	for _, scope := range scopes {
		if !slices.ContainsFunc(all, grant.Patterns{scope}.Match) {
			return fmt.Errorf("no tool has the scope %s%s", quote(scope), Suggest(scope, all))
		}
	}
	return nil
}

// inCeiling reports whether an agent or a role lists this very pattern.
func (p *Policy) inCeiling(scope string) bool {
	for _, a := range p.Agents {
		if slices.Contains(a.Scopes, scope) {
			return true
		}
	}
	for _, r := range p.Roles {
		if slices.Contains(r.Scopes, scope) {
			return true
		}
	}
	return false
}

func (p *Policy) scopes() []string {
	var scopes []string
	for _, s := range p.Services() {
		for _, t := range s.Tools() {
			scopes = append(scopes, t.Scope)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// Ceiling returns the most that a root grant for this user and agent may hold.
// Neither list is empty unless there is an error.
func (p *Policy) Ceiling(user grant.User, agent string, now time.Time) (services, scopes grant.Patterns, err error) {
	a, listed := p.Agents[agent]
	if p.Agents == nil {
		a, listed = Agent{Services: grant.All(), Scopes: grant.All()}, true
	}
	scopes = Intersect(a.Scopes, p.userScopes(user, now))
	switch {
	case len(scopes) > 0 && len(a.Services) > 0:
		return slices.Clone(a.Services), scopes, nil
	case agent == grant.LocalAgent:
		return grant.Patterns{action.Shell}, grant.All(), nil
	case !listed:
		return nil, nil, p.unknownAgent(agent)
	}
	return nil, nil, fmt.Errorf("the policy lets the user %s delegate nothing to the agent %s; see its `roles` and `agents`", quote(user.ID), quote(agent))
}

// Intersect returns the patterns for the names that both sets hold.
func Intersect(a, b grant.Patterns) grant.Patterns {
	var both grant.Patterns
	for _, p := range slices.Concat(a, b) {
		if a.Match(p) && b.Match(p) && !slices.Contains(both, p) {
			both = append(both, p)
		}
	}
	return both
}

func (p *Policy) userScopes(user grant.User, now time.Time) grant.Patterns {
	return (&vars{policy: p, in: &Input{Chain: grant.Chain{{User: user}}, Now: now}}).userScopes()
}

func (p *Policy) unknownAgent(name string) error {
	return fmt.Errorf("the policy has no agent %s%s", quote(name), Suggest(name, slices.Sorted(maps.Keys(p.Agents))))
}
