package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

func oauthSpec(s *policy.Service) upstream.OAuthSpec {
	return upstream.OAuthSpec{TokenURL: s.OAuth.TokenURL, ClientID: s.OAuth.ClientID, Scopes: s.OAuth.Scopes}
}

// ExchangeOAuth returns old with a new access token.
func (g *Gate) ExchangeOAuth(ctx context.Context, s *policy.Service, old vault.Secret) (_ vault.Secret, err error) {
	clientSecret := old.ClientSecret
	if s.ByConsent() {
		if old.Refresh == "" { // the client's own rights must not stand in for the user's
			return old, errLoginExpired
		}
		if clientSecret, err = g.clientSecret(s); err != nil {
			return old, err
		}
	}
	token, err := g.Upstream.OAuth(ctx, TargetOf(s), oauthSpec(s), clientSecret, old.Refresh)
	if err != nil {
		return old, err
	}
	return withToken(old, token), nil
}

// RedeemOAuth returns the secret that a user's consent is worth.
func (g *Gate) RedeemOAuth(ctx context.Context, s *policy.Service, code upstream.Code) (vault.Secret, error) {
	clientSecret, err := g.clientSecret(s)
	if err != nil {
		return vault.Secret{}, err
	}
	token, err := g.Upstream.Redeem(ctx, TargetOf(s), oauthSpec(s), clientSecret, code)
	return withToken(vault.Secret{}, token), err
}

// clientSecret returns what the owner entered for a service that users connect
// by consent. A public client has none.
func (g *Gate) clientSecret(s *policy.Service) (string, error) {
	shared, err := g.Vault.Open(vault.Slot{Service: s.Name, Binding: s.Binding()})
	if errors.Is(err, vault.ErrMissing) {
		return "", nil
	}
	return shared.ClientSecret, err
}

func withToken(old vault.Secret, token upstream.Token) vault.Secret {
	if !token.Expires.IsZero() { // renew it a little before the service would refuse it
		token.Expires = token.Expires.Add(-min(time.Until(token.Expires)/10, time.Minute))
	}
	return vault.Secret{Value: token.Access, Expires: token.Expires, ClientSecret: old.ClientSecret, Refresh: cmp.Or(token.Refresh, old.Refresh)}
}
