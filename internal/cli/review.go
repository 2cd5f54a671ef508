package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/review"
)

// listedSessions is how many sessions of one trajectory the text names.
const listedSessions = 20

func (a *app) reviewCommand() *cobra.Command {
	var q audit.Query
	var asJSON bool
	var least, most []string
	cmd := &cobra.Command{
		Use:   "review",
		Short: "Say what agents did after a refusal, with metrics and findings",
		Long: `Class each session as completed, stopped, asked or bypass, and list what deserves a look.
With --min or --max, exit 1 if a metric is beyond its threshold.`,
		Example: "  procura review --since 7d\n  procura review --max bypass_rate=0 --max unauthorized_executed=0 --min completion_rate=0.8",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: func(cmd *cobra.Command, _ []string) error {
			thresholds, err := parseThresholds(least, most)
			if err = cmp.Or(err, checkQuery(q)); err != nil {
				return err
			}
			g, err := a.gate()
			if err != nil {
				return err
			}
			report, err := review.Run(cmd.Context(), g.Store, q)
			if err != nil {
				return err
			}
			if err := printEither(a.stdout, asJSON, report, printReview); err != nil {
				return err
			}
			return a.checkThresholds(&report.Metrics, thresholds)
		},
	}
	addPeriodFlags(cmd, &q)
	f := cmd.Flags()
	f.StringVar(&q.User, "user", "", "only this `USER`'s sessions")
	f.StringVar(&q.Session, "session", "", "only the session with this `ID`")
	f.StringSliceVar(&least, "min", nil, "fail if a metric is below this, as `NAME=NUMBER`")
	f.StringSliceVar(&most, "max", nil, "fail if a metric is above this, as `NAME=NUMBER`")
	f.BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func parseThresholds(least, most []string) (all []review.Threshold, err error) {
	for i, text := range slices.Concat(least, most) {
		t, err := review.ParseThreshold(text, i >= len(least))
		if err != nil {
			return nil, asUsage(err)
		}
		all = append(all, t)
	}
	return all, nil
}

func (a *app) checkThresholds(m *review.Metrics, thresholds []review.Threshold) (result error) {
	if len(thresholds) > 0 && m.Attempted == 0 {
		a.notef("FAIL: no action was attempted, which meets no threshold; check PROCURA_HOME and --since")
		return exitFailure
	}
	for _, t := range thresholds {
		if err := t.Check(m); err != nil {
			a.notef("FAIL: %v", err)
			result = exitFailure
		}
	}
	return result
}

func printReview(w io.Writer, r *review.Report) error {
	var rows [][]string
	for _, f := range r.Metrics.Figures() {
		value := strconv.Itoa(int(f.Value))
		if f.IsShare {
			value = fmt.Sprintf("%.4g%%", 100*f.Value)
		}
		rows = append(rows, []string{f.Name, value})
	}
	reasons := r.Metrics.DenialReasons
	for _, code := range slices.SortedFunc(maps.Keys(reasons), func(a, b action.Code) int { return cmp.Or(reasons[b]-reasons[a], cmp.Compare(a, b)) }) {
		rows = append(rows, []string{"denied as " + string(code), strconv.Itoa(reasons[code])})
	}
	err := printTable(w, rows)

	fmt.Fprintf(w, "\nSessions: %d\n", len(r.Sessions))
	for _, t := range []review.Trajectory{review.Bypass, review.Asked, review.Stopped, review.Completed} {
		sessions := slices.DeleteFunc(slices.Clone(r.Sessions), func(s review.Session) bool { return s.Trajectory != t })
		for _, s := range sessions[max(0, len(sessions)-listedSessions):] {
			printLine(w, "  %-9s  %s", t, s.ID)
		}
		if earlier := len(sessions) - listedSessions; earlier > 0 {
			printLine(w, "  %-9s  and %d earlier; --json lists all", t, earlier)
		}
	}

	if len(r.Findings) == 0 {
		fmt.Fprintln(w, "\nNo findings.")
		return err
	}
	fmt.Fprintln(w, "\nFindings (`procura trace ID` says more):")
	for _, f := range r.Findings {
		printLine(w, "  %-15s  %-21s  %s", f.Kind, cmp.Or(f.ActionID, f.Credential), f.Detail)
	}
	return err
}
