package cli

import (
	"context"
	"net/http"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

func (r remoteGate) ShellSettings(ctx context.Context, c gate.Caller) (s policy.Shell, err error) {
	err = r.as(c).JSON(ctx, http.MethodGet, "/v1/agent/shell", nil, &s)
	return s, fromRemote(err)
}

func (r remoteGate) Advise(ctx context.Context, c gate.Caller, p *gate.Proposal) (*gate.Advice, error) {
	var advice gate.Advice
	if err := r.as(c).JSON(ctx, http.MethodPost, "/v1/agent/shell/proposals", p, &advice); err != nil {
		return nil, fromRemote(err)
	}
	return &advice, nil
}

func (r remoteGate) Report(ctx context.Context, c gate.Caller, result *gate.Result) error {
	return fromRemote(r.as(c).JSON(ctx, http.MethodPost, "/v1/agent/shell/results", result, nil))
}

func (r remoteGate) Exec(ctx context.Context, c gate.Caller, cmd *gate.Command) (int, error) {
	return gate.ExecAdvised(ctx, r, c, cmd)
}
