package redact

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible returns s as one line in which every character can be seen. Control
// characters, bidirectional and other invisible marks, and invalid UTF-8 become
// Go escapes such as \n, \x1b and \u202e, so they cannot move a terminal's cursor
// or reorder what a person is asked to confirm.
func Visible(s string) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if invisible(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			out.WriteString(s[done:i])
			out.WriteString(quoted[1 : len(quoted)-1])
			done = i + size
		}
		i += size
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

func invisible(r rune) bool {
	const blankBraille = '\u2800'
	if !unicode.IsPrint(r) {
		return true
	}
	return r > unicode.MaxLatin1 &&
		(r == blankBraille || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}
