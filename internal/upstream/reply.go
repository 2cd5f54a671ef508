package upstream

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/procura/procura/internal/redact"
)

// checkHead refuses a reply that cannot be passed on, and removes the headers
// that are not for the caller. It reports whether the body is gzipped.
func checkHead(raw *http.Response, filter *redact.Filter) (gzipped bool, err error) {
	h, status := raw.Header, raw.StatusCode
	if status < 200 {
		return false, fmt.Errorf("the service answered %d to switch protocols, which is not supported", status)
	}
	if status/100 == 3 && status != http.StatusNotModified {
		// A redirect's query is often a credential of its own.
		place, _, _ := strings.Cut(filter.String(h.Get("Location")), "?")
		return false, fmt.Errorf("the service redirects (%d) to %.200q, and redirects are not followed; call that place, or correct the service's url", status, redact.Keys(place))
	}
	encoding := strings.Join(h["Content-Encoding"], ", ")
	dropPrivate(h)
	switch {
	case encoding == "", strings.EqualFold(encoding, "identity"), !hasBody(raw):
		return false, nil
	case strings.EqualFold(encoding, "gzip"), strings.EqualFold(encoding, "x-gzip"):
		return true, nil
	}
	return false, fmt.Errorf("the reply is encoded as %q, which was not asked for and cannot be checked for secrets", encoding)
}

func dropPrivate(h http.Header) {
	dropHopByHop(h)
	for _, name := range [...]string{"Set-Cookie", "Set-Cookie2", "Alt-Svc", "Content-Encoding"} {
		delete(h, name)
	}
}

func hasBody(raw *http.Response) bool {
	return raw.Request.Method != http.MethodHead && raw.ContentLength != 0 &&
		raw.StatusCode != http.StatusNoContent && raw.StatusCode != http.StatusNotModified
}

// gzipReaders saves the 40 KiB that each new reader allocates.
var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// readBody returns the whole body or an error, never a part of it.
func readBody(raw *http.Response, gzipped bool, limit int) ([]byte, error) {
	if !hasBody(raw) {
		return nil, nil
	}
	delete(raw.Header, "Content-Length")
	if raw.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	if !gzipped && raw.ContentLength > 0 {
		body := make([]byte, raw.ContentLength)
		_, err := io.ReadFull(raw.Body, body)
		return body, err
	}
	var source io.Reader = raw.Body
	if gzipped {
		unzip := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(unzip)
		if err := unzip.Reset(source); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		source = unzip
	}
	body, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	if len(body) > limit {
		return nil, tooLarge(limit)
	}
	return body, err
}

func tooLarge(limit int) error {
	if limit == maxTokenReply {
		return fmt.Errorf("the reply is over the limit of %d MiB for a sign-in; check its path", limit>>20)
	}
	return fmt.Errorf("the reply is over the limit of %d MiB; ask for a smaller page, or give the tool `response: stream`", limit>>20)
}

// checkBody returns a buffered body, filtered, if it may go to the caller. An
// error page may be of any type, since it is often all that explains a 401.
func checkBody(resp *Response, filter *redact.Filter) ([]byte, error) {
	if bytes.HasPrefix(resp.Body, []byte("\x1f\x8b")) {
		return nil, fmt.Errorf("the service answered %d with compressed data in place of JSON; for a download, give the tool `response: stream`", resp.Status)
	}
	if resp.Status >= 400 {
		return filter.Bytes(resp.Body), nil
	}
	body := withoutBOM(resp.Body)
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, nil
	}
	body, valid := filterJSON(body, filter)
	if !valid {
		return nil, fmt.Errorf("the service answered %d, but not with valid JSON (Content-Type %q); check the url, or give the tool `response: stream`",
			resp.Status, resp.Header.Get("Content-Type"))
	}
	return body, nil
}

// filterJSON filters a body and reports whether it was JSON. Each takes a pass
// over it, so for a large one they run side by side.
func filterJSON(body []byte, filter *redact.Filter) (_ []byte, valid bool) {
	if len(body) < 256<<10 {
		return filter.Bytes(body), redact.IsJSON(body)
	}
	clean := make(chan []byte)
	go func() { clean <- filter.Bytes(body) }()
	valid = redact.IsJSON(body)
	return <-clean, valid
}

func withoutBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\ufeff")) }

// A stream is a reply that is decompressed and filtered as it is read.
type stream struct {
	call    *call
	service *service
	status  int
	source  io.Reader
}

func newStream(k *call, s *service, raw *http.Response, gzipped bool, framing Framing) *stream {
	k.timer.Stop()
	var source io.Reader = download{k}
	if gzipped {
		source = &gunzip{source: source}
	}
	if hasBody(raw) && (gzipped || s.filter != nil) {
		delete(raw.Header, "Content-Length")
	}
	if kind, isGit := strings.CutPrefix(raw.Header.Get("Content-Type"), "application/x-git-"); isGit && framing == GitPackets && raw.StatusCode == http.StatusOK {
		source = filterPackets(source, s.filter, kind == "upload-pack-result")
	} else {
		source = s.filter.Reader(source)
	}
	return &stream{call: k, service: s, status: raw.StatusCode, source: source}
}

// newSocket returns what a service sends on a WebSocket, which may be silent for
// any time. net/http has let go of the connection, so the call must close it.
func newSocket(k *call, s *service, raw *http.Response) *stream {
	k.timer.Stop()
	context.AfterFunc(k.ctx, func() { raw.Body.Close() })
	dropPrivate(raw.Header)
	return &stream{call: k, service: s, status: raw.StatusCode, source: filterMessages(raw.Body, s.filter)}
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		err = scrub(s.service.filter, &Error{Sent: true, Status: s.status, Err: s.call.explain(s.service.base.Host, err)})
	}
	return n, err
}

// Close may be called during a Read, which it interrupts.
func (s *stream) Close() error {
	s.call.cancel(errEnded)
	s.call.end()
	return nil
}

// A download is a streamed reply body. The idle clock runs only while it waits
// for the service, so a slow reader is not cut off.
type download struct{ call *call }

func (d download) Read(p []byte) (int, error) {
	d.call.timer.Reset(d.call.timeout)
	defer d.call.timer.Stop()
	n, err := d.call.reply.Read(p)
	if cause := context.Cause(d.call.ctx); cause != nil {
		return 0, cause // a service may answer a cut by ending its reply in good order
	}
	return n, err
}

// gunzip puts off reading the gzip header, so that the reply's own headers do
// not wait for its first event.
type gunzip struct {
	source io.Reader
	reader *gzip.Reader
	err    error
}

func (g *gunzip) Read(p []byte) (int, error) {
	if g.reader == nil && g.err == nil {
		g.reader, g.err = gzip.NewReader(g.source)
	}
	if g.err != nil {
		return 0, g.err
	}
	return g.reader.Read(p)
}
