package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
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
	for _, name := range p.ServiceNames() {
		service, problem := p.Service(name)
		if problem != nil {
			return nil, problem
		}
		held := slices.DeleteFunc(service.Tools(), func(t *policy.Tool) bool { return !chain.Holds(name, t.Scope) })
		if len(held) > 0 {
			git := slices.ContainsFunc(held, func(t *policy.Tool) bool { return strings.HasSuffix(t.Path, "/git-upload-pack") })
			s.Services = append(s.Services, Reachable{name, service.URL, git})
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

// Sustain keeps a grant in force, life at a time, until ctx ends or the grant is
// revoked. It goes by the wall clock, so that it catches up after a suspend.
func (g *Gate) Sustain(ctx context.Context, issued Issued, life time.Duration) {
	tick := time.NewTicker(max(min(life/8, time.Second), time.Millisecond))
	defer tick.Stop()
	for expires, revoked := issued.Expires.Round(0), false; !revoked; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now := g.Store.Now()
		if expires.Sub(now) > life*2/3 {
			continue
		}
		err := g.Store.Update(func(tx *store.Tx) error {
			chain, err := tx.Chain(issued.Credential)
			if revoked = err == nil && chain[0].Revoked; err != nil || revoked {
				return err
			}
			return Renew(tx, chain[0], life)
		})
		if err == nil { // or it is tried again at the next tick
			expires = now.Add(life).Round(0)
		}
	}
}

// A Summary counts the actions of a grant and its descendants.
type Summary struct {
	Allowed int `json:"allowed"`
	Asked   int `json:"asked"`
	Refused int `json:"refused"`
	// Refusals names the first few things that were refused.
	Refusals []string `json:"refusals"`
}

const maxRefusalsNamed = 3

// Summarize reads the caller's own summary from the log, even if its grant has ended.
func (g *Gate) Summarize(ctx context.Context, c Caller) (*Summary, error) {
	credential, err := g.identify(c)
	if err != nil {
		return nil, err
	}
	if credential == "" {
		return nil, errUnknownToken()
	}
	own, err := g.Store.Chain(credential)
	if err != nil {
		return nil, err
	}
	s, asked := new(Summary), map[string]bool{}
	for m, err := range audit.Search(ctx, g.Store, audit.Query{Session: own[0].Session, Since: own[0].Created.Add(-time.Second)}) {
		if err != nil {
			return nil, err
		}
		if !m.IsAction() {
			continue
		}
		chain, _ := g.Store.Chain(m.Credential) // one that has been swept away is left out
		if slices.ContainsFunc(chain, func(link *grant.Grant) bool { return link.ID == credential }) {
			s.count(&m.Entry, asked)
		}
	}
	s.Asked = len(asked)
	return s, nil
}

func (s *Summary) count(e *audit.Entry, asked map[string]bool) {
	switch e.Decision {
	case action.Allow:
		s.Allowed++
	case action.Ask:
		asked[cmp.Or(e.ApprovalID, e.ActionID)] = true
	default:
		s.Refused++
		name := strings.TrimSpace(e.Audience + " " + e.Tool)
		if e.Details != nil && e.Details.Input != nil && (e.Tool == "" || e.Audience == action.Tunnels) {
			name = e.Audience + " " + e.Details.Input.Call.Resource
		}
		if len(s.Refusals) < maxRefusalsNamed && !slices.Contains(s.Refusals, name) {
			s.Refusals = append(s.Refusals, name)
		}
	}
}
