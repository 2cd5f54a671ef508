package shell

import "strings"

// A cursor reads a sed or awk program.
type cursor struct {
	rest string
	wild int // wildcards not yet seen inside a string or a regular expression
	// numbered says that it holds a program's numbers, which may be on several lines.
	numbered bool
}

func (p *cursor) skip(chars string) { p.rest = strings.TrimLeft(p.rest, chars) }

func (p *cursor) take(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

// next returns the next byte, or 0 at the end.
func (p *cursor) next() (b byte) {
	if p.rest != "" {
		b, p.rest = p.rest[0], p.rest[1:]
	}
	return b
}

// until returns the text before the first of chars, and stops at that.
func (p *cursor) until(chars string) string {
	text := p.rest
	if i := strings.IndexAny(text, chars); i >= 0 {
		text = text[:i]
	}
	p.rest = p.rest[len(text):]
	return text
}

// delimited skips past the closing delimiter of a string or a regular
// expression. In the latter a delimiter inside [...] does not count.
func (p *cursor) delimited(end byte, regexp bool) bool {
	if p.numbered && strings.IndexByte("0123456789.-", end) >= 0 { // a number could end it
		return false
	}
	for p.rest != "" {
		switch b := p.next(); {
		case b == end:
			return true
		case b == '\\':
			p.next()
		case b == '\n': // an error, unless this line was no code and the next one is
			return false
		case isWild(string(b)) && strings.IndexByte(`/|#,:@;%!"`, end) >= 0: // no plain name holds these
			p.wild--
		case b == '[' && regexp && !p.bracket():
			return false
		}
	}
	return false
}

func (p *cursor) bracket() bool {
	start := p.rest
	p.take("^")
	p.take("]")
	for p.rest != "" {
		b := p.next()
		if b == ']' {
			return !strings.Contains(start[:len(start)-len(p.rest)], "\n")
		}
		if b == '[' && p.rest != "" && strings.Contains(":.=", p.rest[:1]) {
			_, p.rest, _ = strings.Cut(p.rest[1:], p.rest[:1]+"]")
		}
	}
	return false
}

// embedded prepares a program's text for reading, and reports whether all of it is
// known. A wildcard in it was typed as part of the program, unless files have been
// listed: then it may be a name, which must be plain, and lie where it is only text.
func (c *classifier) embedded(text string, s scope) (p *cursor, known bool) {
	numbered := strings.Contains(text, number) && !c.guessing
	text = translate(text, number, "1")
	known = !hasHole(text) && !strings.ContainsAny(text, deep+deepVisible)
	if !isWild(text) || c.listed == nil {
		return &cursor{rest: literal(text), numbered: numbered}, known
	}
	return &cursor{text, len(text) - len(translate(text, wildcards, "")), numbered}, known && c.listsPlainNames(s)
}
