package upstream

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestLogin(t *testing.T) {
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1900000000}`)) + ".c2ln"
	inAnHour := time.Now().Add(time.Hour)
	for _, c := range []struct {
		spec           LoginSpec
		request, reply string
		want           Token
	}{
		{LoginSpec{}, `/login {"email":"ana","password":"abc"}`, `{"token":"abc1"}`, Token{Access: "abc1"}},
		{LoginSpec{}, `/login {"email":"ana","password":"abc"}`, `{"token":"` + jwt + `"}`, Token{Access: jwt, Expires: time.Unix(1900000000, 0)}},
		{LoginSpec{"/auth?v=2", "name", "pw", "data.jwt"}, `/auth?v=2 {"name":"ana","pw":"abc"}`,
			`{"jwt":"no","data":{"jwt":"t","expires_in":"3600"}}`, Token{Access: "t", Expires: inAnHour}},
	} {
		client, target := serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if got := r.RequestURI + " " + string(body); got != c.request || r.Method != "POST" || r.Header.Get("Content-Type") != "application/json" {
				t.Errorf("the service got %s %s", r.Method, got)
			}
			fmt.Fprint(w, c.reply)
		})
		got, err := client.Login(t.Context(), target, c.spec, "ana", "abc")
		if err != nil || got.Access != c.want.Access || got.Expires.Sub(c.want.Expires).Abs() > 10*time.Minute {
			t.Errorf("from %s came %v, %v", c.reply, got, err)
		}
	}
}

func TestLoginFailures(t *testing.T) {
	for text, handler := range map[string]http.HandlerFunc{
		"refused (401 wrong: [redacted])": answer(401, "wrong: "+secret),
		"refused (403 ....":               answer(403, strings.Repeat(".", 190)+secret),
		"the reply has: jwt, user":        answer(200, `{"user":1,"jwt":"s3cret"}`),
		"not a JSON object":               answer(200, "<p>"),
		"limit of 1 MiB":                  answer(200, `{"token":"t"}`+strings.Repeat(" ", maxTokenReply)),
		"redirects are not followed":      answer(307, "", "Location", "/login"),
	} {
		c, target := serve(t, 1, handler)
		_, err := c.Login(t.Context(), target, LoginSpec{}, "ana", secret)
		wantError(t, err, true, statusOf(handler), text)
	}
}

// tokenService answers a client that signs in by header or by form, as told, and
// reports each request's grant.
func tokenService(t *testing.T, byHeader bool, reply http.HandlerFunc) (*Client, Target, OAuthSpec, chan string) {
	grants := make(chan string, 4)
	c, target := serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
		id, password, hasHeader := r.BasicAuth()
		if !hasHeader {
			id, password = r.FormValue("client_id"), url.QueryEscape(r.FormValue("client_secret"))
		}
		if hasHeader != byHeader || id != "app" || password != url.QueryEscape(secret) || r.RequestURI != "/token/?v=2" {
			answer(401, `{"error":"invalid_client"}`, "Content-Type", "application/json")(w, r)
			return
		}
		grants <- r.FormValue("grant_type") + " " + r.FormValue("scope") + r.FormValue("refresh_token")
		w.Header().Set("Content-Type", "application/json")
		reply(w, r)
	})
	return c, target, OAuthSpec{TokenURL: target.URL + "/token/?v=2", ClientID: "app", Scopes: []string{"a", "b"}}, grants
}

func TestOAuth(t *testing.T) {
	for _, c := range []struct {
		byHeader                    bool
		refresh, reply, grant, next string
	}{
		{true, "", ``, "client_credentials a b", ""},
		{false, "", ``, "client_credentials a b", ""},
		{true, "r1", `,"refresh_token":"r2"`, "refresh_token r1", "r2"},
		{false, "r1", `,"refresh_token":"r1"`, "refresh_token r1", "r1"},
		{true, "r1", ``, "refresh_token r1", "r1"},
	} {
		client, target, spec, grants := tokenService(t, c.byHeader, answer(200, `{"access_token":"t","expires_in":3600`+c.reply+`}`))
		got, err := client.OAuth(t.Context(), target, spec, secret, c.refresh)
		if err != nil || got.Access != "t" || got.Refresh != c.next || time.Until(got.Expires) < 50*time.Minute || <-grants != c.grant {
			t.Errorf("%+v gave %v, %v", c, got, err)
		}
	}
}

func TestOAuthFailureNeverRepeatsARefreshToken(t *testing.T) {
	for text, handler := range map[string]http.HandlerFunc{
		"invalid_grant":              answer(400, `{"error":"invalid_grant","error_description":"s3cret-refresh `+secret+`"}`),
		"gave no token (502":         answer(502, "<p>"),
		"missing access_token":       answer(200, `{}`),
		"limit of 1 MiB":             answer(200, `{"access_token":"t"}`+strings.Repeat(" ", maxTokenReply)),
		"redirects are not followed": answer(307, "", "Location", "/token/?v=2"),
	} {
		c, target, spec, grants := tokenService(t, true, handler)
		_, err := c.OAuth(t.Context(), target, spec, secret, "s3cret-refresh")
		if wantError(t, err, true, statusOf(handler), text); len(grants) != 1 {
			t.Errorf("%s: the refresh token was sent %d times", text, len(grants))
		}
	}
}

func statusOf(handler http.HandlerFunc) int {
	w := httptest.NewRecorder()
	handler(w, nil)
	return w.Code
}
