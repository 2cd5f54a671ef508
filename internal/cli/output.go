package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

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

// printJSON prints a value as one line.
func printJSON(w io.Writer, value any) error {
	line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(line, '\n'))
	return err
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
