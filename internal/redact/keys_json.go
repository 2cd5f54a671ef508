package redact

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// KeysInJSON is [Keys] for every string in a JSON document, which stays valid.
// It reports whether it found any.
func KeysInJSON(doc []byte) (_ []byte, found bool) {
	if text := string(doc); Keys(text) == text && !bytes.ContainsRune(doc, '\\') {
		return doc, false
	}
	var out []byte
	var copied int64
	dec := jsontext.NewDecoder(bytes.NewReader(doc), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		if dec.PeekKind() != '"' {
			if _, err := dec.ReadToken(); errors.Is(err, io.EOF) {
				return append(out, doc[copied:]...), found
			} else if err != nil {
				return []byte("{}"), true
			}
			continue
		}
		raw, err := dec.ReadValue()
		if err != nil {
			return []byte("{}"), true
		}
		text, _ := jsontext.AppendUnquote(nil, raw) // what is not UTF-8 becomes a replacement mark
		if clean := Keys(string(text)); clean != string(text) {
			out = append(out, doc[copied:dec.InputOffset()-int64(len(raw))]...)
			out, _ = jsontext.AppendQuote(out, clean)
			copied, found = dec.InputOffset(), true
		}
	}
}
