package shell

import "strings"

// sed judges a sed script, which can read files (r), write them (w) and run commands (e).
func (c *classifier) sed(script string, s scope) {
	p, known := c.embedded(script, s)
	for p.skip(" \t\n;"); p.rest != ""; p.skip(" \t\n;") {
		if !sedAddress(p) || !c.sedCommand(p, s) {
			known = false
			break
		}
	}
	if !known || p.wild > 0 {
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
	command := p.next()
	if p.numbered && strings.IndexByte("#:btTaicrR", command) >= 0 { // a number's second line would be a command
		return false
	}
	switch command {
	case '{', '}', '=', 'd', 'D', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z', 'F':
	case 'l', 'q', 'Q':
		p.skip(" 0123456789")
	case ':', 'b', 't', 'T':
		p.skip(" \t")
		line, _, continues := strings.Cut(p.rest, "\n")
		p.until("; \t\n")
		return !continues || !strings.HasSuffix(line, `\`) // in BSD's sed the whole line is the label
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
