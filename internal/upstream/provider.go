package upstream

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
)

// A Code is what an authorization server sent back through a person's browser,
// with what the request for it committed to.
type Code struct{ Value, RedirectURL, Verifier string }

// Redeem trades an authorization code for tokens. Errors are of type [*Error].
func (c *Client) Redeem(ctx context.Context, t Target, spec OAuthSpec, clientSecret string, code Code) (Token, error) {
	return c.token(ctx, t, spec, clientSecret, code.Value, func(ctx context.Context, style oauth2.AuthStyle) (*oauth2.Token, error) {
		config := spec.config(style, clientSecret)
		config.RedirectURL = code.RedirectURL
		return config.Exchange(ctx, code.Value, oauth2.VerifierOption(code.Verifier))
	})
}

// Documents fetches an identity provider's public documents for a library, under
// this package's limits. It trusts t.CA, and for other hosts the system too.
type Documents struct {
	Client *Client
	Target Target
}

// RoundTrip makes Documents an [http.RoundTripper].
func (d Documents) RoundTrip(req *http.Request) (*http.Response, error) {
	origin := (&url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host}).String()
	s, err := d.Client.newService(origin, roots{pem: d.Target.CA, andSystem: !sameHost(d.Target.URL, origin)})
	if err == nil {
		err = s.authenticate("none", "")
	}
	if err != nil {
		return nil, err
	}
	resp, err := d.Client.exchange(req.Context(), s, Request{Method: http.MethodGet, Path: req.URL.EscapedPath(), Query: req.URL.RawQuery}, maxTokenReply)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: resp.Status, Status: http.StatusText(resp.Status), Header: resp.Header, Body: io.NopCloser(bytes.NewReader(resp.Body))}, nil
}
