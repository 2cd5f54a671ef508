package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/redact"
)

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
