package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/redact"
)

// printExact prints a value as one line of JSON that keeps every character, and
// spells those that could command a terminal as \u escapes.
func printExact(w io.Writer, value any) error {
	line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(escapeInvisible(line), '\n'))
	return err
}

// escapeInvisible takes compact JSON, where all below the space is escaped
// already and all above the tilde is inside a string.
func escapeInvisible(line []byte) []byte {
	var out []byte
	done := 0
	for i, c := range line {
		if c <= '~' || !utf8.RuneStart(c) {
			continue
		}
		if r, size := utf8.DecodeRune(line[i:]); redact.Visible(string(r)) != string(r) {
			out, done = append(out, line[done:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	if done == 0 {
		return line
	}
	return append(out, line[done:]...)
}

// A logTable prints rows as they come, so its columns have fixed widths. Text
// that an agent chose goes last, where it cannot pass for another column.
type logTable struct {
	w       io.Writer
	started bool
}

func (t *logTable) print(m *audit.Match) error {
	if !t.started {
		t.started = true
		if err := t.row("SEQ", "TIME", "USER", "AGENT", "KIND", "DECISION", "OUTCOME", "WHAT"); err != nil {
			return err
		}
	}
	l := m.Line()
	outcome := string(l.Outcome)
	if l.Status != nil {
		outcome += " " + strconv.Itoa(*l.Status)
	}
	return t.row(strconv.FormatInt(l.Seq, 10), l.Time.Local().Format(time.DateTime),
		l.User, l.Agent, string(l.Kind), cmp.Or(string(l.Decision), l.Event), outcome, describeLine(&l))
}

func (t *logTable) row(cells ...string) error {
	shown := make([]any, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(redact.Visible(cell), "-")
	}
	_, err := fmt.Fprintf(t.w, "%-6s %-19s  %-10s %-15s %-10s %-9s %-10s %s\n", shown...)
	return err
}

func describeLine(l *audit.Line) string {
	words := []string{l.Audience, l.Tool, l.Resource}
	switch {
	case l.Command != nil && !l.Erased:
		words = []string{strconv.Quote(*l.Command)}
	case l.Decision == "":
		words = []string{l.Audience, l.Credential, l.ApprovalID}
	}
	what := strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
	why := cmp.Or(l.Error, l.Reason)
	if l.Erased {
		why = "details erased"
	}
	if what != "" && why != "" {
		return what + " (" + why + ")"
	}
	return what + why
}
