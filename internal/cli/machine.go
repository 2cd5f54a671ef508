package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/procura/procura"
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/vault"
)

const (
	// teamSetting holds the URL of the gate that a home is signed in to.
	teamSetting = "team gate"
	teamTimeout = 15 * time.Second
)

// A machine is a home that is signed in to a team's gate. Its slot in the vault
// holds the sign-in as Refresh, and as Value the token of the short grant that
// the agent's commands share. The sign-in is sent nowhere but to /v1/sign-in.
type machine struct {
	home *gate.Gate
	url  string
}

// machine returns nil unless the home is signed in, and no variable names another
// gate or another caller.
func (a *app) machine() (*machine, error) {
	_, remote := gateURL()
	if _, set := token(); set || remote {
		return nil, nil
	}
	home, err := a.gate()
	if err != nil {
		return nil, err
	}
	url, err := home.Store.Setting(teamSetting)
	if err != nil || url == "" {
		return nil, err
	}
	return &machine{home, url}, nil
}

func (m *machine) slot() vault.Slot { return vault.Slot{Service: "procura:team", Binding: m.url} }

// A signIn calls the routes of one machine's sign-in.
type signIn struct{ url, token string }

func (m *machine) signIn() (signIn, error) {
	secret, err := m.home.Vault.Open(m.slot())
	return signIn{m.url, secret.Refresh}, err
}

func (s signIn) call(method, route string, in, out any) error {
	client, err := procura.New(s.url, s.token)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), teamTimeout)
	defer cancel()
	return fromRemote(client.JSON(ctx, method, "/v1/sign-in"+route, in, out))
}

func (s signIn) grant(spec grant.Spec) (issued gate.Issued, err error) {
	err = s.call(http.MethodPost, "/grants", wireSpec(spec), &issued)
	return issued, err
}

func (s signIn) renew(token string) error {
	return s.call(http.MethodPost, "/renewals", map[string]string{"token": token}, nil)
}

func hasCode(err error, code action.Code) bool {
	p, ok := errors.AsType[*action.Problem](err)
	return ok && p.Code == code
}

func (s signIn) sustain(ctx context.Context, token string, expires time.Time) {
	gate.Sustain(ctx, expires, grant.DefaultLife, func() error { return s.renew(token) })
}

// gate returns the team's gate, under the grant of the agent's commands. That is
// kept in force for as long as this process lives.
func (m *machine) gate() (agentGate, error) {
	runsOut := func(s vault.Secret) bool { return time.Until(s.Expires) < grant.DefaultLife/2 }
	secret, err := m.home.Vault.Fresh(context.Background(), m.slot(), runsOut, m.refresh)
	if err != nil {
		return nil, fmt.Errorf("this machine is signed in to %s: %w", m.url, err)
	}
	go signIn{m.url, secret.Refresh}.sustain(context.Background(), secret.Value, secret.Expires)
	return remoteAt(m.url, secret.Value)
}

// refresh tries the old grant first, even after a pause: one that was revoked
// must not be replaced.
func (m *machine) refresh(old vault.Secret) (vault.Secret, error) {
	s, next := signIn{m.url, old.Refresh}, old
	next.Expires = time.Now().Add(grant.DefaultLife)
	if old.Value != "" {
		if err := s.renew(old.Value); !hasCode(err, action.NotFound) && (err != nil || time.Since(old.Expires) < gate.Idle) {
			return next, err
		}
	}
	issued, err := s.grant(grant.Spec{})
	next.Value = issued.Token
	return next, err
}

// issue makes the grant of one `procura run`, and keeps it in force until revoke is called.
func (m *machine) issue(spec grant.Spec) (issued gate.Issued, revoke func() error, err error) {
	s, err := m.signIn()
	if err != nil {
		return issued, nil, err
	}
	if issued, err = s.grant(spec); err != nil {
		return issued, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go s.sustain(ctx, issued.Token, time.Now().Add(cmp.Or(spec.Life, grant.DefaultLife)))
	return issued, func() error {
		cancel()
		if err := m.revoke(issued.Credential); !hasCode(err, action.InvalidToken) { // or it ended with the sign-in
			return err
		}
		return nil
	}, nil
}

// revoke ends a grant that this machine's sign-in started.
func (m *machine) revoke(id string) error {
	s, err := m.signIn()
	if err != nil {
		return err
	}
	return s.call(http.MethodPost, "/revocations", map[string]string{"credential_id": id}, nil)
}
