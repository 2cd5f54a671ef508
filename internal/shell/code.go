package shell

import "strings"

// code looks through a program in another language for what it visibly does.
// Such a program is never free: this only decides whether it can run unasked.
func (c *classifier) code(text string, s scope) {
	if isForkBomb(text) {
		c.forkBomb()
	}
	for _, call := range names().deletingInCode {
		if strings.Contains(text, call) {
			c.find(asks, "deletes files from inline code (%s)", call)
		}
	}
	pieces := strings.FieldsFunc(text, func(r rune) bool { return r == '"' || r == '\'' })
	for i, piece := range pieces {
		opened := i > 0 && strings.HasSuffix(pieces[i-1], "(")
		switch {
		case len(piece) > 200 || strings.Contains(piece, "\n"):
		case opened && oneOf(identifier(piece), "rm procura sudo"):
			c.nested(piece, s)
		case !strings.ContainsAny(piece, " ()=,") && (opened || strings.Contains(piece, "/")):
			c.mention(c.homed(piece), s)
		}
	}
}
