// Package console is the door for people with a browser. It translates requests
// into the operations of package admin, within what the viewer's role allows.
//
// A sign-in is a bearer token that the page keeps in its origin's storage. It is
// never a cookie: a browser sends those to every port of a host, and sends them
// unasked. So a request that another page forges carries no authority.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var web embed.FS

const (
	maxBody = 2 << 20
	// With Trusted Types on and no policy, the browser refuses to parse any string as markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// Options say where a console is, and who may use it.
type Options struct {
	// Origin is the scheme, host and port in the browser's address bar. A request
	// for another host, or from another origin, is refused.
	Origin string
	Auth   Authenticator
	// SignInURL, if set, is where a visitor signs in. That ends with a redirect
	// to the console, with "#code=" and a code that Auth redeems.
	SignInURL string
	Version   string
	// ReleaseFeed, if set, is asked for the latest release.
	ReleaseFeed string
}

// A Console is an [http.Handler]. Its links are relative, so it can be mounted
// under a path that ends in a slash, with [http.StripPrefix].
type Console struct {
	gate    *gate.Gate
	options Options
	mux     *http.ServeMux

	// ctx ends, with Close, the work that outlasts a request.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	verifying verifying
	updates   updates
}

// New returns the console of a gate. Close it before the gate.
func New(g *gate.Gate, o Options) *Console {
	c := &Console{gate: g, options: o, mux: http.NewServeMux()}
	c.ctx, c.stop = context.WithCancel(context.Background())
	files, _ := fs.Sub(web, "web") // the name is valid
	c.mux.Handle("GET /{$}", http.FileServerFS(files))
	c.mux.Handle("GET /{file}", http.FileServerFS(files))
	c.mux.HandleFunc("GET /api/sign-in", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, map[string]string{"url": o.SignInURL}, nil)
	})
	c.mux.HandleFunc("POST /api/sign-in", c.signIn)
	c.mux.HandleFunc("DELETE /api/sign-in", func(w http.ResponseWriter, r *http.Request) {
		respond(w, nil, o.Auth.SignOut(r.Context(), tokenOf(r)))
	})
	c.add(c.routes())
	return c
}

func (c *Console) add(routes []route) {
	for _, rt := range routes {
		c.mux.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) {
			result, err := c.serve(rt, r)
			respond(w, result, err)
		})
	}
}

// Close ends the requests that wait for news, and the work in the background.
func (c *Console) Close() {
	c.stop()
	c.background.Wait()
}

// A route is open to the roles that its may accepts. One that accepts members
// keeps them to what is their own.
type route struct {
	pattern string
	may     func(Role) bool
	handle  func(*request) (any, error)
}

func (c *Console) routes() []route {
	return []route{
		{"GET /api/pulse", Role.reads, c.pulse},
		{"GET /api/approvals/{id}", Role.reads, approval},
		{"GET /api/services", Role.reads, services},
		{"GET /api/grants", Role.reads, grants},
		{"GET /api/log", Role.reads, logPage},
		{"GET /api/chart", Role.reads, chart},
		{"GET /api/trajectory", Role.reads, trajectory},

		{"GET /api/policy", Role.readsAll, policyHistory},
		{"GET /api/policy/changes", Role.readsAll, policyChanges},
		{"GET /api/webhook", Role.readsAll, webhook},
		{"GET /api/verification", Role.readsAll, c.verification},

		{"POST /api/approvals/{id}", Role.acts, answer},
		{"DELETE /api/grants/{id}", Role.acts, revoke},
		{"PUT /api/services/{name}/account", Role.acts, connectAccount},
		{"DELETE /api/services/{name}/account", Role.acts, disconnectAccount},
		{"POST /api/services/{name}/test", Role.acts, testService},

		{"PUT /api/services/{name}", Role.manages, connect},
		{"DELETE /api/services/{name}", Role.manages, disconnect},
		{"GET /api/presets", Role.manages, presets},
		{"GET /api/refusals/{id}/rule", Role.manages, draftRule},
		{"POST /api/refusals/{id}/rule", Role.manages, addRule},
		{"PUT /api/webhook", Role.manages, setWebhook},
		{"POST /api/freeze", Role.manages, freeze},
		{"POST /api/unfreeze", Role.manages, unfreeze},
		{"PUT /api/updates", Role.manages, switchUpdates},
	}
}

// ServeHTTP refuses another host, which is how DNS rebinding shows, and any
// request that the browser says another origin made, short of following a link.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	_, host, _ := strings.Cut(c.options.Origin, "://")
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	foreign := origin != "" && origin != c.options.Origin || site != "" && site != "same-origin" && r.URL.Path != "/"
	if !strings.EqualFold(r.Host, host) || foreign {
		respond(w, nil, action.Problemf(action.NotPermitted, "the console answers only its own page, at %s", c.options.Origin))
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	c.mux.ServeHTTP(w, r)
}

// A request comes from a viewer whose role lets them use its route.
type request struct {
	*http.Request
	viewer Viewer
	admin  admin.Admin
}

func (c *Console) serve(rt route, r *http.Request) (any, error) {
	viewer, err := c.options.Auth.Viewer(r.Context(), tokenOf(r))
	if err != nil {
		return nil, err
	}
	if !rt.may(viewer.Role) || viewer.User.ID == "" {
		return nil, action.Problemf(action.NotPermitted, "the role %s does not allow this", viewer.Role)
	}
	if err := c.gate.Store.Sync(); err != nil {
		return nil, action.AsProblem(err)
	}
	return rt.handle(&request{r, viewer, admin.Admin{Gate: c.gate, By: viewer.User.Name()}})
}

func tokenOf(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	var in struct {
		Code string `json:"code"`
	}
	var token string
	err := decode(r, &in)
	if err == nil {
		token, err = c.options.Auth.Redeem(r.Context(), in.Code)
	}
	respond(w, map[string]string{"token": token}, err)
}

// decode's error never quotes the body, which may hold a secret.
func decode(r *http.Request, into any) error {
	if json.UnmarshalRead(r.Body, into, json.RejectUnknownMembers(true)) != nil {
		return refusef("the request is not the JSON that this route takes, or is over %d MiB; reload the page", maxBody>>20)
	}
	return nil
}

func refusef(format string, args ...any) error {
	return action.Problemf(action.InvalidRequest, format, args...)
}

func respond(w http.ResponseWriter, result any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		problem := action.AsProblem(err)
		w.WriteHeader(problem.Status)
		result = problem
	}
	_ = json.MarshalWrite(w, result, jsontext.AllowInvalidUTF8(true)) // fails only if the browser has gone
}
