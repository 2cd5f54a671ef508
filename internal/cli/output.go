package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/procura/procura/internal/redact"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// visibleLines is redact.Visible for text whose line breaks are its own.
func visibleLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = redact.Visible(line)
	}
	return strings.Join(lines, "\n")
}

// notef prints a line for the person, on stderr.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, visibleLines(fmt.Sprintf(format, args...)))
}

// printf prints a line of a command's result, on stdout.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, visibleLines(fmt.Sprintf(format, args...)))
}

// printTable aligns rows of cells, which may hold anybody's text.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = redact.Visible(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// A terminalWriter shows a service's bytes without letting them command the terminal.
type terminalWriter struct{ w io.Writer }

func (t terminalWriter) Write(b []byte) (int, error) {
	_, err := io.WriteString(t.w, visibleLines(string(b)))
	return len(b), err
}

// printJSON prints a value as one line of JSON that keeps every character, and
// spells those that could command a terminal as \u escapes.
func printJSON(w io.Writer, value any) error {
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

// printLine prints one line that may hold anybody's text.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Visible(fmt.Sprintf(format, args...)))
}

// printEither prints a result as one line of JSON, or as text for people.
func printEither[T any](w io.Writer, asJSON bool, result T, text func(io.Writer, T) error) error {
	if asJSON {
		return printJSON(w, result)
	}
	return buffered(w, func(out *bufio.Writer) error { return text(out, result) })
}

// buffered flushes even after a failure: the lines before it are still of use.
func buffered(w io.Writer, write func(*bufio.Writer) error) error {
	out := bufio.NewWriterSize(w, 64<<10)
	return cmp.Or(write(out), out.Flush())
}
