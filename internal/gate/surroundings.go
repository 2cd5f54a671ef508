package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/policy"
)

// Surroundings are what it takes to build a sandbox whose network is the gate.
// They carry no authority: each request is still decided.
type Surroundings struct {
	// CA is the proxy's certificate. It is empty if no service needs one, or if
	// it could not be made; then NoCA says why.
	CA   string `json:"ca,omitempty"`
	NoCA string `json:"no_ca,omitempty"`
	// Services are those that the grant covers.
	Services []Reachable `json:"services"`
	// Hosts, Write and Ports are the agent's, from the policy.
	Hosts []string `json:"hosts"`
	Write []string `json:"write"`
	Ports []int    `json:"ports"`
	// Approval is the owner's shell.approval.
	Approval string `json:"approval"`
	// Waiting says, by approval, what of the grant's waits for a person, and where they answer.
	Waiting map[string]string `json:"waiting,omitempty"`
}

// A Reachable is a connected service.
type Reachable struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	Git  bool   `json:"git,omitzero"`
}

// Surroundings returns those of the caller's agent.
func (g *Gate) Surroundings(c Caller) (*Surroundings, error) {
	p, chain, err := g.Identify(c)
	if err != nil {
		return nil, err
	}
	root := p.Agents[chain[len(chain)-1].Agent]
	s := &Surroundings{Hosts: root.Hosts, Write: root.Write, Ports: root.Ports, Approval: p.Shell.Approval}
	for _, link := range chain { // a sub-agent's name gains it nothing
		if a, listed := p.Agents[link.Agent]; listed {
			s.Write, s.Ports = inBoth(s.Write, a.Write), inBoth(s.Ports, a.Ports)
		}
	}
	for _, service := range p.Services() {
		held := slices.DeleteFunc(service.Tools(), func(t *policy.Tool) bool { return !chain.Holds(service.Name, t.Scope) })
		if len(held) > 0 {
			git := slices.ContainsFunc(held, func(t *policy.Tool) bool { return strings.HasSuffix(t.Path, "/git-upload-pack") })
			s.Services = append(s.Services, Reachable{service.Name, service.URL, git})
		}
	}
	if s.CA, err = g.AuthorityIfUsed(); err != nil {
		s.NoCA = err.Error()
	}
	s.Waiting, err = g.waiting(p, chain[0].ID)
	return s, err
}

func (g *Gate) waiting(p *policy.Policy, credential string) (map[string]string, error) {
	now := g.Store.Now()
	if n, err := g.Store.CountPending(credential, now); n == 0 {
		return nil, err
	}
	all, err := g.Store.PendingApprovals(now)
	waiting := map[string]string{}
	for _, a := range all {
		if a.Credential == credential {
			t := attempt{standing: standing{policy: p}, approval: a}
			waiting[a.ID] = fmt.Sprintf("%s on %s (%s) waits for a person's approval: %s", a.Tool, a.Service, a.Resource, t.howToAnswer())
		}
	}
	return waiting, err
}

func inBoth[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), func(x T) bool { return !slices.Contains(b, x) })
}
