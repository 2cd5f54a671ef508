package redact

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// separators is what lies between JSON tokens.
const separators = " \t\r\n,:"

// IsJSON reports whether b is one JSON value, as services write them: repeated
// names and invalid UTF-8 are tolerated.
func IsJSON(b []byte) bool {
	return jsontext.Value(b).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func newDecoder(doc []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(doc), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// Mask returns doc with the value at each of the paths replaced by "***", and
// every other byte as it was. A path is field names joined by dots. It passes
// through arrays and matches at any depth, so card.number also covers
// {"orders":[{"card":{"number":1}}]}. A doc that is neither JSON nor empty is an
// error, since its fields cannot be found.
func Mask(doc []byte, paths []string) ([]byte, error) {
	if len(paths) == 0 {
		return doc, nil
	}
	out, done := make([]byte, 0, len(doc)), 0
	err := visit(doc, paths, func(start, end int) {
		out = append(append(out, doc[done:start]...), `"***"`...)
		done = end
	})
	if err != nil {
		return nil, fmt.Errorf("masking fields: %w", err)
	}
	return append(out, doc[done:]...), nil
}

// Values returns the strings, numbers and booleans that [Mask] would hide, in
// order, with numbers as they are written. If doc is not JSON, it returns those
// that come before the fault.
func Values(doc []byte, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	var values []string
	_ = visit(doc, paths, func(start, end int) { values = appendScalars(values, doc[start:end]) })
	return values
}

func appendScalars(values []string, value []byte) []string {
	dec := newDecoder(value)
	for {
		name := atName(dec)
		token, err := dec.ReadToken()
		if err != nil {
			return values
		}
		if kind := token.Kind(); !name && (kind == '"' || kind == '0' || kind == 't' || kind == 'f') {
			values = append(values, token.String())
		}
	}
}

// atName reports whether dec is about to read a field's name or an object's end.
func atName(dec *jsontext.Decoder) bool {
	kind, length := dec.StackIndex(dec.StackDepth())
	return kind == '{' && length%2 == 0
}

// visit calls found with the bounds of each value at one of the paths.
func visit(doc []byte, paths []string, found func(start, end int)) error {
	var (
		dec     = newDecoder(doc)
		path    []byte // each name down to the current one, after a dot
		parents []int  // the length of path at the start of each open object
	)
	for {
		name := atName(dec)
		token, err := dec.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case token.Kind() == '{':
			parents = append(parents, len(path))
		case token.Kind() == '}':
			path, parents = path[:parents[len(parents)-1]], parents[:len(parents)-1]
		case name:
			path = append(append(path[:parents[len(parents)-1]], '.'), token.String()...)
			if !endsInAny(path, paths) {
				continue
			}
			value, err := dec.ReadValue()
			if err != nil {
				return err
			}
			end := int(dec.InputOffset())
			found(end-len(value), end)
		}
	}
}

func endsInAny(path []byte, paths []string) bool {
	return slices.ContainsFunc(paths, func(p string) bool {
		start := len(path) - len(p)
		return start > 0 && path[start-1] == '.' && string(path[start:]) == p
	})
}
