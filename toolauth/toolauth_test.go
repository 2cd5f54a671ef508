package toolauth_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/procura/procura/toolauth"
)

func TestDamagedTokensAreRefused(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	newKey := func() jose.JSONWebKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(err)
		return jose.JSONWebKey{Key: key, KeyID: "k", Algorithm: "ES256"}
	}
	key := newKey()
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	}))
	defer gate.Close()
	handler := toolauth.New(gate.URL, "shop").Require("orders:read", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, toolauth.From(r.Context()).User)
	}))

	type claims = map[string]any
	sign := func(key jose.JSONWebKey, typ jose.ContentType, changes claims) string {
		c := claims{"iss": "procura", "aud": "shop", "sub": "ana", "scope": "orders:read", "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(c, changes)
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, new(jose.SignerOptions).WithType(typ))
		must(err)
		token, err := jwt.Signed(signer).Claims(c).Serialize()
		must(err)
		return token
	}
	for name, c := range map[string]struct {
		token string
		want  int
	}{
		"good":             {sign(key, "at+jwt", nil), 200},
		"none":             {"", 401},
		"another key":      {sign(newKey(), "at+jwt", nil), 401},
		"a shared secret":  {sign(jose.JSONWebKey{Key: make([]byte, 32), KeyID: "k", Algorithm: "HS256"}, "at+jwt", nil), 401},
		"another type":     {sign(key, "JWT", nil), 401},
		"another audience": {sign(key, "at+jwt", claims{"aud": "mail"}), 401},
		"another issuer":   {sign(key, "at+jwt", claims{"iss": "other"}), 401},
		"expired":          {sign(key, "at+jwt", claims{"exp": time.Now().Add(-10 * time.Second).Unix()}), 401},
		"no expiry":        {sign(key, "at+jwt", claims{"exp": nil}), 401},
		"no user":          {sign(key, "at+jwt", claims{"sub": ""}), 401},
		"another scope":    {sign(key, "at+jwt", claims{"scope": "orders:read-not"}), 403},
	} {
		r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+c.token)
		handler.ServeHTTP(w, r)
		if w.Code != c.want || (w.Body.String() == "ana") != (c.want == 200) {
			t.Errorf("%s: %d %s", name, w.Code, w.Body)
		}
	}
}
