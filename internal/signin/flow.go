package signin

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// flowLife is how long a person may stay away at the provider or a service.
const flowLife = 10 * time.Minute

// A flow is a trip to an authorization server. It waits in a cookie of the browser
// that set out, encrypted, so that only that browser can end it, on any node.
type flow struct {
	State, Nonce, Verifier string
	Expires                time.Time
	// Binding names the server's settings, so that its code goes to no other.
	Binding string

	// TokenHash is that of the machine that is signing in, or of the sign-in that
	// is connecting an account to Service. With neither, the browser is signing in.
	TokenHash, Machine, Service string
}

func (p *Provider) flowKey() ([]byte, error) {
	text, err := p.Gate.Vault.Own("sign-in flows", func() (string, error) {
		key := make([]byte, 32)
		_, err := rand.Read(key)
		return hex.EncodeToString(key), err
	})
	if err != nil {
		return nil, err
	}
	return hex.DecodeString(text)
}

// cookie returns one that lasts as long as a flow. Its prefix keeps a neighbouring
// domain from planting it.
func cookie(s *policy.SignIn, name, value string) *http.Cookie {
	c := &http.Cookie{Name: "procura-" + name, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, MaxAge: int(flowLife.Seconds())}
	if c.Secure = strings.HasPrefix(s.URL, "https:"); c.Secure {
		c.Name = "__Host-" + c.Name
	}
	return c
}

// takeCookie returns a cookie's value, if there is one, and has the browser drop it.
func takeCookie(w http.ResponseWriter, r *http.Request, s *policy.SignIn, name string) string {
	gone := cookie(s, name, "")
	found, err := r.Cookie(gone.Name)
	if err != nil {
		return ""
	}
	gone.MaxAge = -1
	http.SetCookie(w, gone)
	return found.Value
}

// leave starts a flow, and returns where the browser is to go.
func (p *Provider) leave(w http.ResponseWriter, s *policy.SignIn, f flow, to oauth2.Config) (string, error) {
	f.State, f.Verifier, f.Expires = rand.Text(), oauth2.GenerateVerifier(), p.Gate.Store.Now().Add(flowLife)
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(f.Verifier)}
	if f.Service == "" {
		f.Nonce = rand.Text()
		options = append(options, oauth2.SetAuthURLParam("nonce", f.Nonce))
	}
	sealed, err := p.seal(f)
	if err != nil {
		return "", err
	}
	http.SetCookie(w, cookie(s, "flow-"+f.State, sealed)) // by state, so that each tab can have one
	return to.AuthCodeURL(f.State, options...), nil
}

func (p *Provider) seal(f flow) (string, error) {
	key, err := p.flowKey()
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(f)
	if err != nil {
		return "", err
	}
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: key}, nil)
	if err != nil {
		return "", err
	}
	sealed, err := encrypter.Encrypt(plain)
	if err != nil {
		return "", err
	}
	return sealed.CompactSerialize()
}

func errNoFlow() error {
	p := action.Problemf(action.InvalidRequest, "this was not started in this browser, or took more than %s", flowLife)
	p.Next = "Start again."
	return p
}

// arrive ends the flow that a request comes back from, and returns it.
func (p *Provider) arrive(w http.ResponseWriter, r *http.Request, s *policy.SignIn) (f flow, err error) {
	state := r.URL.Query().Get("state")
	sealed, err := jose.ParseEncryptedCompact(takeCookie(w, r, s, "flow-"+state), []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return f, errNoFlow()
	}
	key, err := p.flowKey()
	if err != nil {
		return f, err
	}
	plain, err := sealed.Decrypt(key)
	if err != nil || json.Unmarshal(plain, &f) != nil || f.State != state || !p.Gate.Store.Now().Before(f.Expires) {
		return f, errNoFlow()
	}
	if why := r.URL.Query().Get("error"); why != "" {
		refusal := action.Problemf(action.NotPermitted, "the other side gave no access: %.100q", why)
		refusal.Next = "Start again, and agree when you are asked."
		return f, refusal
	}
	return f, nil
}
