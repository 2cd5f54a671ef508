// Package toolauth lets a Go service check the tokens that a Procura gate signs
// for `auth: delegated`, and so learn for which user an agent is calling.
//
//	auth := toolauth.New("https://gate.example/.well-known/jwks.json", "shop")
//	mux.Handle("GET /orders/{id}", auth.Require("orders:read", getOrder))
//
// The handler still has to check that the record is the user's: see [From].
package toolauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
)

const (
	issuer = "procura"
	// leeway allows for clocks that differ.
	leeway = 5 * time.Second
	// keysKept is how long a key is trusted after the gate last listed it.
	keysKept = time.Minute
)

// Claims say who is behind a request.
type Claims struct {
	// User is the person for whom the agent acts, and UserIssuer who signed them in.
	User, UserIssuer string
	// Agent holds the user's grant. Actors is the acting agent, followed by those
	// that delegated to it; all but the last are names that an agent chose.
	Agent  string
	Actors []string
	Scopes []string
	// SessionID and ActionID find the request in the gate's log. TokenID is unique.
	SessionID, ActionID, TokenID string
	Expires                      time.Time
}

// A Verifier checks tokens for one service. It is safe for concurrent use.
type Verifier struct {
	// Client, if set before first use, fetches the gate's keys.
	Client *http.Client

	jwksURL, audience string

	mu      sync.Mutex
	keys    *oidc.RemoteKeySet
	fetched time.Time
}

// New returns a verifier that trusts the keys at jwksURL. audience is the
// service's name in the gate's policy.
func New(jwksURL, audience string) *Verifier {
	return &Verifier{Client: &http.Client{Timeout: 10 * time.Second}, jwksURL: jwksURL, audience: audience}
}

func (v *Verifier) keySet() *oidc.RemoteKeySet {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.fetched) > keysKept {
		v.keys, v.fetched = oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), v.Client), v.jwksURL), time.Now()
	}
	return v.keys
}

type actor struct {
	Subject string `json:"sub"`
	Actor   *actor `json:"act"`
}

// Verify returns the claims of a token that the gate signed for this service,
// and that has not expired.
func (v *Verifier) Verify(ctx context.Context, token string) (*Claims, error) {
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256, jose.RS256})
	if err != nil {
		return nil, fmt.Errorf("reading the token: %w", err)
	}
	payload, err := v.keySet().VerifySignature(ctx, token)
	if err != nil {
		return nil, fmt.Errorf("checking the token's signature: %w", err)
	}
	var in struct {
		jwt.Claims
		Actor      *actor `json:"act"`
		Client     string `json:"client_id"`
		Scope      string `json:"scope"`
		UserIssuer string `json:"user_issuer"`
		Session    string `json:"session_id"`
		Action     string `json:"action_id"`
	}
	if err := json.Unmarshal(payload, &in); err != nil {
		return nil, fmt.Errorf("reading the token's claims: %w", err)
	}
	if signed.Signatures[0].Protected.ExtraHeaders[jose.HeaderType] != "at+jwt" || in.Subject == "" || in.Expiry == nil {
		return nil, errors.New("the token is not a delegated access token")
	}
	if err := in.ValidateWithLeeway(jwt.Expected{Issuer: issuer, AnyAudience: jwt.Audience{v.audience}}, leeway); err != nil {
		return nil, err
	}
	c := &Claims{
		User: in.Subject, UserIssuer: in.UserIssuer, Agent: in.Client, Scopes: strings.Fields(in.Scope),
		SessionID: in.Session, ActionID: in.Action, TokenID: in.ID, Expires: in.Expiry.Time(),
	}
	for a := in.Actor; a != nil; a = a.Actor {
		c.Actors = append(c.Actors, a.Subject)
	}
	return c, nil
}

type contextKey struct{}

// Require passes on requests whose bearer token is valid and holds scope, and
// answers others with 401 or 403. An empty scope asks for none.
func (v *Verifier) Require(scope string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := v.Verify(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		switch {
		case err != nil:
			refuse(w, http.StatusUnauthorized, "invalid_token")
		case scope != "" && !slices.Contains(c.Scopes, scope):
			refuse(w, http.StatusForbidden, "insufficient_scope")
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), contextKey{}, c)))
		}
	})
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer error=%q", code))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "{\"error\":%q}\n", code)
}

// From returns the claims of a request that [Verifier.Require] let through, or nil.
func From(ctx context.Context) *Claims {
	c, _ := ctx.Value(contextKey{}).(*Claims)
	return c
}
