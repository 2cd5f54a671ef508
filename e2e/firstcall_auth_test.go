package e2e

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func requireCredential(valid func(*http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !valid(r) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "{}")
	}
}

func TestEachKindOfKeyReachesTheService(t *testing.T) {
	t.Parallel()
	for auth, valid := range map[string]func(*http.Request) bool{
		"bearer":           func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+itemsKey },
		"header:X-Api-Key": func(r *http.Request) bool { return r.Header.Get("X-Api-Key") == itemsKey },
		"query:api_key":    func(r *http.Request) bool { return r.URL.Query().Get("api_key") == itemsKey },
		"none":             func(r *http.Request) bool { return r.Header.Get("Authorization") == "" },
		"basic:ana": func(r *http.Request) bool {
			user, password, _ := r.BasicAuth()
			return user == "ana" && password == itemsKey
		},
	} {
		t.Run(auth, func(t *testing.T) {
			home, api := testenv.Home(t), newItemsAPI(t)
			api.HandleFunc("/items", requireCredential(valid))
			home.WithStdin(itemsKey + "\n").Must(api.connectArgs("api", "--auth", auth)...)
			home.Must("get", "api", "/items?page=1")
		})
	}
}

func TestLoginKeepsOnlyItsTokenAndSaysHowToReconnect(t *testing.T) {
	t.Parallel()
	const password = "correct horse battery "
	home, api := testenv.Home(t), newItemsAPI(t)
	var session, life atomic.Int64
	token := func() string { return fmt.Sprintf("session-token-%08d", session.Load()) }
	api.HandleFunc("POST /v1/session", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != `{"login":"ana@example.com","pass":"`+password+`"}` {
			http.Error(w, string(body), http.StatusUnauthorized)
			return
		}
		session.Add(1)
		fmt.Fprintf(w, `{"data":{"jwt":%q,"expires_in":%d}}`, token(), life.Load())
	})
	api.HandleFunc("/items", requireCredential(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+token() }))
	connect := api.connectArgs("api", "--auth", "login", "--login-path", "/v1/session",
		"--user-field", "login", "--password-field", "pass", "--token-field", "data.jwt")

	r := home.WithStdin("ana@example.com\na-wrong-password\n").Run(connect...)
	if exitsWith(t, r, 1, "refused"); strings.Contains(r.Stderr, "a-wrong-password") {
		t.Errorf("the password was echoed: %s", r)
	}
	stoppedWith(t, home.Run("get", "api", "/items"), 3, action.UnknownService)

	person := home.WithStdin("ana@example.com\n" + password + "\n")
	person.Must(connect...)
	home.Must("get", "api", "/items")
	keptNowhere(t, home, password, token())

	session.Add(1) // the service ends the session
	exitsWith(t, home.Run("get", "api", "/items"), 1, "expired", "procura connect api")
	person.Must("connect", "api")
	home.Must("get", "api", "/items")

	life.Store(1) // and now it runs out by itself
	person.Must("connect", "api")
	testenv.Eventually(t, "the login to expire", func() bool {
		r = home.Run("get", "api", "/items")
		return r.Code != 0
	})
	exitsWith(t, r, 1, "expired", "procura connect api")
}

// rotatingOAuth is a token endpoint that takes each refresh token once.
type rotatingOAuth struct {
	mu             sync.Mutex
	issued, reused int
	withdrawn      bool
}

const rotatingClientSecret = "client-secret-0123456789"

func (o *rotatingOAuth) token(kind string) string {
	return fmt.Sprintf("%s-token-%08d", kind, o.issued)
}

func (o *rotatingOAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	id, secret, _ := r.BasicAuth()
	switch {
	case r.URL.Path != "/token":
		requireCredential(func(r *http.Request) bool {
			return !o.withdrawn && r.Header.Get("Authorization") == "Bearer "+o.token("access")
		})(w, r)
	case id != "my-client" || secret != rotatingClientSecret:
		http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
	case r.FormValue("grant_type") == "client_credentials":
		o.issued++
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, o.token("access"))
	case r.FormValue("refresh_token") != o.token("refresh"):
		o.reused++
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
	default:
		life := 3600
		if o.issued++; o.issued == 1 {
			life = -1 // so that every process finds it stale
		}
		o.withdrawn = false
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"expires_in":%d}`, o.token("access"), o.token("refresh"), life)
	}
}

func connectOAuth(t *testing.T, secrets string) (*testenv.Account, *rotatingOAuth) {
	home, api, server := testenv.Home(t), newItemsAPI(t), &rotatingOAuth{}
	api.Handle("/token", server)
	api.Handle("/items", server)
	home.WithStdin(secrets).Must(api.connectArgs("api", "--auth", "oauth", "--token-url", api.url+"/token", "--client-id", "my-client")...)
	return home, server
}

func TestOAuthWithClientCredentials(t *testing.T) {
	t.Parallel()
	home, _ := connectOAuth(t, rotatingClientSecret)
	home.Must("get", "api", "/items")
	keptNowhere(t, home, rotatingClientSecret, "access-token-")
}

func TestManyProcessesRefreshARotatingTokenOnce(t *testing.T) {
	t.Parallel()
	home, server := connectOAuth(t, rotatingClientSecret+"\nrefresh-token-00000000\n")
	for _, r := range allAtOnce(16, func(int) *testenv.Process { return home.Start("get", "api", "/items") }) {
		exitsWith(t, r, 0)
	}
	server.mu.Lock()
	if server.issued != 2 || server.reused != 0 {
		t.Errorf("%d tokens issued and %d reused; want one for connect, one for all the calls, and none reused", server.issued, server.reused)
	}
	server.withdrawn = true
	server.mu.Unlock()

	exitsWith(t, home.Run("get", "api", "/items"), 5, "401")
	home.Must("get", "api", "/items") // so the rotated token was stored
	keptNowhere(t, home, rotatingClientSecret, "access-token-", "refresh-token-")
}

func TestAnEchoedSecretComesOutNowhere(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t), newItemsAPI(t)
	quoted := strings.Trim(strconv.Quote(itemsKey), `"`)
	forms := []string{quoted, strings.ReplaceAll(quoted, "/", `\/`), url.QueryEscape(itemsKey), base64.RawStdEncoding.EncodeToString([]byte(itemsKey))}
	body := `{"marker":["` + strings.Join(forms, `","`) + `"]}`
	echoes := map[string]http.HandlerFunc{
		"body":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) },
		"error": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "marker "+itemsKey, http.StatusForbidden) },
		"link": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</items?marker="+url.QueryEscape(itemsKey)+`>; rel="next"`)
			fmt.Fprint(w, "{}")
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/marker?key="+url.QueryEscape(itemsKey), http.StatusFound)
		},
		"gzip": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			fmt.Fprint(zipped, body)
			zipped.Close()
		},
		"chunks": func(w http.ResponseWriter, _ *http.Request) {
			for i := range len(body) {
				fmt.Fprint(w, body[i:i+1])
				http.NewResponseController(w).Flush()
			}
		},
	}
	api.HandleFunc("/{tool}/{echo}", func(w http.ResponseWriter, r *http.Request) { echoes[r.PathValue("echo")](w, r) })
	home.Apply("version: 1\nservices:\n  api:\n    url: " + api.url + "\n    ca: " + api.ca.File + `
    tools:
      buffered: {request: 'GET /buffered/{echo}'}
      streamed: {request: 'GET /streamed/{echo}', response: stream}
      looked_up: {request: 'GET /logged/{echo}', lookup: 'GET /buffered/{echo}', log: {echo: record}}
`)
	home.WithStdin(itemsKey).Must("connect", "api")
	token := home.Must("grant", "--user", "ana", "--agent", "helper", "--service", "api", "--scope", "api:*")
	forms = append(forms, itemsKey, token)

	paths := []string{"/logged/body"}
	for echo := range echoes {
		paths = append(paths, "/buffered/"+echo, "/streamed/"+echo)
	}
	for _, path := range paths {
		r := home.WithToken(token).Run("get", "api", path)
		output := r.Stdout + r.Stderr
		if !strings.Contains(output, "marker") && !strings.Contains(output, "redirect") {
			t.Errorf("%s: the reply around the secret is missing: %s", path, r)
		}
		for _, form := range forms {
			if strings.Contains(output, form) {
				t.Errorf("%s gave away %q: %s", path, form, r)
			}
		}
	}
	keptNowhere(t, home, forms...)
}

func TestASecretDoesNotFollowItsServiceToANewURL(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	moved := home.WriteFile("moved.yaml", strings.Replace(home.Must("policy"), api.url, api.url+"/v2", 1))
	exitsWith(t, home.Run("apply", moved), 0, "procura connect api")
	stoppedWith(t, home.Run("get", "api", "/items"), 1, action.NotConnected)
	exitsWith(t, home.Run("doctor"), 1, "procura connect api")
	api.wantRequests(t)

	home.WithStdin(itemsKey).Must("connect", "api")
	home.Must("get", "api", "/items")
	home.Must("doctor")
	home.Must("disconnect", "api")
	stoppedWith(t, home.Run("get", "api", "/items"), 3, action.UnknownService)
	api.wantRequests(t, "GET /v2/items")
}
