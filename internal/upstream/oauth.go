package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/procura/procura/internal/redact"
)

// An OAuthSpec describes an OAuth 2 client.
type OAuthSpec struct {
	TokenURL string
	ClientID string
	Scopes   []string
}

// OAuth gets an access token: with the refresh token if there is one, and else
// with the client's own credentials. A refresh token may be good for one use, so
// the caller keeps other processes out until it has stored the result. Errors
// are of type [*Error].
func (c *Client) OAuth(ctx context.Context, t Target, spec OAuthSpec, clientSecret, refreshToken string) (Token, error) {
	return c.token(ctx, t, spec, clientSecret, refreshToken, func(ctx context.Context, style oauth2.AuthStyle) (*oauth2.Token, error) {
		return spec.fetch(ctx, style, clientSecret, refreshToken)
	})
}

// token runs one request to a token endpoint. proof is what fetch offers for the token.
func (c *Client) token(ctx context.Context, t Target, spec OAuthSpec, clientSecret, proof string,
	fetch func(context.Context, oauth2.AuthStyle) (*oauth2.Token, error),
) (Token, error) {
	filter := redact.New(clientSecret, url.QueryEscape(clientSecret), proof)
	s, err := c.newService(spec.TokenURL, roots{pem: t.CA, andSystem: !sameHost(t.URL, spec.TokenURL)})
	if err != nil {
		return Token{}, scrub(filter, fmt.Errorf("the OAuth token URL: %w", err))
	}
	s.filter = filter
	endpoint := &tokenEndpoint{client: c, service: s}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: endpoint})

	// Servers differ on where the client's secret goes. Left to find out, x/oauth2
	// tries again after any failure, even one that may have spent the refresh
	// token, and a server that sees one twice revokes its successors.
	style := oauth2.AuthStyleInHeader
	if clientSecret == "" {
		style = oauth2.AuthStyleInParams
	}
	token, err := fetch(ctx, style)
	if style == oauth2.AuthStyleInHeader && clientRefused(err) {
		token, err = fetch(ctx, oauth2.AuthStyleInParams)
	}
	if err != nil {
		return Token{}, scrub(filter, endpoint.explain(err))
	}
	if token.Expiry.IsZero() {
		token.Expiry = jwtExpiry(token.AccessToken)
	}
	id, _ := token.Extra("id_token").(string)
	return Token{Access: token.AccessToken, ID: id, Refresh: token.RefreshToken, Expires: token.Expiry}, nil
}

// sameHost tells a service's own token endpoint from an identity provider's,
// which need not have its certificate from the service's CA.
func sameHost(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && first.Hostname() == second.Hostname()
}

func (spec OAuthSpec) fetch(ctx context.Context, style oauth2.AuthStyle, clientSecret, refreshToken string) (*oauth2.Token, error) {
	if refreshToken == "" {
		config := clientcredentials.Config{
			ClientID: spec.ClientID, ClientSecret: clientSecret, TokenURL: spec.TokenURL, Scopes: spec.Scopes, AuthStyle: style,
		}
		return config.Token(ctx)
	}
	return spec.config(style, clientSecret).TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
}

func (spec OAuthSpec) config(style oauth2.AuthStyle, clientSecret string) *oauth2.Config {
	return &oauth2.Config{ClientID: spec.ClientID, ClientSecret: clientSecret, Endpoint: oauth2.Endpoint{TokenURL: spec.TokenURL, AuthStyle: style}}
}

// clientRefused reports whether the server turned the request down before it
// came to the grant.
func clientRefused(err error) bool {
	e, ok := errors.AsType[*oauth2.RetrieveError](err)
	return ok && e.Response.StatusCode < 500 && e.Response.StatusCode != http.StatusTooManyRequests &&
		e.ErrorCode != "invalid_grant" && e.ErrorCode != "invalid_scope"
}

// A tokenEndpoint carries the requests of x/oauth2 under this package's limits.
type tokenEndpoint struct {
	client  *Client
	service *service
	status  int // of the last answer
}

func (e *tokenEndpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	s := *e.service
	s.path = req.URL.EscapedPath()
	if basic := req.Header.Get("Authorization"); basic != "" {
		s.header, s.credential = "Authorization", basic
	}
	resp, err := e.client.exchange(req.Context(), &s, Request{
		Method: req.Method, Query: req.URL.RawQuery, Header: req.Header,
		BodyStream: req.Body, Length: req.ContentLength, Write: true,
	}, maxTokenReply)
	if err != nil {
		return nil, err
	}
	e.status = resp.Status
	return &http.Response{StatusCode: resp.Status, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(resp.Body))}, nil
}

func (e *tokenEndpoint) explain(err error) *Error {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("%s gave no token (%s); check the client id and scopes, or enter the secret again with `procura connect`",
			e.service.base.Host, refusal(e.status, refused.Body, e.service.filter))
	} else {
		err = fmt.Errorf("getting a token from %s: %w; check the token URL", e.service.base.Host, err)
	}
	return &Error{Sent: e.status != 0, Status: e.status, Err: err}
}
