package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// While a word is being expanded, gap marks where it splits into fields, and
// quoted keeps a field that is empty from being dropped.
const (
	gap    = "\x00"
	quoted = "\x12"
)

// fields expands a word as an argument. It returns each list of fields that the
// word may become.
func (c *classifier) fields(word *syntax.Word, s scope) [][]string {
	texts := []string{""}
	for _, w := range c.braces(word) {
		texts = c.product(texts, c.parts(w.Parts, true, s), gap)
	}
	variants := make([][]string, len(texts))
	for i, text := range texts {
		variants[i] = splitFields(text)
	}
	return variants
}

func splitFields(text string) (fields []string) {
	for field := range strings.SplitSeq(text, gap) {
		if field != "" {
			fields = append(fields, strings.ReplaceAll(field, quoted, ""))
		}
	}
	return fields
}

// whole expands a word where the shell neither splits nor globs.
func (c *classifier) whole(word *syntax.Word, s scope) []string {
	if word == nil {
		return []string{""}
	}
	return mapped(c.parts(word.Parts, false, s), func(v string) string { return translate(v, quoted+gap, "") })
}

func (c *classifier) hereDocument(r *syntax.Redirect, s scope) []string {
	if r.Hdoc == nil {
		return []string{""}
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return []string{r.Hdoc.Lit()} // a quoted delimiter: nothing is expanded
	}
	return c.whole(&syntax.Word{Parts: []syntax.WordPart{&syntax.DblQuoted{Parts: r.Hdoc.Parts}}}, s)
}

func (c *classifier) braces(word *syntax.Word) []*syntax.Word {
	opening := 0
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			opening += strings.Count(lit.Value, "{")
		}
	}
	split := *word // SplitBraces changes its argument, and a loop comes here again
	if opening > maxDepth {
		c.tooComplex()
	}
	if opening == 0 || opening > maxDepth || !syntax.SplitBraces(&split) {
		return []*syntax.Word{word}
	}
	for i, part := range split.Parts {
		if brace, ok := part.(*syntax.BraceExp); ok && brace.Sequence {
			from, err := strconv.ParseUint(brace.Elems[0].Lit(), 10, 32)
			to, _ := strconv.ParseUint(brace.Elems[1].Lit(), 10, 32)
			if err == nil && to > from+8 { // two numbers stand for a long range
				split.Parts[i] = &syntax.BraceExp{Elems: []*syntax.Word{brace.Elems[0], {Parts: []syntax.WordPart{&syntax.Lit{Value: number}}}}}
			}
		}
	}
	var words []*syntax.Word
	for w, err := range expand.BracesSeq(nil, &split) {
		if err != nil || len(words) == maxVariants {
			c.tooComplex()
			break
		}
		words = append(words, w)
	}
	return words
}

// product joins each of a to each of b.
func (c *classifier) product(a, b []string, between string) []string {
	out := make([]string, 0, len(a))
	for _, x := range a {
		for _, y := range b {
			if c.bytes += len(x) + len(y); len(out) == maxVariants || c.bytes > maxBytes {
				c.tooComplex()
				return []string{unknown}
			}
			out = append(out, x+between+y)
		}
	}
	return out
}

func (c *classifier) parts(parts []syntax.WordPart, split bool, s scope) []string {
	texts := []string{""}
	for i, part := range parts {
		var values []string
		switch part := part.(type) {
		case *syntax.Lit:
			values = []string{unescape(part.Value, split)}
			if i == 0 && strings.HasPrefix(part.Value, "~") {
				values = c.tilde(values[0], s)
			}
		case *syntax.SglQuoted:
			values = []string{quoted + singleQuoted(part)}
		case *syntax.DblQuoted:
			values = c.doubleQuoted(part, s)
		case *syntax.ProcSubst:
			c.stmts(part.Stmts, s.reading(nil))
			values = []string{"/dev/fd/63"}
		default:
			if values = c.substitute(part, s); split {
				values = mapped(values, func(v string) string { return splitValue(v, s) })
			}
		}
		texts = c.product(texts, values, "")
	}
	return texts
}

func (c *classifier) doubleQuoted(part *syntax.DblQuoted, s scope) []string {
	texts := []string{quoted}
	for _, inner := range part.Parts {
		if lit, ok := inner.(*syntax.Lit); ok {
			texts = c.product(texts, []string{unescapeQuoted(lit.Value)}, "")
		} else {
			texts = c.product(texts, c.substitute(inner, s), "")
		}
	}
	return texts
}

// splitValue applies field splitting and globbing to an unquoted expansion.
func splitValue(v string, s scope) string {
	switch ifs, changed := s.vars["IFS"]; {
	case !changed || v == number:
		return globbed(translate(v, opaque+" \t\n", spread, spread, token+gap+spread, gap))
	case slices.Equal(ifs, []string{"\n"}) && !hasHole(v), slices.Equal(ifs, []string{":"}) && !isMarked(v) && !slices.Contains(strings.Split(v, ":"), ""):
		return globbed(translate(v, ifs[0], gap))
	}
	return spread
}

func (c *classifier) tilde(text string, s scope) []string {
	user, _, _ := strings.Cut(text[1:], "/")
	homes := []string{unknown}
	switch {
	case user == "":
		homes = c.value("HOME", s)
	case user == "+":
		homes = s.dirs
	case strings.HasSuffix(c.env.Home, "/"+user):
		homes = []string{c.env.Home}
	case user == "root":
		homes = []string{"/root"}
	case isName(user):
		homes = []string{"/home/" + user}
	}
	return c.product(homes, []string{text[1+len(user):]}, "")
}

// unescape removes the backslashes of unquoted text, and marks its wildcards if asked.
func unescape(text string, glob bool) string {
	var b strings.Builder
	for {
		plain, rest, _ := strings.Cut(text, `\`)
		if glob && plain != "[" {
			plain = globbed(plain)
		}
		b.WriteString(plain)
		if rest == "" {
			return b.String()
		}
		b.WriteByte(rest[0])
		text = rest[1:]
	}
}

func unescapeQuoted(text string) string {
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0 {
			i++
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

func singleQuoted(part *syntax.SglQuoted) string {
	if !part.Dollar {
		return part.Value
	}
	text, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}})
	if err != nil || strings.Contains(part.Value, `\c`) {
		return unknown
	}
	return translate(text, markers+gap+quoted, unknown)
}
