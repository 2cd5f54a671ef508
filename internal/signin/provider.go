// Package signin lets people in by the team's OpenID Connect provider. It has the
// one verifier of the provider's tokens, and the pages that send a browser there
// and back. What claims mean is the policy's business, and what a person may then
// do is package admin's. A node keeps nothing but the provider's public documents.
package signin

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
)

const (
	maxToken = 64 << 10
	// clockSkew is how far the provider's clock may be ahead.
	clockSkew = time.Minute
	// keepDocuments bounds how long a key that the provider has withdrawn is trusted.
	keepDocuments = 10 * time.Minute
)

// A Provider is whichever one the policy in force names.
type Provider struct {
	Gate *gate.Gate

	known    atomic.Pointer[discovered]
	fetching singleflight.Group
}

type discovered struct {
	*oidc.Provider
	binding string
	at      time.Time
}

// Settings returns the policy's sign_in.
func (p *Provider) Settings() (*policy.SignIn, error) {
	if err := p.Gate.Store.Sync(); err != nil {
		return nil, err
	}
	current, err := p.Gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	if current.SignIn == nil {
		off := action.Problemf(action.NotFound, "this gate's policy has no `sign_in`")
		off.Next = "The owner can name an identity provider there: see docs/teams.md."
		return nil, off
	}
	return current.SignIn, nil
}

func targetOf(s *policy.SignIn) upstream.Target { return upstream.Target{URL: s.Issuer, CA: s.CA} }

// Discover returns the provider's endpoints and keys.
func (p *Provider) Discover(ctx context.Context, s *policy.SignIn) (*oidc.Provider, error) {
	binding, now := s.Binding(), p.Gate.Store.Now()
	if d := p.known.Load(); d != nil && d.binding == binding && now.Sub(d.at) < keepDocuments {
		return d.Provider, nil
	}
	found, err, _ := p.fetching.Do(binding, func() (any, error) {
		documents := upstream.Documents{Client: p.Gate.Upstream, Target: targetOf(s)}
		client := &http.Client{Transport: sparing{documents, rate.NewLimiter(1, 10)}}
		found, err := oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), client), s.Issuer)
		if err == nil {
			p.known.Store(&discovered{found, binding, now})
		}
		return found, err
	})
	if err != nil {
		return nil, unreachablef("reading the configuration of the identity provider %s: %.300s", s.Issuer, err)
	}
	return found.(*oidc.Provider), nil
}

// sparing keeps strangers from flooding the provider by way of the gate: each
// signature that does not verify makes go-oidc fetch the keys again.
type sparing struct {
	next  http.RoundTripper
	limit *rate.Limiter
}

func (s sparing) RoundTrip(r *http.Request) (*http.Response, error) {
	if !s.limit.Allow() {
		return nil, errors.New("they were fetched a moment ago")
	}
	return s.next.RoundTrip(r)
}

// A Want is what a token must have been made for.
type Want struct {
	// Door names the way in, for the log.
	Door     string
	Audience string
	// Nonce is set if the gate itself asked for the token.
	Nonce string
}

// Verify returns the person whom a token of the provider stands for. Every way in
// goes through it. A refusal is logged, and never repeats the token.
func (p *Provider) Verify(ctx context.Context, s *policy.SignIn, token string, want Want) (admin.Bearer, error) {
	b, err := p.verify(ctx, s, token, want)
	return b, p.Gate.Refused(audit.Leaf{Kind: audit.KindSignIn, Event: "refused", Door: want.Door}, err)
}

func (p *Provider) verify(ctx context.Context, s *policy.SignIn, raw string, want Want) (b admin.Bearer, err error) {
	if len(raw) > maxToken {
		return b, refusef("it is larger than %d KiB", maxToken>>10)
	}
	provider, err := p.Discover(ctx, s)
	if err != nil {
		return b, err
	}
	now := p.Gate.Store.Now()
	token, err := provider.Verifier(&oidc.Config{
		ClientID: want.Audience,
		Now:      func() time.Time { return now },
		// Never none or HMAC, whatever the provider offers.
		SupportedSigningAlgs: []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA},
	}).Verify(ctx, raw)
	switch {
	case err != nil:
		return b, refusef("%.300s", err)
	case now.Sub(token.IssuedAt) > s.TokenAge:
		return b, refusef("it does not say that it was issued in the last %s (sign_in.token_age)", s.TokenAge)
	case token.IssuedAt.Sub(now) > clockSkew:
		return b, refusef("it was issued in the future; check the clocks")
	case want.Nonce != "" && token.Nonce != want.Nonce:
		return b, refusef("it was made for another sign-in")
	}
	var claims jsontext.Value
	if err := token.Claims(&claims); err != nil || !claims.IsValid() { // such as two subjects
		return b, refusef("its claims are ambiguous")
	}
	current, err := p.Gate.Store.Policy()
	if err != nil {
		return b, err
	}
	b.Issued = token.IssuedAt
	b.Person, err = current.PersonOf(s.Issuer, claims, now)
	return b, err
}

func refusef(format string, args ...any) error {
	p := action.Problemf(action.InvalidToken, "the identity provider's token is refused: "+format, args...)
	p.Next = "Sign in with the identity provider again."
	return p
}

func unreachablef(format string, args ...any) error {
	p := action.Problemf(action.UpstreamFailed, format, args...)
	p.Next = "Try again. If it keeps happening, the owner should check the address and the ca in the policy."
	return p
}
