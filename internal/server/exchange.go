package server

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/signin"
)

const (
	tokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
	tokenType     = "urn:ietf:params:oauth:token-type:"
)

// An oauthError is an error of a token endpoint (RFC 6749, 5.2).
type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *oauthError) Error() string { return e.Description }

// refuseAs gives a refusal of the gate's the code that OAuth has for it.
func refuseAs(code string, err error) error {
	if p := action.AsProblem(err); p.Code.Refusal() || p.Code == action.NotFound {
		return &oauthError{code, p.Detail}
	}
	return err
}

// exchange trades a user's token from the identity provider, with a host's key,
// for a grant (RFC 8693).
func (s *Server) exchange(w http.ResponseWriter, r *http.Request) {
	answer, err := s.exchanged(r)
	if err == nil {
		writeJSON(w, http.StatusOK, "application/json", answer)
		return
	}
	status := http.StatusBadRequest
	refusal, ok := errors.AsType[*oauthError](err)
	if !ok {
		status, refusal = http.StatusServiceUnavailable, &oauthError{"temporarily_unavailable", action.AsProblem(err).Public().Detail}
	} else if refusal.Code == "invalid_client" {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Basic realm="procura"`)
	}
	refusal.Description = strings.Map(func(c rune) rune { // to the characters that the RFC allows
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return '\''
		}
		return c
	}, refusal.Description)
	writeJSON(w, status, "application/json", refusal)
}

func (s *Server) exchanged(r *http.Request) (any, error) {
	form, err := readExchange(r)
	if err != nil {
		return nil, err
	}
	h, err := admin.HostOf(s.gate, cmp.Or(CallerOf(r).Token, form.Get("client_secret")))
	if err != nil {
		return nil, refuseAs("invalid_client", err)
	}
	settings, err := s.provider.Settings()
	if err != nil {
		return nil, refuseAs("unsupported_grant_type", err)
	}
	want := signin.Want{Door: "exchange", Audience: cmp.Or(settings.Exchange[h.Name()], settings.URL)}
	b, err := s.provider.Verify(r.Context(), settings, form.Get("subject_token"), want)
	if err != nil {
		return nil, refuseAs("invalid_request", err)
	}
	spec := grant.Spec{
		Services: form["audience"], Scopes: strings.Fields(form.Get("scope")),
		Agent: form.Get("agent"), Session: form.Get("session"), Purpose: form.Get("purpose"),
	}
	if err := spec.Check(); err != nil {
		return nil, &oauthError{"invalid_request", err.Error()}
	}
	issued, scopes, err := h.Exchange(b, spec)
	if err != nil {
		return nil, refuseAs(exchangeCode(err, spec), err)
	}
	return map[string]any{
		"access_token": issued.Token, "issued_token_type": tokenType + "access_token", "token_type": "Bearer",
		"expires_in": math.Floor(issued.Expires.Sub(s.gate.Store.Now()).Seconds()), "scope": strings.Join(scopes, " "),
		"credential_id": issued.Credential, "session_id": issued.Session, "user_id": b.User.ID,
	}, nil
}

// exchangeCode says which part of the request was too wide, if one was.
func exchangeCode(err error, spec grant.Spec) string {
	switch wide := action.AsProblem(err).Code == action.OutOfScope; {
	case wide && len(spec.Scopes) > 0:
		return "invalid_scope"
	case wide && len(spec.Services) > 0:
		return "invalid_target"
	}
	return "invalid_request"
}

// readExchange refuses what it cannot honour, rather than give a wider token.
func readExchange(r *http.Request) (url.Values, error) {
	r.Body = http.MaxBytesReader(nil, r.Body, maxJSON)
	if r.ParseForm() != nil || len(r.PostForm) == 0 {
		return nil, &oauthError{"invalid_request", "send a form of up to 256 KiB, as application/x-www-form-urlencoded"}
	}
	form := r.PostForm
	for name, values := range form {
		if len(values) > 1 && name != "audience" && name != "resource" {
			return nil, &oauthError{"invalid_request", "a parameter is given twice"}
		}
		form[name] = slices.DeleteFunc(values, func(v string) bool { return v == "" }) // the same as left out
	}
	switch {
	case form.Get("grant_type") != tokenExchange:
		return nil, &oauthError{"unsupported_grant_type", "grant_type must be " + tokenExchange}
	case form.Get("subject_token") == "" || !slices.Contains([]string{tokenType + "id_token", tokenType + "access_token", tokenType + "jwt"}, form.Get("subject_token_type")):
		return nil, &oauthError{"invalid_request", "give a subject_token, with the subject_token_type " + tokenType + "id_token, access_token or jwt"}
	case form.Get("actor_token") != "":
		return nil, &oauthError{"invalid_request", "no actor_token is taken: name the actor with agent"}
	case cmp.Or(form.Get("requested_token_type"), tokenType+"access_token") != tokenType+"access_token":
		return nil, &oauthError{"invalid_request", "only access tokens are issued"}
	case form.Get("resource") != "":
		return nil, &oauthError{"invalid_target", "no resource is taken: name services with audience"}
	}
	return form, nil
}
