package admin

import (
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
