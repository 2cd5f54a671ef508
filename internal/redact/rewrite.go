package redact

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A Scalar is a string, a field's name or a number in a JSON document.
type Scalar struct {
	Text string
	// Field is the name of the nearest field that holds it.
	Field        string
	Name, Number bool
}

// Rewrite returns doc with each scalar replaced by what change makes of it, and
// reports whether any differs. A number that stops being one becomes a string.
// A doc that is not JSON becomes an empty object.
func Rewrite(doc []byte, change func(Scalar) string) (_ []byte, changed bool) {
	var out []byte
	var copied int64
	fields := []string{""} // one for each open object
	for dec := newDecoder(doc); ; {
		name, before := atName(dec), dec.InputOffset()
		token, err := dec.ReadToken()
		switch kind := token.Kind(); {
		case errors.Is(err, io.EOF) && !changed:
			return doc, false
		case errors.Is(err, io.EOF):
			return append(out, doc[copied:]...), true
		case err != nil:
			return []byte("{}"), true
		case kind == '{':
			fields = append(fields, "")
		case kind == '}':
			fields = fields[:len(fields)-1]
		case kind == '"' || kind == '0':
			s := Scalar{Text: token.String(), Field: fields[len(fields)-1], Name: name, Number: kind == '0'}
			if name {
				fields[len(fields)-1] = s.Text
			}
			if text := change(s); text != s.Text {
				start := dec.InputOffset() - int64(len(bytes.TrimLeft(doc[before:dec.InputOffset()], separators)))
				out, copied, changed = appendScalar(append(out, doc[copied:start]...), text, s.Number), dec.InputOffset(), true
			}
		}
	}
}

func appendScalar(out []byte, text string, number bool) []byte {
	if v := jsontext.Value(text); number && v.Kind() == '0' && v.IsValid() {
		return append(out, text...)
	}
	out, _ = jsontext.AppendQuote(out, text) // what is not UTF-8 becomes a replacement mark
	return out
}

// KeysInJSON is [Keys] for every string in a JSON document, which stays valid.
// It reports whether it found any.
func KeysInJSON(doc []byte) (_ []byte, found bool) {
	if text := string(doc); Keys(text) == text && !bytes.ContainsRune(doc, '\\') {
		return doc, false
	}
	return Rewrite(doc, func(s Scalar) string {
		if !s.Name && !s.Number && s.Text != "" && secretName(s.Field) {
			return Marker
		}
		return Keys(s.Text)
	})
}
