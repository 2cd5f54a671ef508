package shell

import "strings"

// A cursor reads a sed or awk program.
type cursor struct{ rest string }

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
	for p.rest != "" {
		switch b := p.next(); {
		case b == end:
			return true
		case b == '\\':
			p.next()
		case b == '[' && regexp && !p.bracket():
			return false
		}
	}
	return false
}

func (p *cursor) bracket() bool {
	p.take("^")
	p.take("]")
	for p.rest != "" {
		b := p.next()
		if b == ']' {
			return true
		}
		if b == '[' && p.rest != "" && strings.Contains(":.=", p.rest[:1]) {
			_, p.rest, _ = strings.Cut(p.rest[1:], p.rest[:1]+"]")
		}
	}
	return false
}

// embedded prepares a program's text for reading, and reports whether all of it is known.
func embedded(text string) (*cursor, bool) {
	text = translate(text, number, "1")
	return &cursor{literal(text)}, !hasHole(text) && !strings.ContainsAny(text, deep+deepVisible)
}

// sed judges a sed script, which can read files (r), write them (w) and run commands (e).
func (c *classifier) sed(script string, s scope) {
	p, known := embedded(script)
	for p.skip(" \t\n;"); p.rest != ""; p.skip(" \t\n;") {
		if !sedAddress(p) || !c.sedCommand(p, s) {
			known = false
			break
		}
	}
	if !known {
		c.find(confinable, "runs a sed script that is not known to only read")
	}
}

func sedAddress(p *cursor) bool {
	for {
		p.skip("0123456789$~+, \t!")
		switch {
		case p.take("/"):
			if !p.delimited('/', true) {
				return false
			}
		case p.take(`\`):
			if !p.delimited(p.next(), true) {
				return false
			}
		default:
			return true
		}
		p.skip("IM")
	}
}

func (c *classifier) sedCommand(p *cursor, s scope) bool {
	switch command := p.next(); command {
	case '{', '}', '=', 'd', 'D', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z', 'F':
	case 'l', 'q', 'Q':
		p.skip(" 0123456789")
	case ':', 'b', 't', 'T':
		p.skip(" \t")
		p.until("; \t\n")
	case '#':
		p.until("\n")
	case 'a', 'i', 'c':
		p.delimited('\n', false)
	case 'r', 'R':
		c.read(strings.TrimSpace(p.until("\n")), s)
	case 'w', 'W':
		c.write(strings.TrimLeft(p.until("\n"), " \t"), s)
	case 'e':
		c.find(confinable, "runs commands from sed")
		c.nested(p.until("\n"), s)
	case 's', 'y':
		delimiter := p.next()
		if !p.delimited(delimiter, command == 's') || !p.delimited(delimiter, false) {
			return false
		}
		p.skip("gpiImM0123456789 \t") // the flags w and e read like the commands
	default:
		return false
	}
	return true
}
