package signin

import (
	"net/http"

	"golang.org/x/oauth2"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/policy"
)

// consentPath, with a service's name, is the redirect URI to register at that
// service. Each has its own, so that one cannot be sent another's code.
const consentPath = "/signin/services/"

// Consent returns where the person at this browser connects their account to a
// service. tokenHash is their sign-in's, which must still hold when they return.
func (p *Provider) Consent(w http.ResponseWriter, tokenHash, name string) (string, error) {
	s, err := p.Settings()
	if err != nil {
		return "", err
	}
	f := flow{TokenHash: tokenHash, Service: name}
	_, service, err := p.consenting(f)
	if err != nil {
		return "", err
	}
	f.Binding = service.Binding()
	return p.leave(w, s, f, oauth2.Config{
		ClientID: service.OAuth.ClientID, Endpoint: oauth2.Endpoint{AuthURL: service.OAuth.AuthorizeURL},
		Scopes: service.OAuth.Scopes, RedirectURL: s.URL + consentPath + name,
	})
}

func (p *Provider) consenting(f flow) (*admin.Visitor, *policy.Service, error) {
	v, err := admin.Visit(p.Gate, admin.InBrowser, f.TokenHash)
	if err != nil {
		return nil, nil, err
	}
	service, err := v.ConsentService(f.Service)
	return v, service, err
}

func (p *Provider) fromService(w http.ResponseWriter, r *http.Request, s *policy.SignIn) error {
	f, err := p.arrive(w, r, s)
	if err != nil {
		return err
	}
	v, service, err := p.consenting(f)
	if err != nil {
		return err
	}
	if f.Service != r.PathValue("service") || f.Binding != service.Binding() {
		return errNoFlow()
	}
	if err := v.Consented(r.Context(), service, f.code(r, s.URL+consentPath+f.Service)); err != nil {
		return noToken(err, "procura connect "+f.Service)
	}
	http.Redirect(w, r, s.URL+policy.ConsolePath+"#/service/"+f.Service, http.StatusSeeOther)
	return nil
}
