package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

// Credentials are what the owner enters. Secret is the token, the password or
// the OAuth client's secret.
type Credentials struct {
	Secret string
	// Email is the name to log in with, for auth: login.
	Email string
	// RefreshToken is for auth: oauth; without one, the client's own rights are used.
	RefreshToken string
}

// NeedsSecret reports whether the owner has to enter a secret for a service.
func NeedsSecret(s *policy.Service) bool { return s.Auth != "none" && s.Auth != "delegated" }

// Connected reports whether a secret is stored that fits the service as it is.
func (a Admin) Connected(s *policy.Service, user string) (bool, error) {
	row, err := a.Gate.Store.Secret(s.Name, user)
	return row != nil && row.Binding == s.Binding(), err
}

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

// Unconnected returns the services that lack the shared secret that they need.
func (a Admin) Unconnected(p *policy.Policy) (names []string, err error) {
	for _, name := range p.ServiceNames() {
		s, problem := p.Service(name)
		if problem != nil {
			return nil, problem
		}
		connected, err := a.Connected(s, "")
		if err != nil {
			return nil, err
		}
		if NeedsSecret(s) && !s.PerUser && !connected {
			names = append(names, name)
		}
	}
	return names, nil
}

// seal turns what was entered into the secret to keep: for a login, only its token.
func (a Admin) seal(ctx context.Context, s *policy.Service, user string, in Credentials) (*store.Secret, error) {
	forGit := s.Auth == "basic:x-access-token"                               // how a forge takes a token from git
	if forGit || s.Auth != "login" && !strings.HasPrefix(s.Auth, "basic:") { // a password may end in a space
		in.Secret = strings.TrimSpace(in.Secret)
	}
	if forGit || s.Auth == "bearer" { // as copied from a header; the gate adds the scheme
		in.Secret = strings.TrimPrefix(in.Secret, "Bearer ")
	}
	switch {
	case in.Secret == "" && in.RefreshToken == "":
		return nil, errors.New("the secret is empty; for a service that takes none, pass --auth none")
	case strings.ContainsFunc(in.Secret, unicode.IsControl):
		return nil, errors.New("the secret holds a line break or another control character: enter it alone, on one line")
	}
	if _, err := a.Gate.Vault.Key(); err != nil { // before a refresh token is spent
		return nil, err
	}
	secret := vault.Secret{Value: in.Secret}
	var err error
	switch {
	case s.ByConsent() && user == "":
		secret = vault.Secret{ClientSecret: in.Secret}
	case s.ByConsent(): // a token of the user's own, in place of their consent
		secret.Refresh = strings.TrimSpace(in.RefreshToken)
	case s.Auth == "login":
		var token upstream.Token
		token, err = a.Gate.Upstream.Login(ctx, gate.TargetOf(s), upstream.LoginSpec(s.Login), in.Email, in.Secret)
		secret = vault.Secret{Value: token.Access, Expires: token.Expires}
	case s.Auth == "oauth":
		secret, err = a.Gate.ExchangeOAuth(ctx, s, vault.Secret{ClientSecret: in.Secret, Refresh: strings.TrimSpace(in.RefreshToken)})
	}
	if err != nil {
		return nil, fmt.Errorf("signing in to %s: %w", s.Name, err)
	}
	return a.Gate.Vault.Seal(vault.Slot{Service: s.Name, User: user, Binding: s.Binding()}, secret)
}

func (a Admin) putSecret(tx *store.Tx, row *store.Secret) error {
	return errors.Join(tx.PutSecret(row), a.recordSecret(tx, "stored", row))
}

func (a Admin) deleteSecret(tx *store.Tx, row *store.Secret) error {
	return errors.Join(tx.DeleteSecret(row.Service, row.User), a.recordSecret(tx, "removed", row))
}

func (a Admin) recordSecret(tx *store.Tx, event string, row *store.Secret) error {
	leaf := audit.Leaf{Kind: audit.KindSecret, Event: event, By: a.By, Audience: row.Service, User: row.User}
	return audit.Record(tx, leaf, fmt.Sprintf("secret %s by %s", event, a.By), nil)
}

func (a Admin) removeSecrets(tx *store.Tx, services []string, user string) (removed bool, err error) {
	rows, err := tx.Secrets()
	if err != nil {
		return false, err
	}
	for _, row := range rows {
		if !slices.Contains(services, row.Service) || vault.IsOwn(row) || user != "" && row.User != user {
			continue
		}
		removed = true
		if err := a.deleteSecret(tx, row); err != nil {
			return false, err
		}
	}
	return removed, nil
}
