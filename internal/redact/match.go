package redact

import (
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLayers is how many encodings deep a character is looked for. Two covers
// JSON inside a JSON string and a URL inside a URL.
const maxLayers = 2

// A pattern is one form of a secret.
type pattern struct {
	text   string
	base64 bool
}

// accepts reports whether b can stand for the pattern's byte i.
func (p pattern) accepts(i int, b byte) bool {
	switch want := p.text[i]; want {
	case b:
		return true
	case ' ':
		return b == '+'
	case '+':
		return p.base64 && b == '-'
	case '/':
		return p.base64 && b == '_'
	}
	return false
}

// advance returns how many of the pattern's bytes, from i on, c stands for.
func (p pattern) advance(i int, c char) int {
	if c.wide {
		if r, size := utf8.DecodeRuneInString(p.text[i:]); r == c.value {
			return size
		}
	} else if c.value >= 0 && p.accepts(i, byte(c.value)) {
		return 1
	}
	return 0
}

// A char is one decoded unit of input.
type char struct {
	value rune // a byte, or a code point if wide; -1 past the end of the input
	wide  bool
	end   int // where the next one starts
}

// A matcher compares patterns with the start of its input.
type matcher struct {
	in      []byte
	starved bool // the answer might be different with more input
}

// A state is a position in the input and one in the pattern.
type state struct{ at, i int }

// longest returns the length of the longest match, or zero.
func (m *matcher) longest(patterns []pattern) int {
	var opening [maxLayers + 1]char
	for layers := range opening {
		opening[layers] = m.decode(0, layers)
	}
	length := 0
	for _, p := range patterns {
		if slices.ContainsFunc(opening[:], func(c char) bool { return p.advance(0, c) > 0 }) {
			length = max(length, m.match(p))
		}
	}
	return length
}

// match follows every reading of the input, since a % or \ in a secret may stand
// for itself or open its own escape. Each fork is followed once, which keeps the
// work polynomial in the length of the secret.
func (m *matcher) match(p pattern) int {
	forks, length := make([]state, 1, 8), 0
	for n := 0; n < len(forks); n++ {
		for s := forks[n]; ; {
			if s.i == len(p.text) {
				length = max(length, s.at)
				break
			}
			next := m.step(make([]state, 0, maxLayers+1), p, s)
			if len(next) == 1 {
				s = next[0]
				continue
			}
			for _, fork := range next {
				if !slices.Contains(forks, fork) {
					forks = append(forks, fork)
				}
			}
			break
		}
	}
	return length
}

// step appends the states that follow from s.
func (m *matcher) step(next []state, p pattern, s state) []state {
	if p.base64 && s.i > 0 {
		s.at = m.skipLineBreak(s)
	}
	end := -1
	for layers := range maxLayers + 1 {
		c := m.decode(s.at, layers)
		if c.end == end {
			break
		}
		end = c.end
		if n := p.advance(s.i, c); n > 0 {
			next = append(next, state{c.end, s.i + n})
		}
	}
	return next
}

// skipLineBreak passes over one line break in wrapped base64. A raw one counts
// only after a few characters have matched: otherwise lines that happen to end
// in the right letter would be held back.
func (m *matcher) skipLineBreak(s state) int {
	at := s.at
	for _, want := range "\r\n" {
		c := m.decode(at, maxLayers)
		if escaped := c.end > at+1; c.value == want && (escaped || s.i >= 4) {
			at = c.end
		}
	}
	return at
}

func opensEscape(b byte) bool { return b == '%' || b == '\\' }

// decode reads the character at at, undoing so many layers of URL encoding or
// JSON escaping. What is no valid escape stands for itself.
func (m *matcher) decode(at, layers int) char {
	if at >= len(m.in) {
		m.starved = true
		return char{value: -1, end: at}
	}
	if layers == 0 || !opensEscape(m.in[at]) {
		return char{value: rune(m.in[at]), end: at + 1}
	}
	c := m.decode(at, layers-1)
	switch c.value {
	case '%':
		if decoded, ok := m.hex(c.end, 2, layers-1); ok {
			return decoded
		}
	case '\\':
		if decoded, ok := m.jsonEscape(c.end, layers-1); ok {
			return decoded
		}
	}
	return c
}

// jsonEscape reads what follows a backslash.
func (m *matcher) jsonEscape(at, layers int) (char, bool) {
	c := m.decode(at, layers)
	if c.value != 'u' {
		i := strings.IndexRune(`"\/'bfnrt`, c.value)
		if i < 0 {
			return c, false
		}
		return char{value: rune("\"\\/'\b\f\n\r\t"[i]), end: c.end}, true
	}
	c, ok := m.hex(c.end, 4, layers)
	c.wide = c.value >= utf8.RuneSelf
	if !ok || !utf16.IsSurrogate(c.value) {
		return c, ok
	}
	at = c.end
	for _, want := range `\u` {
		next := m.decode(at, layers)
		if next.value != want {
			return c, false
		}
		at = next.end
	}
	low, ok := m.hex(at, 4, layers)
	return char{value: utf16.DecodeRune(c.value, low.value), wide: true, end: low.end}, ok
}

// hex reads a number of so many digits.
func (m *matcher) hex(at, digits, layers int) (char, bool) {
	number := char{end: at}
	for range digits {
		c := m.decode(number.end, layers)
		digit := c.value - '0'
		if lower := c.value | 0x20; 'a' <= lower && lower <= 'f' {
			digit = lower - 'a' + 10
		} else if digit < 0 || digit > 9 {
			return number, false
		}
		number = char{value: number.value<<4 | digit, end: c.end}
	}
	return number, true
}
