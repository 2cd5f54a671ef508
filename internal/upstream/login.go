package upstream

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/redact"
)

// A Token is what a sign-in yields.
type Token struct {
	Access  string
	ID      string    // an OpenID Connect ID token, if one came along
	Refresh string    // the refresh token to use next time, if there is one
	Expires time.Time // zero if the service did not say
}

// A LoginSpec describes a JSON endpoint that trades a password for a token.
type LoginSpec struct {
	Path          string // under the target's URL; default /login
	UserField     string // default email
	PasswordField string // default password
	TokenField    string // dotted, from the top of the reply; default token
}

// Login posts the user and password once, and returns the token in the reply.
// Errors are of type [*Error].
func (c *Client) Login(ctx context.Context, t Target, spec LoginSpec, user, password string) (Token, error) {
	filter := redact.New(password)
	resp, err := c.postLogin(ctx, t, spec, user, password, filter)
	if err != nil {
		return Token{}, scrub(filter, err)
	}
	token, err := loginToken(resp, cmp.Or(spec.TokenField, "token"), filter)
	if err != nil {
		return Token{}, scrub(filter, &Error{Sent: true, Status: resp.Status, Err: err})
	}
	return token, nil
}

func (c *Client) postLogin(ctx context.Context, t Target, spec LoginSpec, user, password string, filter *redact.Filter) (*Response, error) {
	s, err := c.newService(t.URL, roots{pem: t.CA})
	if err != nil {
		return nil, err
	}
	s.filter = filter
	body, err := json.Marshal(map[string]string{
		cmp.Or(spec.UserField, "email"):        user,
		cmp.Or(spec.PasswordField, "password"): password,
	}, json.Deterministic(true))
	if err != nil {
		return nil, errors.New("the user or the password is not valid UTF-8; enter them again")
	}
	r := Request{Method: http.MethodPost, Body: body, Write: true}
	r.Path, r.Query, _ = strings.Cut(cmp.Or(spec.Path, "/login"), "?")
	return c.exchange(ctx, s, r, maxTokenReply)
}

func loginToken(resp *Response, field string, filter *redact.Filter) (Token, error) {
	if resp.Status >= 300 {
		return Token{}, fmt.Errorf("the login was refused (%s); check the user, the password and the login path", refusal(resp.Status, resp.Body, filter))
	}
	top := fields(withoutBOM(resp.Body))
	if top == nil {
		return Token{}, errors.New("the login's reply is not a JSON object; check the login path")
	}
	parent, names := top, strings.Split(field, ".")
	for _, name := range names[:len(names)-1] {
		parent = fields(parent[name])
	}
	access := text(parent[names[len(names)-1]])
	if access == "" {
		return Token{}, fmt.Errorf("the login's reply has no token in %q; set the token field (the reply has: %s)",
			field, excerpt(strings.Join(slices.Sorted(maps.Keys(top)), ", "), filter))
	}
	for _, doc := range []object{parent, top} {
		if life := cmp.Or(seconds(doc["expires_in"]), seconds(doc["expiresIn"])); life > 0 {
			return Token{Access: access, Expires: time.Unix(time.Now().Unix()+life, 0)}, nil
		}
	}
	return Token{Access: access, Expires: jwtExpiry(access)}, nil
}

// refusal describes an error reply from a sign-in.
func refusal(status int, body []byte, filter *redact.Filter) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, excerpt(string(body), filter)))
}

// excerpt filters before it shortens, since half a secret would not be found.
func excerpt(s string, filter *redact.Filter) string {
	return fmt.Sprintf("%.200s", strings.TrimSpace(redact.Keys(filter.String(s))))
}

// seconds reads a count of seconds, quoted or not. It returns zero for one that
// no clock could hold.
func seconds(value jsontext.Value) int64 {
	n, err := strconv.ParseFloat(strings.Trim(string(value), `"`), 64)
	if err == nil && n > 0 && n < 1e11 {
		return int64(n)
	}
	return 0
}

// jwtExpiry returns a JWT's exp, or zero. The signature is not checked: the time
// only says when to sign in again.
func jwtExpiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	if exp := seconds(fields(claims)["exp"]); err == nil && exp > 0 {
		return time.Unix(exp, 0)
	}
	return time.Time{}
}
