package policytest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/policy"
)

// The operators of a pattern.
const (
	opContains = "$contains"
	opNone     = "$none"
	opCount    = "$count"
)

const maxShown = 600

// encode returns a value from a test file, or from the log, as JSON.
func encode(value any) jsontext.Value {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return encode(err.Error())
	}
	return text
}

// show returns a value for a message.
func show(value any) string {
	text := string(encode(value))
	if len(text) > maxShown {
		return strings.ToValidUTF8(text[:maxShown], "") + "…"
	}
	return text
}

// mismatch says how a JSON value departs from a pattern, or returns "".
//
// A mapping wants the fields that it names, which may be paths such as
// facts.owner or items.0.name, and ignores the others. A list wants as many
// items, in order. null wants nothing to be there. $contains and $none want
// some or no item of a list to match, or a text to hold or lack another; $count
// wants a list's length.
func mismatch(where string, pattern any, got jsontext.Value) string {
	switch pattern := pattern.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(pattern)) {
			if why := mismatchKey(where, key, pattern[key], got); why != "" {
				return why
			}
		}
		return ""
	case []any:
		items := itemsOf(got)
		if got.Kind() != '[' || len(items) != len(pattern) {
			break
		}
		for i, item := range items {
			if why := mismatch(where+"."+strconv.Itoa(i), pattern[i], item); why != "" {
				return why
			}
		}
		return ""
	default:
		if sameScalar(encode(pattern), got) {
			return ""
		}
	}
	return fmt.Sprintf("%s is %s, expected %s", where, show(got), show(pattern))
}

func mismatchKey(where, key string, pattern any, got jsontext.Value) string {
	switch key {
	case opCount:
		if n := len(itemsOf(got)); got.Kind() != '[' || pattern != int64(n) {
			return fmt.Sprintf("%s has %d items, expected %v: %s", where, n, pattern, show(got))
		}
	case opContains:
		if !contains(got, pattern) {
			return fmt.Sprintf("%s does not contain %s: %s", where, show(pattern), show(got))
		}
	case opNone:
		if got.Kind() == 'n' {
			return where + " is not there"
		} else if contains(got, pattern) {
			return fmt.Sprintf("%s contains %s: %s", where, show(pattern), show(got))
		}
	default:
		return mismatch(where+"."+key, pattern, field(got, key))
	}
	return ""
}

// contains looks for an item in a list, and for a text in anything else.
func contains(got jsontext.Value, pattern any) bool {
	if got.Kind() == '[' {
		return slices.ContainsFunc(itemsOf(got), func(item jsontext.Value) bool { return mismatch("", pattern, item) == "" })
	}
	return strings.Contains(textOf(got), textOf(encode(pattern)))
}

// sameScalar compares whole numbers exactly, and other values by what they mean.
func sameScalar(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	exact := jsontext.CanonicalizeRawInts(false)
	return a.Canonicalize(exact) == nil && b.Canonicalize(exact) == nil && string(a) == string(b)
}

// textOf returns a string's text, and any other value as it is written.
func textOf(v jsontext.Value) string {
	if text, err := jsontext.AppendUnquote(nil, v); err == nil {
		return string(text)
	}
	return string(v)
}

func itemsOf(v jsontext.Value) (items []jsontext.Value) {
	_ = json.Unmarshal(v, &items, jsontext.AllowInvalidUTF8(true)) // what is no list has none
	return items
}

// field returns the value at a path, or null.
func field(v jsontext.Value, path string) jsontext.Value {
	var fields map[string]jsontext.Value
	if json.Unmarshal(v, &fields, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) != nil {
		fields = map[string]jsontext.Value{}
		for i, item := range itemsOf(v) {
			fields[strconv.Itoa(i)] = item
		}
	}
	if value, ok := fields[path]; ok {
		return value
	}
	if first, rest, _ := strings.Cut(path, "."); fields[first] != nil {
		return field(fields[first], rest)
	}
	return jsontext.Value("null")
}

// checkPattern refuses an operator that does not exist.
func checkPattern(pattern any) error {
	inner, _ := pattern.([]any)
	object, _ := pattern.(map[string]any)
	for key, value := range object {
		if operators := []string{opContains, opNone, opCount}; strings.HasPrefix(key, "$") && !slices.Contains(operators, key) {
			return fmt.Errorf("unknown operator %q%s", key, policy.Suggest(key, operators))
		}
		inner = append(inner, value)
	}
	for _, value := range inner {
		if err := checkPattern(value); err != nil {
			return err
		}
	}
	return nil
}

// itemFields returns the fields that a pattern for a list names in its items.
func itemFields(pattern any) (fields []string) {
	items, _ := pattern.([]any)
	object, _ := pattern.(map[string]any)
	for key, value := range object {
		if _, path, ok := strings.Cut(key, "."); ok {
			value = map[string]any{path: value}
		}
		items = append(items, value)
	}
	for _, item := range items {
		object, _ := item.(map[string]any)
		for path := range object {
			if first, _, _ := strings.Cut(path, "."); !strings.HasPrefix(first, "$") {
				fields = append(fields, first)
			}
		}
	}
	slices.Sort(fields)
	return fields
}
