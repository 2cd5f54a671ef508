package gate

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

// An Outgoing is a checked request, with whose action it serves.
type Outgoing struct {
	upstream.Request
	Service  *policy.Service
	Chain    grant.Chain
	Scope    string
	ActionID string
	// Lookup marks the gate's own read of a record, as opposed to the action.
	Lookup bool
	// Progress is the caller's, for an MCP server.
	Progress func(action.Progress)
}

// A Sender sends a request with the service's credential. Its error is an
// [*upstream.Error], or an [*action.Problem] if it had no credential to send.
type Sender interface {
	Send(context.Context, *Outgoing) (*upstream.Response, error)
}

func (t *attempt) outgoing(service *policy.Service, r *policy.Request) *Outgoing {
	return &Outgoing{
		Request: upstream.Request{Method: r.Method, Path: r.Path, Query: r.Query, Header: t.traced(r.Header), Body: r.Body},
		Service: service, Chain: t.chain, Scope: t.in.Call.Scope, ActionID: t.id,
	}
}

// TargetOf returns where a service is, and how it takes its credential.
func TargetOf(s *policy.Service) upstream.Target {
	return upstream.Target{URL: s.URL, CA: s.CA, Auth: s.Auth}
}

// network is the real Sender, and the only code that opens a service's secret.
type network struct{ gate *Gate }

func (n network) Send(ctx context.Context, out *Outgoing) (*upstream.Response, error) {
	if out.Service.MCP != nil {
		return n.sendOffer(ctx, out)
	}
	return n.sendRequest(ctx, out)
}

func (n network) sendRequest(ctx context.Context, out *Outgoing) (*upstream.Response, error) {
	slot, err := n.slot(out)
	if err != nil {
		return nil, action.AsProblem(err)
	}
	secret, err := n.credential(ctx, out, slot)
	if err != nil {
		return nil, notConnected(slot, err)
	}
	response, err := n.gate.Upstream.Do(ctx, TargetOf(out.Service), secret, out.Request)
	if err != nil || response.Status != http.StatusUnauthorized {
		return response, err
	}
	switch out.Service.Auth {
	case "login":
		if response.Stream != nil {
			response.Stream.Close()
		}
		return nil, &upstream.Error{Sent: true, Status: response.Status, Err: notConnected(slot, errLoginExpired)}
	case "oauth":
		// The token was withdrawn early. The next call gets a new one; this one is not resent.
		_, _ = n.refresh(ctx, out.Service, slot, func(s vault.Secret) bool { return s.Value == secret })
	}
	return response, nil
}

// slot returns where the secret for this call is. A user's own comes first, and
// a per-user service never falls back to the shared one.
func (n network) slot(out *Outgoing) (vault.Slot, error) {
	slot := vault.Slot{Service: out.Service.Name, User: out.Chain[0].User.Name(), Binding: out.Service.Binding()}
	if out.Service.PerUser {
		return slot, nil
	}
	own, err := n.gate.Store.Secret(slot.Service, slot.User)
	if own == nil {
		slot.User = ""
	}
	return slot, err
}

var errLoginExpired = errors.New("the login has expired")

func (n network) credential(ctx context.Context, out *Outgoing, slot vault.Slot) (string, error) {
	expired := func(s vault.Secret) bool {
		return s.Value == "" || !s.Expires.IsZero() && !n.gate.Store.Now().Before(s.Expires)
	}
	switch out.Service.Auth {
	case "none":
		return "", nil
	case "delegated":
		return n.gate.delegatedToken(out)
	case "oauth":
		return n.refresh(ctx, out.Service, slot, expired)
	}
	secret, err := n.gate.Vault.Open(slot)
	if err == nil && expired(secret) {
		err = errLoginExpired
	}
	return secret.Value, err
}

// refresh returns an OAuth access token, a new one if the stored one is stale.
func (n network) refresh(ctx context.Context, s *policy.Service, slot vault.Slot, stale func(vault.Secret) bool) (string, error) {
	secret, err := n.gate.Vault.Fresh(ctx, slot, stale, func(old vault.Secret) (vault.Secret, error) {
		// A rotated refresh token must be stored even if the caller has gone.
		return n.gate.ExchangeOAuth(context.WithoutCancel(ctx), s, old)
	})
	return secret.Value, err
}

// notConnected says how the owner can supply a secret that is missing or spent.
func notConnected(slot vault.Slot, err error) *action.Problem {
	_, refused := errors.AsType[*upstream.Error](err)
	if !refused && !errors.Is(err, vault.ErrMissing) && !errors.Is(err, vault.ErrRebound) && !errors.Is(err, errLoginExpired) {
		return action.AsProblem(err)
	}
	if strings.HasPrefix(slot.User, grant.PersonPrefix) {
		return action.Problemf(action.NotConnected, "%s is not connected: %v; the user can connect their account under Services in the gate's console", slot.Service, err)
	}
	command := "procura connect " + slot.Service
	if slot.User != "" {
		command += " --user " + slot.User
	}
	return action.Problemf(action.NotConnected, "%s is not connected: %v; the owner can connect it with `%s`", slot.Service, err, command)
}
