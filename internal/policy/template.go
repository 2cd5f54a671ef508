package policy

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// A part of a template is fixed text and the placeholder after it. The last
// part has no placeholder.
type part struct {
	before, name string
	rest         bool
}

func parseTemplate(text string) ([]part, error) {
	var parts []part
	for {
		before, after, opened := strings.Cut(text, "{")
		name, after, closed := strings.Cut(after, "}")
		name, rest := strings.CutSuffix(name, "...")
		switch {
		case strings.Contains(before, "}") || opened && (!closed || name == "" || strings.ContainsAny(name, "{/ ")):
			return nil, errors.New("a placeholder is written {name}")
		case !opened:
			return append(parts, part{before: before}), nil
		case len(parts) > 0 && (before == "" || isAlnum(rune(before[0])) || before[0] == '%' || before[0] > '~'):
			return nil, errors.New("two placeholders need a mark such as / between them")
		}
		parts, text = append(parts, part{before, name, rest}), after
	}
}

// An escaper makes a value safe for its place. next is the mark that parts it
// from a later placeholder, if there is one.
type escaper func(value string, a *Arg, next string) (string, error)

// fill returns the template with its placeholders replaced.
func (v *vars) fill(template string, escape escaper) (string, error) {
	if !strings.Contains(template, "{") {
		return template, nil
	}
	parts, err := parseTemplate(template)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for i, p := range parts[:len(parts)-1] {
		raw := v.argValues()[p.name]
		if attribute, ok := strings.CutPrefix(p.name, "user."); ok {
			raw = v.attributes()[attribute]
		}
		value, ok := textOf(raw)
		if !ok {
			return "", fmt.Errorf("{%s} has no value", p.name)
		}
		a, next := findArg(v.tool.Args, p.name), ""
		if a == nil {
			a = &Arg{Name: p.name, Rest: p.rest}
		}
		if parts[i+1].name != "" {
			next = parts[i+1].before[:1]
		}
		if value, err = escape(value, a, next); err != nil {
			return "", err
		}
		out.WriteString(p.before + value)
	}
	return out.String() + parts[len(parts)-1].before, nil
}

// fillPath is fill for a path, which is checked again when it is whole.
func (v *vars) fillPath(template string) (string, error) {
	path, err := v.fill(template, escapePath)
	if err == nil {
		_, err = splitPath(path)
	}
	return path, err
}

func escapePath(value string, a *Arg, _ string) (string, error) {
	pieces := []string{value}
	if a.Rest {
		pieces = strings.Split(value, "/")
	}
	switch {
	case value == "" && !a.Rest:
		return "", fmt.Errorf("the argument %s is empty", quote(a.Name))
	case hasDotSegment(value):
		return "", fmt.Errorf("the argument %s has a dot segment", quote(a.Name))
	case !a.Slashes && slices.ContainsFunc(pieces, hasSlash):
		return "", fmt.Errorf("the argument %s cannot hold a slash, encoded or not", quote(a.Name))
	}
	for i := range pieces {
		pieces[i] = url.PathEscape(pieces[i])
	}
	return strings.Join(pieces, "/"), nil
}

func escapeQuery(value string, a *Arg, _ string) (string, error) {
	if value == "" { // many services take an empty filter for none
		return "", fmt.Errorf("the argument %s is empty", quote(a.Name))
	}
	return url.QueryEscape(value), nil
}

// escapeResource escapes the marks that give a resource its structure, so that
// no value can pass for a different resource or for a pattern.
func escapeResource(value string, a *Arg, next string) (string, error) {
	if value == "" && !a.Rest || hasDotSegment(value) {
		return "", fmt.Errorf("the argument %s is empty or has a dot segment", quote(a.Name))
	}
	value = strings.ReplaceAll(url.PathEscape(value), ":", "%3A")
	if a.Rest {
		value = strings.ReplaceAll(value, "%2F", "/")
	}
	if next != "" {
		value = strings.ReplaceAll(value, next, fmt.Sprintf("%%%02X", next[0]))
	}
	return value, nil
}
