package redact

import "bytes"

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
