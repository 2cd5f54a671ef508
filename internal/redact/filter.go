// Package redact keeps text from saying more than it should: it removes known
// secrets ([Filter]), text that looks like a key ([Keys]) and named JSON fields
// ([Mask]), and shows the characters that a terminal would obey ([Visible]).
package redact

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Marker stands where a secret was.
const Marker = "[redacted]"

// minBase64 is the shortest base64 form worth looking for. A shorter one would
// turn up in any download by chance.
const minBase64 = 5

// A Filter replaces known secrets with [Marker]. It finds a secret as it is and
// in base64 (either alphabet, at any offset in the encoded data, wrapped or
// not), with any of the characters JSON-escaped or URL-encoded, once or twice.
//
// It guards against a service that echoes a key, not against one that sets out
// to smuggle it. A Filter is safe for concurrent use, and a nil one changes
// nothing.
type Filter struct {
	patterns []pattern
	sieve    sieve
}

// New returns a filter for the secrets that are not empty, or nil if none is.
func New(secrets ...string) *Filter {
	f := new(Filter)
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		f.patterns = append(f.patterns, pattern{text: secret})
		for offset := range 3 {
			if core := base64Core(secret, offset); len(core) >= minBase64 {
				f.patterns = append(f.patterns, pattern{text: core, base64: true})
			}
		}
	}
	if len(f.patterns) == 0 {
		return nil
	}
	f.sieve = newSieve(f.patterns)
	return f
}

// base64Core returns the base64 characters that depend on the secret alone when
// it follows offset bytes of other data.
func base64Core(secret string, offset int) string {
	data := append(make([]byte, offset, offset+len(secret)), secret...)
	start, end := (offset*8+5)/6, len(data)*8/6
	return base64.RawStdEncoding.EncodeToString(data)[start:end]
}

// Bytes returns b without secrets: b itself when it holds none, else a copy.
// Valid JSON stays valid.
func (f *Filter) Bytes(b []byte) []byte {
	if !f.holds(b) {
		return b
	}
	out, _ := f.replace(nil, b, true)
	if !IsJSON(out) && IsJSON(b) {
		return f.replaceTokens(b)
	}
	return out
}

// String is [Filter.Bytes] for a string.
func (f *Filter) String(s string) string {
	if f == nil || candidate(&f.sieve, s, 0) == len(s) {
		return s
	}
	return string(f.Bytes([]byte(s)))
}

// Header removes secrets from h in place. A header with a secret in its name is
// dropped.
func (f *Filter) Header(h http.Header) {
	if f == nil {
		return
	}
	for name, values := range h {
		for i, value := range values {
			values[i] = f.String(value)
		}
		if f.inName(name) {
			delete(h, name)
		}
	}
}

// inName ignores letter case, because net/http changes that of header names.
func (f *Filter) inName(name string) bool {
	return slices.ContainsFunc(f.patterns, func(p pattern) bool {
		return len(name) >= len(p.text) && strings.Contains(strings.ToLower(name), strings.ToLower(p.text))
	})
}

func (f *Filter) holds(b []byte) bool {
	if f == nil {
		return false
	}
	start, _ := f.find(b, true)
	return start < len(b)
}

// replace appends in to out without its secrets. Unless in is the last of the
// input, the tail that more input could turn into a secret is returned as held.
func (f *Filter) replace(out, in []byte, last bool) (_, held []byte) {
	for {
		start, length := f.find(in, last)
		out = append(out, in[:start]...)
		if length == 0 {
			return out, in[start:]
		}
		out = append(out, Marker...)
		in = in[start+length:]
	}
}

// find locates the first secret in in. A length of zero means that there is
// none before start, and that the rest, if any, cannot be judged yet.
func (f *Filter) find(in []byte, last bool) (start, length int) {
	for i := candidate(&f.sieve, in, 0); i < len(in); i = candidate(&f.sieve, in, i+1) {
		m := matcher{in: in[i:]}
		length := m.longest(f.patterns)
		if m.starved && !last {
			return i, 0
		}
		if length > 0 {
			return i, length
		}
	}
	return len(in), 0
}

// replaceTokens is for the rare JSON document that plain replacement breaks, as
// when the secret is echoed as a number: each token that holds a secret becomes
// a string. If a secret spans tokens, the whole document goes.
func (f *Filter) replaceTokens(doc []byte) []byte {
	const quoted = `"` + Marker + `"`
	var out []byte
	dec, done := newDecoder(doc), 0
	for {
		if _, err := dec.ReadToken(); err != nil {
			break
		}
		end := int(dec.InputOffset())
		token := bytes.TrimLeft(doc[done:end], separators)
		out = append(out, doc[done:end-len(token)]...)
		done = end
		clean, _ := f.replace(nil, token, true)
		if !bytes.Equal(clean, token) && (jsontext.Value(clean).Kind() != '"' || !IsJSON(clean)) {
			clean = []byte(quoted)
		}
		out = append(out, clean...)
	}
	if f.holds(out) || !IsJSON(out) {
		return []byte(quoted)
	}
	return out
}

// Reader returns r without secrets, wherever its reads happen to end. It uses
// constant memory and holds back only bytes that could still begin a secret, so
// a complete event or line is never delayed. If r fails, those bytes are
// dropped.
//
// A stream is not parsed, so a secret that is echoed as a bare JSON number
// leaves a bare marker.
func (f *Filter) Reader(r io.Reader) io.Reader {
	if f == nil {
		return r
	}
	return &reader{filter: f, source: r}
}

type reader struct {
	filter *Filter
	source io.Reader
	held   []byte // read, but not judged yet
	buffer []byte // the memory behind ready
	ready  []byte // clean, but not returned yet
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *reader) fill() {
	const chunk = 32 << 10
	in := slices.Grow(r.held, chunk)
	var n int
	n, r.err = r.source.Read(in[len(in) : len(in)+chunk])
	var held []byte
	r.buffer, held = r.filter.replace(r.buffer[:0], in[:len(in)+n], r.err == io.EOF) //nolint:errorlint // a wrapped EOF is a failure
	r.ready, r.held = r.buffer, append(in[:0], held...)
}
