// Package procura is the Go client of a gate that runs as a server.
//
//	c, err := procura.New(os.Getenv("PROCURA_URL"), os.Getenv("PROCURA_TOKEN"))
//	...
//	reply, err := c.Call(ctx, "shop", "get_order", []byte(`{"order":"1001"}`))
//
// When the gate itself refuses or fails, the error is a [*Problem]. A service's
// own answer, whatever its status, is a reply.
package procura

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxAnswer bounds an answer of the gate's own.
const maxAnswer = 32 << 20

// A Problem is the gate's refusal or failure (RFC 9457).
type Problem struct {
	Type   string `json:"type"`
	Status int    `json:"status"`
	// Code is for programs, such as "out_of_scope" or "approval_required".
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Next tells the agent what to do now.
	Next       string `json:"next"`
	ActionID   string `json:"action_id,omitempty"`
	ApprovalID string `json:"approval_id,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// A GrantSpec asks for a grant. A sub-agent inherits what is left out.
type GrantSpec struct {
	User string `json:"user,omitempty"`
	// Attributes describe the user. Only a host can give them.
	Attributes map[string]any `json:"attributes,omitempty"`
	Agent      string         `json:"agent,omitempty"`
	Instance   string         `json:"instance,omitempty"`
	Session    string         `json:"session,omitempty"`
	Purpose    string         `json:"purpose,omitempty"`
	Services   []string       `json:"services,omitzero"`
	Scopes     []string       `json:"scopes,omitzero"`
	Resources  []string       `json:"resources,omitzero"`
	TTLSeconds float64        `json:"ttl_seconds,omitzero"`
	Uses       int64          `json:"uses,omitzero"`
}

// A Grant is a new grant. Its token is not shown again.
type Grant struct {
	Token      string    `json:"token"`
	Credential string    `json:"credential_id"`
	Session    string    `json:"session_id"`
	Expires    time.Time `json:"expires_at"`
}

// A Client calls one gate with one token. It is safe for concurrent use.
type Client struct {
	// HTTP sends the requests. It should follow no redirect.
	HTTP *http.Client
	// Instance names this running copy of the agent in the log.
	Instance string
	// Traceparent is the W3C trace context that calls belong to, if any.
	Traceparent string
	// Waiting, if set, makes a call wait for an approval that it needs, and is
	// told when it starts to.
	Waiting func(*Problem)

	base, token string
}

// New returns a client of the gate at gateURL, which must be https unless it is
// on a loopback address.
func New(gateURL, token string) (*Client, error) {
	u, err := url.Parse(gateURL)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, errors.New("the gate's URL is not of the form https://host:port")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme != "https" && (u.Scheme != "http" || !address.IsLoopback() && u.Hostname() != "localhost") {
		return nil, fmt.Errorf("refusing to send a token to %s over %s: use https (plain http is only for a loopback address)", u.Host, u.Scheme)
	}
	direct := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &Client{HTTP: direct, base: strings.TrimRight(u.String(), "/"), token: token}, nil
}

// Do sends a request to a service. target is an escaped path with its query.
// The caller closes the reply's body.
func (c *Client) Do(ctx context.Context, service, method, target string, header http.Header, body []byte) (*http.Response, error) {
	return c.call(ctx, method, "/api/"+url.PathEscape(service)+"/"+strings.TrimPrefix(target, "/"), header, body)
}

// Call calls a tool by its name, with a JSON object of arguments. The caller
// closes the reply's body.
func (c *Client) Call(ctx context.Context, service, tool string, args []byte) (*http.Response, error) {
	return c.call(ctx, http.MethodPost, "/v1/agent/calls?"+url.Values{"service": {service}, "tool": {tool}}.Encode(), nil, args)
}

func (c *Client) call(ctx context.Context, method, route string, header http.Header, body []byte) (*http.Response, error) {
	reply, err := c.send(ctx, method, route, header, body)
	if err == nil && reply.Header.Get("Procura-Action-Id") == "" {
		return nil, c.notAGate(reply)
	}
	return reply, err
}

// Instructions returns the block for the agent's prompt, for one service or all.
func (c *Client) Instructions(ctx context.Context, service string) (string, error) {
	var out struct {
		Text string `json:"text"`
	}
	err := c.JSON(ctx, http.MethodGet, "/v1/agent/instructions?service="+url.QueryEscape(service), nil, &out)
	return out.Text, err
}

// Grant makes a narrower grant, for a sub-agent.
func (c *Client) Grant(ctx context.Context, spec GrantSpec) (g Grant, err error) {
	err = c.JSON(ctx, http.MethodPost, "/v1/agent/grants", spec, &g)
	return g, err
}

// Revoke ends a grant that was delegated from this one, with its descendants,
// and returns their ids.
func (c *Client) Revoke(ctx context.Context, id string) ([]string, error) {
	var out struct {
		Revoked []string `json:"revoked"`
	}
	err := c.JSON(ctx, http.MethodPost, "/v1/agent/revocations", map[string]string{"credential_id": id}, &out)
	return out.Revoked, err
}

// Request asks the user for more scopes or services. It returns nil once the
// grant holds them.
func (c *Client) Request(ctx context.Context, scopes, services []string, why string) error {
	return c.JSON(ctx, http.MethodPost, "/v1/agent/requests", map[string]any{"scopes": scopes, "services": services, "why": why}, nil)
}

// Note adds the agent's own words to the log. noteType is one word, or empty.
func (c *Client) Note(ctx context.Context, noteType, text string) error {
	return c.JSON(ctx, http.MethodPost, "/v1/agent/notes", map[string]string{"type": noteType, "text": text}, nil)
}

// JSON calls any route of docs/openapi.yaml that takes and gives JSON; with a
// host's key as the token, those of a host. in and out may be nil.
func (c *Client) JSON(ctx context.Context, method, route string, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in, jsontext.AllowInvalidUTF8(true)); err != nil {
			return err
		}
	}
	reply, err := c.send(ctx, method, route, http.Header{"Content-Type": {"application/json"}}, body)
	switch {
	case err != nil:
		return err
	case reply.StatusCode == http.StatusNoContent && out == nil:
		return reply.Body.Close()
	case reply.StatusCode != http.StatusOK || reply.Header.Get("Content-Type") != "application/json":
		return c.notAGate(reply)
	case out == nil:
		return reply.Body.Close()
	}
	return decode(reply, out)
}

func decode(reply *http.Response, out any) error {
	defer reply.Body.Close()
	if err := json.UnmarshalRead(io.LimitReader(reply.Body, maxAnswer), out); err != nil {
		return fmt.Errorf("reading the gate's answer: %w", err)
	}
	return nil
}

func (c *Client) notAGate(reply *http.Response) error {
	_ = reply.Body.Close()
	return fmt.Errorf("%s answered %d, and not as a Procura gate does; check the URL", c.base, reply.StatusCode)
}

// send repeats a request for which it has waited for an answer from a person.
func (c *Client) send(ctx context.Context, method, route string, header http.Header, body []byte) (*http.Response, error) {
	for {
		reply, err := c.sendOnce(ctx, method, route, header, body)
		waits, ok := errors.AsType[*Problem](err)
		if !ok || waits.Code != "approval_required" || c.Waiting == nil {
			return reply, err
		}
		c.Waiting(waits)
		var answer struct {
			Status string `json:"status"`
		}
		for answer.Status = "pending"; answer.Status == "pending"; {
			if err := c.JSON(ctx, http.MethodGet, "/v1/agent/approvals/"+url.PathEscape(waits.ApprovalID), nil, &answer); err != nil {
				return nil, err
			}
		}
		if answer.Status == "expired" {
			return nil, waits
		}
	}
}

func (c *Client) sendOnce(ctx context.Context, method, route string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+escapeLoose(route), bytes.NewReader(body))
	if err != nil {
		return nil, &Problem{
			Type: "urn:procura:problem:invalid_request", Status: http.StatusBadRequest, Code: "invalid_request",
			Detail: "the method or the path is malformed", Next: "Correct the call; a % in a path is written %25.",
		}
	}
	if header != nil {
		req.Header = header.Clone()
	}
	req.Header.Set("Authorization", "Bearer "+escapeLoose(c.token))
	if c.Traceparent != "" {
		req.Header.Set("Traceparent", escapeLoose(c.Traceparent))
	}
	if c.Instance != "" {
		req.Header.Set("Procura-Instance", c.Instance)
	}
	reply, err := c.HTTP.Do(req)
	if err != nil {
		return nil, fmt.Errorf("reaching the gate at %s: %w", c.base, errors.Unwrap(err))
	}
	if reply.Header.Get("Procura-Problem") == "" {
		return reply, nil
	}
	p := &Problem{Status: reply.StatusCode, Code: reply.Header.Get("Procura-Problem"), Detail: reply.Status}
	_ = decode(reply, p) // the answer to HEAD has no body
	return nil, p
}

// escapeLoose escapes the bytes that a URL cannot hold, and leaves the escapes
// that are there. Else net/url would decode those, and %2F would become a slash.
func escapeLoose(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
