package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// lookUp is step 3: it fetches the records that the tool's rules read. If one
// cannot be had, it sets the refusal and reports false.
func (g *Gate) lookUp(ctx context.Context, t *attempt) (found bool, err error) {
	lookups, err := t.policy.Lookups(&t.in)
	if err != nil {
		t.decision = action.Refuse(action.InvalidRequest, err.Error())
		return false, nil
	}
	if len(lookups) == 0 && t.in.Call.Kind != action.MCP {
		return true, nil
	}
	if err := g.stillVetted(t); err != nil || !g.checkPin(ctx, t) {
		return false, err
	}
	t.in.Records = make(map[string]jsontext.Value, len(lookups))
	for _, l := range lookups {
		record, problem := g.fetch(ctx, t, l)
		if problem != nil {
			t.decision = action.Refuse(problem.Code, problem.Detail)
			return false, nil
		}
		t.in.Records[l.Name] = record
	}
	return true, nil
}

// stillVetted keeps a long-running gate from spending a credential on the
// lookups of a grant that another process has revoked.
func (g *Gate) stillVetted(t *attempt) error {
	version := t.policy.Version
	if err := errors.Join(g.Store.Sync(), t.load(&g.Store.View)); err != nil {
		return err
	}
	if _, ok := t.vet(t.in.Now); !ok || t.policy.Version != version {
		return errStale
	}
	return nil
}

func (g *Gate) fetch(ctx context.Context, t *attempt, l policy.Lookup) (jsontext.Value, *action.Problem) {
	service, problem := t.policy.Service(l.Service)
	if problem != nil {
		return nil, problem
	}
	what := fmt.Sprintf("the lookup %s GET %s", l.Service, l.Request.Path)
	out := t.outgoing(service, &l.Request)
	out.Lookup = true
	if service.Auth == "delegated" {
		out.Scope = t.lookupScope(l)
	}
	reply, err := g.Sender.Send(ctx, out)
	if problem, ok := errors.AsType[*action.Problem](err); ok {
		return nil, problem
	}
	switch {
	case err != nil:
		return nil, action.Problemf(action.LookupFailed, "%s failed: %v", what, err)
	case reply.Status == http.StatusNotFound || reply.Status == http.StatusForbidden || reply.Status == http.StatusGone:
		return nil, action.Problemf(action.NotPermitted, "%s found no record (%d)", what, reply.Status)
	case reply.Status != http.StatusOK || len(reply.Body) == 0:
		return nil, action.Problemf(action.LookupFailed, "%s failed: the service answered %d with no record", what, reply.Status)
	}
	return reply.Body, nil
}
