package redact

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// errNotJSON is the error for a part of an MCP result whose fields cannot be found.
var errNotJSON = errors.New("it has a part that is not JSON")

// MaskResult is [Mask] for an MCP result. It masks the structured content, each
// text, and JSON that is quoted in those, but never the protocol's own fields.
func MaskResult(result []byte, paths []string) ([]byte, error) {
	return rewriteData(result, 0, func(data []byte) ([]byte, error) { return maskNested(data, paths) })
}

func maskNested(doc []byte, paths []string) (_ []byte, err error) {
	if !IsJSON(doc) {
		return nil, errNotJSON
	}
	doc, _ = Rewrite(doc, func(s Scalar) string {
		if !holdsJSON(s) {
			return s.Text
		}
		masked, failure := maskNested([]byte(s.Text), paths)
		err = errors.Join(err, failure)
		return string(masked)
	})
	if err != nil {
		return nil, err
	}
	return Mask(doc, paths)
}

func holdsJSON(s Scalar) bool {
	return !s.Name && strings.ContainsAny(s.Text, "{[") && IsJSON([]byte(s.Text))
}

// ResultData returns, as one JSON list, all the documents that [MaskResult] would mask.
func ResultData(result []byte) []byte {
	list := []byte("[null")
	var add func(doc []byte) ([]byte, error)
	add = func(doc []byte) ([]byte, error) {
		if IsJSON(doc) {
			list = append(append(list, ','), doc...)
			Rewrite(doc, func(s Scalar) string {
				if holdsJSON(s) {
					_, _ = add([]byte(s.Text))
				}
				return s.Text
			})
		}
		return doc, nil
	}
	_, _ = rewriteData(result, 0, add) // add has no errors
	return append(list, ']')
}

// rewriteData passes each piece of a server's own data in a result through change.
func rewriteData(part jsontext.Value, depth int, change func([]byte) ([]byte, error)) (_ jsontext.Value, err error) {
	if depth > 8 { // each level reads all below it again
		return nil, errors.New("it nests deeper than any result of the protocol")
	}
	var list []jsontext.Value
	if part.Kind() == '[' && json.Unmarshal(part, &list) == nil {
		for i := range list {
			if list[i], err = rewriteData(list[i], depth+1, change); err != nil {
				return nil, err
			}
		}
		return json.Marshal(list)
	}
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(part, &fields); err != nil {
		return nil, err
	}
	for name, value := range fields {
		switch name {
		case "content", "contents", "messages", "resource", "error":
			fields[name], err = rewriteData(value, depth+1, change)
		case "structuredContent", "_meta":
			fields[name], err = change(value)
		case "text", "message", "data", "blob", "description":
			fields[name], err = rewriteText(value, change)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields, json.Deterministic(true))
}

func rewriteText(quoted jsontext.Value, change func([]byte) ([]byte, error)) (jsontext.Value, error) {
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err == nil && len(text) > 0 {
		text, err = change(text)
	}
	if err != nil {
		return nil, err
	}
	return jsontext.AppendQuote(nil, text)
}
