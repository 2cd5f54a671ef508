package mcp

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A message is one JSON-RPC request or notification.
type message struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Params  jsontext.Value `json:"params"`

	params struct {
		Name      string         `json:"name"`
		URI       string         `json:"uri"`
		Arguments jsontext.Value `json:"arguments"`
		RequestID jsontext.Value `json:"requestId"`
		Meta      struct {
			Version string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	}
}

// A fault is why a message goes no further.
type fault struct {
	status int
	code   int64
	detail string
}

func malformed(code int64, format string, args ...any) *fault {
	return &fault{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// parse reads a message that can mean only one thing. It returns as much as it could read.
func parse(body []byte) (*message, *fault) {
	m := new(message)
	switch {
	case len(body) > maxMessage:
		return m, &fault{http.StatusRequestEntityTooLarge, jsonrpc.CodeInvalidRequest, fmt.Sprintf("a message may take up to %d MiB", maxMessage>>20)}
	case jsontext.Value(body).Kind() == '[':
		return m, malformed(jsonrpc.CodeInvalidRequest, "a batch is not taken; send each request by itself")
	}
	err := json.Unmarshal(body, m, json.RejectUnknownMembers(true))
	if err == nil && m.Params != nil {
		err = json.Unmarshal(m.Params, &m.params)
	}
	if err != nil {
		return m, malformed(jsonrpc.CodeInvalidRequest, "the message is not one JSON-RPC request with each key given once: %.200v", err)
	}
	return m, nil
}

// screen refuses whatever the SDK would read loosely, or refuse without a trace.
func screen(r *http.Request, body []byte, readErr error) (*message, *fault) {
	m, f := parse(body)
	if readErr != nil {
		f = malformed(jsonrpc.CodeParseError, "reading the message: %v", readErr)
	}
	return m, cmp.Or(checkOrigin(r), f, m.checkHeaders(r.Header), m.checkMethod())
}

// checkOrigin lets in no page but one from the gate's own loopback address. A
// name that matches the Host header is not enough, since DNS can rebind it.
func checkOrigin(r *http.Request) *fault {
	for _, origin := range r.Header["Origin"] {
		if origin != originOf(r) || !isLoopback(r.Host) {
			return &fault{http.StatusForbidden, jsonrpc.CodeInvalidRequest, fmt.Sprintf("a page from %.100q may not call the gate", origin)}
		}
	}
	return nil
}

func isLoopback(authority string) bool {
	host := (&url.URL{Host: authority}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// checkHeaders holds under every revision what the SDK checks under the newest.
func (m *message) checkHeaders(h http.Header) *fault {
	for name, values := range h {
		want, repeats := "", true
		switch {
		case name == "Mcp-Method":
			want = m.Method
		case name == "Mcp-Name":
			want = m.target()
		case !strings.HasPrefix(name, "Mcp-Param-"): // no tool here asks for one of those
			repeats = false
		}
		if repeats && (len(values) > 1 || values[0] != want && values[0] != wrapped(want)) {
			return malformed(sdk.CodeHeaderMismatch, "the header %.100s does not agree with the body", name)
		}
	}
	return nil
}

// target is what the header Mcp-Name repeats.
func (m *message) target() string {
	if m.Method == "resources/read" {
		return m.params.URI
	}
	return m.params.Name
}

// wrapped is the form of a value that a header cannot hold as it is.
func wrapped(value string) string {
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
}

func (m *message) checkMethod() *fault {
	switch m.Method {
	case "tools/list", "tools/call", "prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read",
		"initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen",
		"notifications/initialized", "notifications/cancelled", "notifications/roots/list_changed":
		return nil
	}
	f := &fault{http.StatusNotFound, jsonrpc.CodeMethodNotFound, fmt.Sprintf("the gate has no method %.100q", m.Method)}
	switch {
	case m.ID == nil:
		f.status = http.StatusBadRequest
	case m.params.Meta.Version == "": // to an older client, 404 means that its session has ended
		f.status = http.StatusOK
	}
	return f
}
