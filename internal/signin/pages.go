package signin

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

// Paths under the gate's URL.
const (
	// Start sends a browser to the provider.
	Start = "/signin/start"
	// Callback is the redirect URI to register at the provider.
	Callback    = "/signin/callback"
	machinePath = "/signin/machine"
)

// Pages returns the handler of everything under /signin/.
func (p *Provider) Pages() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request, *policy.SignIn) error{
		"GET " + Start: func(w http.ResponseWriter, r *http.Request, s *policy.SignIn) error {
			return p.toProvider(w, r, s, flow{})
		},
		"GET " + Callback:                  p.fromProvider,
		"GET " + machinePath:               askAboutMachine,
		"POST " + machinePath:              p.signMachineIn,
		"GET " + consentPath + "{service}": p.fromService,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			guard(w.Header())
			s, err := p.Settings()
			if err == nil {
				err = serve(w, r, s)
			}
			if err != nil {
				problem := action.AsProblem(err).Public()
				show(w, problem.Status, page{Title: "That did not work", Lines: []string{problem.Detail, problem.Next}})
			}
		})
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

func (p *Provider) toProvider(w http.ResponseWriter, r *http.Request, s *policy.SignIn, f flow) error {
	provider, err := p.Discover(r.Context(), s)
	if err != nil {
		return err
	}
	f.Binding = s.Binding()
	to, err := p.leave(w, s, f, oauth2.Config{ClientID: s.ClientID, Endpoint: provider.Endpoint(), Scopes: s.Scopes, RedirectURL: s.URL + Callback})
	if err == nil {
		http.Redirect(w, r, to, http.StatusSeeOther)
	}
	return err
}

func (p *Provider) fromProvider(w http.ResponseWriter, r *http.Request, s *policy.SignIn) error {
	f, err := p.arrive(w, r, s)
	if err != nil {
		return err
	}
	if f.Binding != s.Binding() {
		return errNoFlow()
	}
	token, err := p.idToken(r, s, f)
	if err != nil {
		return err
	}
	b, err := p.Verify(r.Context(), s, token, Want{Door: admin.InBrowser, Audience: s.ClientID, Nonce: f.Nonce})
	if err != nil {
		return err
	}
	if f.TokenHash == "" {
		return p.toConsole(w, r, s, b.Person)
	}
	if err := admin.AddSignIn(p.Gate, b.Person, admin.OnMachine, f.Machine, f.TokenHash); err != nil {
		return err
	}
	show(w, http.StatusOK, page{Title: "Signed in", Lines: []string{"The machine is signed in as " + b.Name + ". You can close this page."}})
	return nil
}

func (p *Provider) idToken(r *http.Request, s *policy.SignIn, f flow) (string, error) {
	provider, err := p.Discover(r.Context(), s)
	if err != nil {
		return "", err
	}
	secret, err := p.Gate.Vault.Open(admin.ProviderSlot(s))
	if errors.Is(err, vault.ErrRebound) {
		return "", action.Problemf(action.NotConnected, "the gate's secret was entered for another identity provider; the owner enters it again with `procura team secret`")
	} else if err != nil && !errors.Is(err, vault.ErrMissing) { // a public client has none
		return "", err
	}
	spec := upstream.OAuthSpec{TokenURL: provider.Endpoint().TokenURL, ClientID: s.ClientID}
	token, err := p.Gate.Upstream.Redeem(r.Context(), targetOf(s), spec, secret.ClientSecret, f.code(r, s.URL+Callback))
	return token.ID, noToken(err, "procura team secret")
}

// noToken explains the failure of a token endpoint. fix enters the client's secret.
func noToken(err error, fix string) error {
	failed, ok := errors.AsType[*upstream.Error](err)
	switch {
	case !ok:
		return err
	case failed.Status == 0:
		return unreachablef("%v", err)
	}
	problem := action.Problemf(action.UpstreamFailed, "the other side answered %d, and gave no token", failed.Status)
	problem.Next = "Start again. If it keeps happening, the owner should check the client_id, and enter its secret with `" + fix + "`."
	return problem
}

func (f flow) code(r *http.Request, redirectURL string) upstream.Code {
	return upstream.Code{Value: r.URL.Query().Get("code"), RedirectURL: redirectURL, Verifier: f.Verifier}
}

// toConsole hands the sign-in to the console's page, as a code in two halves. One
// stays in this browser, so that nobody can sign another in as themselves by a link.
func (p *Provider) toConsole(w http.ResponseWriter, r *http.Request, s *policy.SignIn, person *policy.Person) error {
	code, kept := rand.Text(), rand.Text()
	if err := admin.AddSignIn(p.Gate, person, admin.ByCode, "", grant.HashToken(code+" "+kept)); err != nil {
		return err
	}
	http.SetCookie(w, cookie(s, "code", kept))
	http.Redirect(w, r, s.URL+policy.ConsolePath+"#code="+code, http.StatusSeeOther)
	return nil
}

// Redeem trades the code that toConsole gave this browser for a token, once.
func (p *Provider) Redeem(w http.ResponseWriter, r *http.Request, code string) (token string, err error) {
	s, err := p.Settings()
	if err != nil {
		return "", err
	}
	return admin.Redeem(p.Gate, grant.HashToken(code+" "+takeCookie(w, r, s, "code")))
}

// MachineLink returns the page on which a person signs a machine in, and the code
// that it will show. The machine makes its own token, and the gate learns only the
// hash: so the link is no secret, and can be opened anywhere.
func MachineLink(gateURL, token, machine string) (link, code string) {
	hash := grant.HashToken(token)
	return gateURL + machinePath + "?" + url.Values{"key": {hash}, "name": {machine}}.Encode(), codeOf(hash)
}

func codeOf(hash string) string { return strings.ToUpper(hash[:4] + "-" + hash[4:8]) }

func machineOf(r *http.Request) (flow, error) {
	query := r.URL.Query()
	hash, err := hex.DecodeString(strings.TrimSpace(query.Get("key")))
	if err != nil || len(hash) != 32 {
		cut := action.Problemf(action.InvalidRequest, "the link is not whole")
		cut.Next = "Copy all of it from the terminal."
		return flow{}, cut
	}
	return flow{TokenHash: hex.EncodeToString(hash), Machine: redact.Visible(fmt.Sprintf("%.64s", strings.ToValidUTF8(query.Get("name"), "")))}, nil
}

// askAboutMachine stands between a link and the provider, which may let a person
// through without a question.
func askAboutMachine(w http.ResponseWriter, r *http.Request, s *policy.SignIn) error {
	f, err := machineOf(r)
	if err != nil {
		return err
	}
	show(w, http.StatusOK, page{
		Title: "Sign a machine in?", Code: codeOf(f.TokenHash), Button: "It is my terminal: sign in",
		Lines: []string{
			fmt.Sprintf("Agents on a machine that calls itself %q will act as you, for up to %.0f hours. They cannot approve anything.", f.Machine, s.Life.Hours()),
			"Go on only if you have just run procura signin yourself, and your terminal shows this code. If somebody sent you this link, close the page.",
		},
	})
	return nil
}

func (p *Provider) signMachineIn(w http.ResponseWriter, r *http.Request, s *policy.SignIn) error {
	f, err := machineOf(r)
	if err != nil {
		return err
	}
	return p.toProvider(w, r, s, f)
}
