package shell

import "strings"

// An awkProgram is the state of a scan for the few ways in which awk reaches
// beyond its input: system, pipes, redirections, ARGV, ENVIRON and gawk's @.
type awkProgram struct {
	*cursor
	last     string // the previous token: a word, an operator, or `"` for any value
	parens   []bool // for each open one, whether it holds the condition of a statement
	printing int    // the depth of parentheses at print, plus one; 0 outside of one
	getline  bool   // this statement has a getline
}

func (c *classifier) awk(text string, s scope) {
	cur, known := c.embedded(text, s)
	p := &awkProgram{cursor: cur, last: ";"}
	known = known && text != number // an empty word would make the next one the program
	for p.skip(" \t"); p.rest != ""; p.skip(" \t") {
		if word := identifier(p.rest); word != "" {
			p.take(word)
			known = c.awkWord(p, word, s) && known
		} else {
			known = c.awkSymbol(p, s) && known
		}
	}
	if !known || p.wild > 0 {
		c.find(confinable, "runs an awk program that is not known to only read")
	}
}

func (c *classifier) awkWord(p *awkProgram, word string, s scope) bool {
	p.last = word
	if word[0] <= '9' { // "1system(…)" is a number and then a call
		return !strings.ContainsAny(word, "stvVN")
	}
	switch word {
	case "print", "printf":
		p.printing = len(p.parens) + 1
	case "getline":
		p.getline = true
	case "ENVIRON":
		if name, ok := p.stringAfter("["); ok && p.take("]") {
			c.reveal(name, s)
		} else {
			c.printsEnvironment()
		}
		p.last = `"`
	case "system":
		c.find(confinable, "runs commands from awk")
		if command, ok := p.stringAfter("("); ok {
			p.parens = append(p.parens, false)
			if !strings.HasPrefix(p.rest, ")") {
				command += unknown
			}
			c.nested(command, s)
		}
	case "ARGV", "SYMTAB", "extension":
		return false
	}
	return true
}

// stringAfter takes an operator and a simple string, if those come next.
func (p *awkProgram) stringAfter(operator string) (string, bool) {
	ahead := cursor{rest: p.rest}
	ahead.skip(" \t")
	found := ahead.take(operator)
	ahead.skip(" \t")
	if !found || !ahead.take(`"`) {
		return "", false
	}
	text := ahead.until(`"\`)
	if !ahead.take(`"`) {
		return "", false
	}
	ahead.skip(" \t")
	p.rest, p.last = ahead.rest, `"`
	return text, true
}

// target returns the file or command of a redirection: a string, perhaps joined to more.
func (p *awkProgram) target() string {
	name, ok := p.stringAfter("")
	if !ok || p.rest != "" && !strings.Contains(";})\n", p.rest[:1]) {
		name += unknown
	}
	return name
}

func (c *classifier) awkSymbol(p *awkProgram, s scope) bool {
	last, b := p.last, p.next()
	p.last = string(b)
	switch b {
	case '"':
		return p.delimited('"', false)
	case '/':
		return p.slash(last)
	case '#':
		p.until("\n")
		p.last = last
		return !p.numbered
	case '\\':
		p.last = last
		return p.take("\n")
	case '(', '[':
		p.parens = append(p.parens, oneOf(last, "if while for"))
	case ')', ']':
		if len(p.parens) == 0 {
			return false
		}
		if p.parens[len(p.parens)-1] {
			p.last = "condition)"
		}
		p.parens = p.parens[:len(p.parens)-1]
	case '+', '-':
		if p.take(p.last) {
			p.last = "++"
		}
	case '\n', ';', '{', '}':
		complete := oneOf(last, `" ) ] . ++ condition)`) || isName(last) && last != "in"
		if b == '\n' && (len(p.parens) > 0 || !complete && (p.printing > 0 || p.getline)) {
			p.last = last // the statement goes on, at least in BusyBox's awk
		} else {
			p.printing, p.getline = 0, false
		}
	case '|':
		if p.take("|") {
			break
		}
		if p.printing != len(p.parens)+1 {
			return false
		}
		c.nested(p.target(), s.reading(nil))
	case '>':
		if p.printing == len(p.parens)+1 {
			p.take(">")
			c.write(p.target(), s)
		}
	case '<':
		if p.getline {
			c.read(p.target(), s)
		}
	case '@':
		return false
	}
	return true
}

// slash reads a division or a regular expression. Where awks differ over which
// it is, or where it ends, code could hide in it, so the program is not understood.
func (p *awkProgram) slash(last string) bool {
	if oneOf(last, "++ condition) length getline $ case") {
		return false
	}
	if oneOf(last, `" ) ] .`) || isName(last) && !oneOf(last, "print printf return else do in exit") {
		return true
	}
	naive := cursor{rest: p.rest}
	naive.delimited('/', false)
	start := p.rest
	closed := p.delimited('/', true)
	p.last = `"`
	return closed && (naive.rest == p.rest || !strings.ContainsAny(start[:len(start)-len(p.rest)], `"|>#(`))
}
