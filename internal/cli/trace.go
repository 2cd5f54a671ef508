package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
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

// freezeIncident stops things first. A copy of the log that cannot be written
// must not keep a credential alive.
func (a *app) freezeIncident(ctx context.Context, owner admin.Admin, arg, copyTo string) error {
	id, err := idOrToken(owner.Gate.Store, arg)
	if err != nil {
		return err
	}
	incident, err := review.Contain(ctx, owner, id)
	if incident == nil {
		return err
	}
	a.printf("Revoked: %s.", cmp.Or(strings.Join(incident.Revoked, ", "), "nothing was still in force"))
	for _, f := range incident.Frozen {
		a.printf("Frozen: %s. To lift it: procura unfreeze --service %s --tool %s", f, f.Service, f.Tool)
	}
	if path, failed := a.copyLog(ctx, copyTo, owner.Gate.Store.Now()); failed != nil {
		err = errors.Join(err, fmt.Errorf("the above is done, but the log was not copied: %w; run `procura audit export > FILE`", failed))
	} else {
		a.printf("A signed copy of the log is in %s", path)
	}
	if incident.Trace != nil {
		err = errors.Join(err, printTouched(a.stdout, incident.Trace))
	}
	return err
}

// copyLog writes a new file. By default it goes into the home, since the working
// folder may be the very project that the agent can write.
func (a *app) copyLog(ctx context.Context, path string, now time.Time) (string, error) {
	if path == "" {
		home, err := homeDir()
		if err != nil {
			return "", err
		}
		if err := os.MkdirAll(home, 0o700); err != nil {
			return "", err
		}
		path = filepath.Join(home, "incident-"+now.Format("20060102-150405.000000")+".jsonl")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	out := bufio.NewWriterSize(f, 64<<10)
	if err = errors.Join(a.exportSigned(ctx, out, 0), out.Flush(), f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path) // half a copy proves nothing
	}
	return path, err
}
