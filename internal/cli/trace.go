package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/review"
	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/store"
)

func (a *app) traceCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "trace ID",
		Short:   "Show where a credential, session or action came from, what it touched, and how to stop it",
		Example: "  procura trace cred_k3vq7w2m5xh4b6zd",
		Args:    exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			g, err := a.gate()
			if err != nil {
				return err
			}
			id, err := idOrToken(g.Store, args[0])
			if err != nil {
				return err
			}
			t, err := review.TraceOf(cmd.Context(), g.Store, id)
			if err != nil {
				return err
			}
			return printEither(a.stdout, asJSON, t, printTrace)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the trace as JSON")
	return cmd
}

// idOrToken lets a leaked token stand for its credential, so that it is never echoed.
func idOrToken(s *store.Store, arg string) (string, error) {
	if arg = strings.TrimSpace(arg); !strings.HasPrefix(arg, "pra_") {
		return arg, nil
	}
	id, err := s.GrantID(grant.HashToken(arg))
	if errors.Is(err, store.ErrNotFound) {
		return "", errors.New("that token expired long ago, or is not one that this gate issued")
	}
	return id, err
}

func printTrace(w io.Writer, t *review.Trace) error {
	printLine(w, "The %s %s", t.Kind, t.ID)
	if l := t.Action; l != nil {
		printLine(w, "  %s  %s, %s: %s", l.Time.Local().Format(time.DateTime), l.Decision, l.Outcome, describeLine(l))
	}
	if t.Session == "" {
		printLine(w, "It came with no valid token, so there is nothing to stop.")
		return nil
	}
	if t.Kind != "session" {
		printLine(w, "  in the session %s", t.Session)
	}
	err := errors.Join(printCredentials(w, "Chain", t.Chain), printCredentials(w, "Descendants", t.Descendants), printTouched(w, t))
	fmt.Fprintln(w)
	if t.Valid {
		printLine(w, "It is still valid. To stop it: %s", t.Stop)
	} else {
		printLine(w, "It is no longer valid. To end it for good: %s", t.Stop)
	}
	return err
}

func printCredentials(w io.Writer, title string, list []*review.Credential) error {
	if len(list) == 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	rows := [][]string{{"CREDENTIAL", "STATE", "USER", "AGENT", "CREATED BY", "CREATED", "EXPIRES", "SCOPES", "PURPOSE"}}
	for _, c := range list {
		rows = append(rows, []string{
			c.ID, c.State, c.User.ID, c.Agent, c.CreatedBy,
			c.Created.Local().Format(time.DateTime), c.Expires.Local().Format(time.DateTime), strings.Join(c.Scopes, ","), c.Purpose,
		})
	}
	return printTable(w, rows)
}

func printTouched(w io.Writer, t *review.Trace) error {
	if len(t.Touched) == 0 {
		fmt.Fprintln(w, "\nIt attempted nothing.")
		return nil
	}
	fmt.Fprintln(w, "\nTouched:")
	rows := [][]string{{"SERVICE", "TOOL", "ATTEMPTS", "DENIED", "EXECUTED", "UNKNOWN", "RESOURCE"}}
	for _, x := range t.Touched {
		rows = append(rows, []string{
			x.Service, cmp.Or(x.Tool, "-"), strconv.Itoa(x.Attempts), strconv.Itoa(x.Denied), strconv.Itoa(x.Executed), strconv.Itoa(x.Unknown), cmp.Or(x.Resource, "-"),
		})
	}
	err := printTable(w, rows)
	if t.Unlisted > 0 {
		printLine(w, "and %d actions on further resources: procura audit --session %s", t.Unlisted, shell.Quote(t.Session))
	}
	return err
}
