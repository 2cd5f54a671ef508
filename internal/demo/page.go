package demo

import (
	"fmt"
	"strings"

	"github.com/procura/procura/internal/redact"
)

// A page lays the story out, in at most 80 columns.
type page struct{ Options }

// A style is the parameter of a terminal's "select graphic rendition".
type style string

const (
	bold    style = "1"
	faint   style = "2"
	good    style = "1;32"
	refused style = "1;31"
	waiting style = "1;33"
)

func (p page) paint(s style, text string) string {
	if !p.Color {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (p page) text(text string) { fmt.Fprintln(p.Out, text) }

func (p page) heading(n int, title string) {
	p.text("\n" + p.paint(bold, fmt.Sprintf("%d. %s", n, title)))
}

// command shows the command that does what the step does.
func (p page) command(line string) { p.text("   " + p.paint(faint, "$ procura "+line)) }

// result shows how something turned out: one word, and the particulars.
func (p page) result(s style, word, format string, args ...any) {
	p.text("   " + p.paint(s, fmt.Sprintf("%-9s", word)) + redact.Visible(fmt.Sprintf(format, args...)))
}

// quote sets another program's lines apart.
func (p page) quote(lines string) {
	for line := range strings.Lines(strings.Trim(lines, "\n")) {
		p.text("   " + p.paint(faint, "│ ") + strings.TrimRight(line, " \n"))
	}
}
