package gate

import (
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

// Identify is step 1 for what is not an action, such as listing tools. It
// returns the policy in force and the caller's chain, which is alive.
func (g *Gate) Identify(c Caller) (*policy.Policy, grant.Chain, error) {
	if err := g.Store.Sync(); err != nil {
		return nil, nil, err
	}
	credential, err := g.identify(c)
	if err != nil {
		return nil, nil, err
	}
	if credential == "" {
		return nil, nil, g.refusedTo(nil, audit.KindSignIn, errUnknownToken())
	}
	s, err := readStanding(&g.Store.View, credential)
	if err != nil {
		return nil, nil, err
	}
	if problem := s.chain.Check(g.Store.Now()); problem != nil {
		return nil, nil, g.refusedTo(s.chain, audit.KindSignIn, problem)
	}
	return s.policy, s.chain, nil
}

// Instructions returns the block for an agent's prompt: the tools of a service,
// or of all, that its token could use. The owner, who has no token, sees every tool.
func (g *Gate) Instructions(c Caller, service string) (string, error) {
	if c.LocalUser != "" {
		p, err := g.Store.Policy()
		if err != nil {
			return "", err
		}
		return p.Instructions(service, func(string, *policy.Tool) bool { return true })
	}
	p, chain, err := g.Identify(c)
	if err != nil {
		return "", err
	}
	return p.Instructions(service, func(service string, t *policy.Tool) bool { return chain.Holds(service, t.Scope) })
}
