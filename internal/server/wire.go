package server

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
)

// maxJSON bounds the body of a request that is not a call to a service.
const maxJSON = 256 << 10

// ownHeaders starts the names of the gate's headers. A service's are dropped.
const ownHeaders = "Procura-"

type localUserKey struct{}

// AsLocalUser returns the request with a [gate.Caller.LocalUser]. Nothing that
// is sent over the wire can set one.
func AsLocalUser(r *http.Request, user string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), localUserKey{}, user))
}

// CallerOf returns who a request comes from. The token may be wherever an SDK
// puts its key.
func CallerOf(r *http.Request) gate.Caller {
	c := gate.Caller{Instance: r.Header.Get("Procura-Instance"), Traceparent: r.Header.Get("Traceparent")}
	c.LocalUser, _ = r.Context().Value(localUserKey{}).(string)
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "token") {
		c.Token = strings.TrimSpace(token)
	} else if user, password, ok := r.BasicAuth(); ok {
		c.Token = cmp.Or(password, user)
	} else {
		c.Token = cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), r.Header.Get("Api-Key"))
	}
	return c
}

// WriteProblem answers with a refusal or a failure of the gate's own. Only such
// an answer has the header Procura-Problem.
func WriteProblem(w http.ResponseWriter, err error) {
	p, h := action.AsProblem(err).Public(), w.Header()
	h.Set("Procura-Problem", string(p.Code))
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Bearer realm="procura"`)
	case http.StatusTooManyRequests:
		h.Set("Retry-After", "1")
	case http.StatusBadGateway:
		h.Set("X-Should-Retry", "false") // some SDKs would send a write again
	}
	writeJSON(w, p.Status, "application/problem+json", p)
}

func writeJSON(w http.ResponseWriter, status int, mediaType string, value any) {
	body, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true))
	if err != nil {
		WriteProblem(w, err)
		return
	}
	h := w.Header()
	h.Set("Content-Type", mediaType)
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(status)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(drainTimeout)) // net/http first drains a body that nobody read
	_, _ = flushing{w, control}.Write(append(body, '\n'))     // the caller has gone
}

// WriteReply passes a service's answer on, and closes it. A stream that fails
// aborts the connection, so that a part never passes for the whole.
func WriteReply(w http.ResponseWriter, reply *gate.Reply) {
	h := w.Header()
	h["Content-Type"] = nil // so that none is guessed
	for name, values := range reply.Header {
		if !strings.HasPrefix(name, ownHeaders) {
			h[name] = values
		}
	}
	h["Procura-Action-Id"] = []string{reply.ActionID}
	h["Procura-Service-Url"] = []string{reply.ServiceURL}
	out := flushing{w, http.NewResponseController(w)}
	if reply.Stream == nil {
		if len(reply.Body) > 0 {
			h["Content-Length"] = []string{strconv.Itoa(len(reply.Body))}
		}
		w.WriteHeader(reply.Status)
		_, _ = out.Write(reply.Body) // the caller has gone
		return
	}
	defer reply.Stream.Close()
	h["Procura-Stream"] = []string{"true"}
	h["Content-Security-Policy"] = []string{"sandbox"} // a page from a service must not run as the gate's own
	w.WriteHeader(reply.Status)
	_, _ = out.Write(nil) // the headers do not wait for the first event
	if _, err := io.Copy(out, reply.Stream); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// flushing sends each write at once, and gives up on a caller who stops reading.
type flushing struct {
	w       io.Writer
	control *http.ResponseController
}

func (f flushing) Write(b []byte) (int, error) {
	_ = f.control.SetWriteDeadline(time.Now().Add(stallTimeout)) // not every writer has deadlines
	n, err := f.w.Write(b)
	if err == nil {
		err = f.control.Flush()
	}
	_ = f.control.SetWriteDeadline(time.Time{})
	return n, err
}

// BodyOf returns the request's body, whose reads give up on a caller who stalls.
// The first deadline also bounds net/http's draining of a body that nobody read.
func BodyOf(w http.ResponseWriter, r *http.Request) io.ReadCloser {
	if r.ContentLength == 0 {
		return r.Body
	}
	b := &timedBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
	if b.onlyInRead = r.ProtoMajor > 1; !b.onlyInRead {
		_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	return b
}

type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
	ended   bool // from then on, a deadline would end the call itself
	// onlyInRead is for HTTP/2, where a deadline ends the body even while nobody
	// reads it, as when the request waits for an approval.
	onlyInRead bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	if !b.ended {
		_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	n, err := b.ReadCloser.Read(p)
	if b.onlyInRead && !b.ended {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	b.ended = err != nil
	return n, err
}

// readBody returns a body of at most limit bytes.
func readBody(r *http.Request, limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, limit))
	if err != nil {
		return nil, malformed("reading a body of up to %d KiB: %v", limit>>10, err)
	}
	return body, nil
}

// readJSON decodes the body. An unknown member is refused, since a misspelt
// limit would otherwise be no limit.
func readJSON(r *http.Request, into any) error {
	body, err := readBody(r, maxJSON)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), into, json.RejectUnknownMembers(true)); err != nil {
		return malformed("the body is not what this route takes: %v", err)
	}
	return nil
}

func malformed(format string, args ...any) *action.Problem {
	p := action.Problemf(action.InvalidRequest, format, args...)
	p.Status, p.Next = http.StatusBadRequest, "Correct the request; docs/openapi.yaml describes each route."
	return p
}
