package console

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const (
	origin     = "http://127.0.0.1:7418"
	testPolicy = `version: 1
services:
  api:
    url: %[1]s
    auth: none
    tools:
      items: {request: "GET /items?limit", query: [page]} # kept
      item: {request: "GET /items/{id}", when: {low: 'args.id == "1"'}}
      add: {request: POST /items}
      pay: {request: POST /pay, approver: '"ben"'}
  mail:
    url: %[1]s/mail
    per_user: true
    tools:
      inbox: {request: GET /inbox}
`
)

// byToken takes a token such as "member ana" at its word.
type byToken struct{ Authenticator }

func (byToken) Viewer(_ context.Context, token string) (Viewer, error) {
	role, name, ok := strings.Cut(token, " ")
	if !ok {
		return Viewer{}, action.Problemf(action.InvalidToken, "no sign-in")
	}
	return Viewer{User: grant.User{Issuer: "company", ID: name}, Role: Role(role)}, nil
}

type rig struct {
	*Console
	t     *testing.T
	owner admin.Admin
	dir   string
}

func newRig(t *testing.T, o Options) *rig {
	t.Parallel()
	dir := t.TempDir()
	g, err := gate.Open(store.Options{Dir: dir, Throwaway: true}, vault.Keys{File: filepath.Join(t.TempDir(), "key")})
	must(t, err)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	}))
	if o.Origin = origin; o.Auth == nil {
		o.Auth = byToken{}
	}
	r := &rig{New(g, o), t, admin.Admin{Gate: g, By: "owner"}, dir}
	t.Cleanup(func() {
		r.Close()
		service.Close()
		must(t, g.Close())
	})
	p, err := policy.Parse("policy", fmt.Appendf(nil, testPolicy, service.URL), nil)
	must(t, err)
	_, err = r.owner.Apply(p, false)
	must(t, err)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// send makes a request such as "GET /api/pulse". Headers come as name and value.
func (r *rig) send(token, request, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	req := httptest.NewRequestWithContext(r.t.Context(), method, origin+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

// want requires a status, and returns the body.
func (r *rig) want(status int, token, request, body string) string {
	r.t.Helper()
	w := r.send(token, request, body)
	if w.Code != status {
		r.t.Fatalf("%s as %q: %d %s, want %d", request, token, w.Code, w.Body, status)
	}
	return w.Body.String()
}

func read[T any](r *rig, token, request string) (value T) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.want(http.StatusOK, token, request, "")), &value))
	return value
}

func (r *rig) grant(issuer, user string) gate.Issued {
	issued, err := r.owner.Grant(grant.Spec{User: grant.User{Issuer: issuer, ID: user}, Agent: "helper"}, "")
	must(r.t, err)
	return issued
}

// call makes an agent's request such as "GET /items?page=1", and returns its problem, if any.
func (r *rig) call(as gate.Issued, request string) *action.Problem {
	a := &action.Action{Kind: action.HTTP, Door: "cli", Service: "api"}
	a.Method, a.Path, _ = strings.Cut(request, " ")
	a.Path, a.Query, _ = strings.Cut(a.Path, "?")
	if _, err := r.gate.Do(r.t.Context(), gate.Caller{Token: as.Token}, a); err != nil {
		return action.AsProblem(err)
	}
	return nil
}

// ask leaves an approval pending, and returns the request and body that approve it.
func (r *rig) ask(as gate.Issued, request string) (id, yes string) {
	a, err := r.owner.Approval(r.call(as, request).ApprovalID)
	must(r.t, err)
	return a.ID, fmt.Sprintf(`{"digest":%q,"approve":true}`, a.Digest)
}
