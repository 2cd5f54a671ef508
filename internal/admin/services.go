package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// Ready reports whether a service has the secret that a user's calls would need.
func (a Admin) Ready(s *policy.Service, user string) (bool, error) {
	if !NeedsSecret(s) {
		return true, nil
	}
	if own, err := a.Connected(s, user); own || err != nil || s.PerUser {
		return own, err
	}
	return a.Connected(s, "")
}

// ConnectWhole is Connect for a form. It refuses a change that would leave the
// service without a secret that fits, and leaves each user's own secret to them.
func (a Admin) ConnectWhole(ctx context.Context, c Connection, entered *Credentials) ([]string, error) {
	if entered != nil {
		return a.Connect(ctx, c, entered)
	}
	c.User = a.By // nothing is stored for them
	s, err := a.Draft(c)
	if err != nil {
		return nil, err
	}
	connected, err := a.Connected(s, "")
	if err != nil {
		return nil, err
	}
	if NeedsSecret(s) && !s.PerUser && !connected {
		return nil, fmt.Errorf("enter the secret of %s: a stored one serves only the address and sign-in that it was entered for", s.Name)
	}
	return a.Connect(ctx, c, nil)
}

// Try sends one listed GET for a user, and returns the service's status. It goes
// through the gate like an agent's call, under a grant that ends with it.
func (a Admin) Try(ctx context.Context, user grant.User, service, path string) (status int, err error) {
	p, err := a.Gate.Store.Policy()
	if err != nil {
		return 0, err
	}
	act := &action.Action{Kind: action.HTTP, Door: "console", Service: service, Method: http.MethodGet}
	act.Path, act.Query, _ = strings.Cut(path, "?")
	spec := grant.Spec{User: user, Services: grant.Patterns{service}, Purpose: "connection test", Life: time.Minute}
	call, _, problem := p.Match(act, grant.Chain{grant.Root(spec, a.Gate.Store.Now())}, a.Gate.Store.Now())
	if problem != nil {
		return 0, problem
	}
	if call.Effect != action.Read {
		return 0, fmt.Errorf("%s changes something, so it is no test; choose another path", call.Tool)
	}
	spec.Scopes, spec.Agent = grant.Patterns{call.Scope}, testAgent(p, call)
	issued, err := a.Grant(spec, "")
	if err != nil {
		return 0, err
	}
	reply, err := a.Gate.Do(ctx, gate.Caller{Token: issued.Token}, act)
	if err == nil {
		if status = reply.Status; reply.Stream != nil {
			err = reply.Stream.Close()
		}
	}
	_, revoking := a.Revoke(store.Selector{ID: issued.Credential})
	return status, errors.Join(err, revoking)
}

// testAgent returns an agent that the policy lets make the call.
func testAgent(p *policy.Policy, call policy.Call) string {
	for _, name := range slices.Sorted(maps.Keys(p.Agents)) {
		if agent := p.Agents[name]; agent.Services.Match(call.Service) && agent.Scopes.Match(call.Scope) {
			return name
		}
	}
	return "console"
}

// Changes returns the differences between two versions of the policy. An empty
// from is the policy of a new store.
func (a Admin) Changes(from, to string) ([]string, error) {
	old, errOld := a.Gate.Store.PolicyAt(cmp.Or(from, policy.Empty().Version))
	next, errNext := a.Gate.Store.PolicyAt(to)
	if err := cmp.Or(errOld, errNext); err != nil {
		return nil, fmt.Errorf("reading that version of the policy: %w", err)
	}
	return policy.Diff(old, next), nil
}

// Answerable returns the oldest approvals that keep accepts and that can still
// be answered, at most limit of them.
func (a Admin) Answerable(keep func(*action.Approval) bool, limit int) (open []*action.Approval, err error) {
	all, err := a.Pending()
	all = slices.DeleteFunc(all, func(q *action.Approval) bool { return !keep(q) })
	return all[:min(len(all), limit)], err
}
