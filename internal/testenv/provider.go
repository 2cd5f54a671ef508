package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
)

// Claims are those of a token. A nil value takes one of the usual claims out.
type Claims map[string]any

// An Issuer is an OpenID Connect provider on loopback that signs whatever a test
// likes. It asks no questions: the query parameter `claims`, in JSON, says who has
// signed in. It checks PKCE, and offers the algorithms that nobody should take.
type Issuer struct {
	URL string
	Key jose.SigningKey
	// KeyFetches counts the requests for its keys.
	KeyFetches atomic.Int64

	t     testing.TB
	codes sync.Map // code → the query that asked for it
}

// SharedSecret is an HMAC key that an [Issuer] publishes among its keys.
const SharedSecret = "a secret that anybody can read from the key set"

// NewIssuer starts one for the length of the test.
func NewIssuer(t testing.TB) *Issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	i := &Issuer{t: t, Key: jose.SigningKey{Algorithm: jose.ES256, Key: key}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		i.answer(w, Claims{
			"issuer": i.URL, "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token", "jwks_uri": i.URL + "/keys",
			"id_token_signing_alg_values_supported": []string{"ES256", "HS256", "none"},
		})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		i.KeyFetches.Add(1)
		i.answer(w, Claims{"keys": []jose.JSONWebKey{{Key: key.Public()}, {Key: []byte(SharedSecret)}}})
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		code, query := rand.Text(), r.URL.Query()
		i.codes.Store(code, query)
		http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": query["state"]}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("POST /token", i.redeem)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

func (i *Issuer) answer(w http.ResponseWriter, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.MarshalWrite(w, body); err != nil {
		i.t.Log(err)
	}
}

func (i *Issuer) redeem(w http.ResponseWriter, r *http.Request) {
	if kind := r.FormValue("grant_type"); kind != "authorization_code" { // the token tells how it was obtained
		_, secret, _ := r.BasicAuth()
		i.answer(w, Claims{"access_token": kind + "/" + r.FormValue("refresh_token") + "/" + secret, "token_type": "Bearer"})
		return
	}
	found, _ := i.codes.LoadAndDelete(r.FormValue("code"))
	asked, _ := found.(url.Values)
	claims := Claims{"aud": asked.Get("client_id"), "nonce": asked.Get("nonce")}
	if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) || json.Unmarshal([]byte(asked.Get("claims")), &claims) != nil {
		http.Error(w, "invalid_grant", http.StatusBadRequest)
		return
	}
	i.answer(w, Claims{
		"access_token": "access-of-" + claims["sub"].(string), "token_type": "Bearer", "expires_in": 3600,
		"id_token": i.Token(claims), "refresh_token": claims["refresh_token"],
	})
}

// Token returns a token that is new, and good for an hour, unless claims say otherwise.
func (i *Issuer) Token(claims Claims) string { return i.Sign(i.Key, claims) }

// Sign is Token with any key.
func (i *Issuer) Sign(key jose.SigningKey, claims Claims) string {
	all := Claims{"iss": i.URL, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(all)
	check(i.t, err)
	signer, err := jose.NewSigner(key, nil)
	check(i.t, err)
	signed, err := signer.Sign(payload)
	check(i.t, err)
	token, err := signed.CompactSerialize()
	check(i.t, err)
	return token
}
