package console

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/signin"
	"github.com/procura/procura/internal/store"
)

// A Team is the console of a server, at [policy.ConsolePath], for the users of its
// identity provider. It follows the policy's `sign_in`, and is closed without one.
type Team struct {
	Provider *signin.Provider
	Version  string

	mu       sync.Mutex
	byOrigin map[string]*Console
}

// A browser rides in a request's context, for the two steps that involve a cookie.
// No cookie carries authority: each only ties a redirect to the browser that it is for.
type (
	browser struct {
		w http.ResponseWriter
		r *http.Request
	}
	browserKey struct{}
)

func (t *Team) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, err := t.Provider.Settings()
	if err != nil {
		respond(w, nil, action.AsProblem(err).Public())
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), browserKey{}, browser{w, r}))
	http.StripPrefix(strings.TrimSuffix(policy.ConsolePath, "/"), t.at(s.URL)).ServeHTTP(w, r)
}

func (t *Team) at(origin string) *Console {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.byOrigin[origin]; c != nil {
		return c
	}
	c := New(t.Provider.Gate, Options{Origin: origin, Auth: t, SignInURL: signin.Start, Version: t.Version})
	c.add([]route{
		{"POST /api/services/{name}/consent", Role.acts, t.consent},
		{"GET /api/people", Role.readsAll, func(r *request) (any, error) { return r.admin.SignIns() }},
		{"POST /api/people/revoke", Role.manages, revokePerson},
	})
	if t.byOrigin == nil {
		t.byOrigin = map[string]*Console{}
	}
	t.byOrigin[origin] = c
	return c
}

// Close is [Console.Close].
func (t *Team) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.byOrigin {
		c.Close()
	}
}

// Redeem implements [Authenticator].
func (t *Team) Redeem(ctx context.Context, code string) (string, error) {
	b := ctx.Value(browserKey{}).(browser)
	token, err := t.Provider.Redeem(b.w, b.r, code)
	if err != nil {
		return "", action.AsProblem(err).Public()
	}
	return token, nil
}

// Viewer implements [Authenticator].
func (t *Team) Viewer(_ context.Context, token string) (Viewer, error) {
	v, err := admin.Visit(t.Provider.Gate, admin.InBrowser, grant.HashToken(token))
	if err != nil {
		if p := action.AsProblem(err); p.Code == action.NotPermitted { // the policy has changed
			err = action.Problemf(action.InvalidToken, "%s", p.Detail)
		}
		return Viewer{}, action.AsProblem(err).Public()
	}
	return Viewer{User: v.User, Name: v.Name, Role: Role(v.Rank), Roles: v.Roles}, nil
}

// SignOut implements [Authenticator].
func (t *Team) SignOut(_ context.Context, token string) error {
	v, err := admin.Visit(t.Provider.Gate, admin.InBrowser, grant.HashToken(token))
	if err != nil {
		return action.AsProblem(err).Public()
	}
	return v.SignOut()
}

func (t *Team) consent(r *request) (any, error) {
	url, err := t.Provider.Consent(r.Context().Value(browserKey{}).(browser).w, grant.HashToken(tokenOf(r.Request)), r.PathValue("name"))
	return map[string]string{"url": url}, err
}

// revokePerson ends a person's sign-ins and grants.
func revokePerson(r *request) (any, error) {
	var in struct {
		User string `json:"user_id"`
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	revoked, err := r.admin.Revoke(store.Selector{User: in.User})
	return map[string]int{"revoked": len(revoked)}, err
}
