package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/store"
)

func (a *app) auditCommand() *cobra.Command {
	var q audit.Query
	var kinds []string
	var follow, table bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read, verify and export the log",
		Long: `Print the log as JSON Lines, oldest first: one line for each attempt with its outcome,
and one for each grant, approval, revocation, note and change of policy.`,
		Example: "  procura audit -n 20 --table\n  procura audit --user ana --decision deny --since 7d",
		Args:    cobra.NoArgs,
		PreRunE: refuseEmpty,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.noteTeam()
			for _, kind := range kinds {
				q.Kinds = append(q.Kinds, action.Kind(kind))
			}
			if err := checkQuery(q); err != nil {
				return err
			}
			g, err := a.gate()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("last") && q.Last == 0 { // nothing old, as with tail
				head, err := g.Store.Head()
				if err != nil {
					return err
				}
				q.After = head.Size
			}
			return buffered(a.stdout, func(out *bufio.Writer) error { return printLog(cmd.Context(), out, g.Store, q, follow, table) })
		},
	}
	f := cmd.Flags()
	f.IntVarP(&q.Last, "last", "n", 0, "only the last `N` lines")
	f.BoolVarP(&follow, "follow", "f", false, "go on printing lines as they are logged")
	f.BoolVar(&table, "table", false, "print a table for people")
	f.StringVar(&q.User, "user", "", "only this `USER`'s")
	f.StringVar(&q.Agent, "agent", "", "only this `AGENT`'s")
	f.StringVar(&q.Session, "session", "", "only those of the session with this `ID`")
	f.StringSliceVar(&q.Credentials, "credential", nil, "only those of the grants with these `IDS`")
	f.StringVar(&q.ActionID, "action", "", "only the action with this `ID`")
	f.StringVar(&q.Service, "service", "", "only those for this `SERVICE`")
	f.StringVar((*string)(&q.Decision), "decision", "", "only this `DECISION`: allow, ask or deny")
	f.StringSliceVar(&kinds, "kind", nil, "only these `KINDS`, such as http, command or grant")
	addPeriodFlags(cmd, &q)
	cmd.AddCommand(a.verifyCommand(), a.checkpointCommand(), a.logKeyCommand(), a.exportCommand(), a.pruneCommand(), a.eraseCommand())
	return cmd
}

// checkQuery refuses a slip that would pass for "nothing happened", or for "all this did".
func checkQuery(q audit.Query) error {
	if !slices.Contains([]action.Verdict{"", action.Allow, action.Ask, action.Deny}, q.Decision) {
		return usagef("--decision is allow, ask or deny, not %q", q.Decision)
	}
	for _, kind := range q.Kinds {
		if !slices.Contains(audit.Kinds(), kind) {
			return usagef("there is no kind %q; the kinds are %v", kind, audit.Kinds())
		}
	}
	if q.Last < 0 {
		return usagef("-n takes a number of lines, not %d", q.Last)
	}
	if !q.Until.IsZero() && !q.Since.Before(q.Until) {
		return usagef("--since must be earlier than --until")
	}
	return nil
}

func printLog(ctx context.Context, out *bufio.Writer, s *store.Store, q audit.Query, follow, table bool) error {
	show := func(m *audit.Match) error { return printJSON(out, m.Line()) }
	if table {
		show = (&logTable{w: out}).print
	}
	if follow {
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		return audit.Follow(ctx, s, q, func(m *audit.Match) error { return errors.Join(show(m), out.Flush()) })
	}
	for m, err := range audit.Search(ctx, s, q) {
		if err == nil {
			err = show(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
