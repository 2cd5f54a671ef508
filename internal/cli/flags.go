package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
)

// A timeFlag is a flag whose value parseTime reads.
type timeFlag struct{ t *time.Time }

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(s string) (err error) {
	*f.t, err = parseTime(s, time.Now())
	return err
}

// parseTime reads a time, a date or a duration before now. Without a zone, it
// is in now's own.
func parseTime(s string, now time.Time) (time.Time, error) {
	if t, ok := policy.ParseTime(s, now.Location()); ok {
		return t, nil
	}
	if ago, ok := policy.ParseDuration(s); ok {
		return now.Add(-ago), nil
	}
	return time.Time{}, errors.New("give a time (2027-01-02T10:00:00Z), a date (2027-01-02) or a duration (90m, 12h, 7d, 2w)")
}

// A durationFlag is a flag that takes a length of time above zero.
type durationFlag struct{ d *time.Duration }

func (durationFlag) Type() string   { return "DURATION" }
func (durationFlag) String() string { return "" }

func (f durationFlag) Set(s string) error {
	if *f.d, _ = policy.ParseDuration(s); *f.d <= 0 {
		return errors.New("give a duration above zero, with its unit, such as 90s, 15m, 12h, 7d or 2w")
	}
	return nil
}

// An approvalFlag is the name of one of the four policies, or empty.
type approvalFlag string

func (f *approvalFlag) String() string { return string(*f) }

func (f *approvalFlag) Type() string { return "POLICY" }

func (f *approvalFlag) Set(name string) error {
	if !slices.Contains(policy.Approvals(), name) {
		return fmt.Errorf("it must be one of %s", strings.Join(policy.Approvals(), ", "))
	}
	*f = approvalFlag(name)
	return nil
}

func addApprovalFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().Var((*approvalFlag)(name), "approval", "also apply this policy, where it is stricter than the owner's: "+strings.Join(policy.Approvals(), ", "))
}

// addPeriodFlags adds --since and --until.
func addPeriodFlags(cmd *cobra.Command, q *audit.Query) {
	cmd.Flags().Var(timeFlag{&q.Since}, "since", "from this time, date, or duration ago (7d)")
	cmd.Flags().Var(timeFlag{&q.Until}, "until", "up to this time, date, or duration ago")
}

// refuseEmpty is the PreRunE of a command whose flags narrow what it acts on.
// An empty one, as from an unset variable, would pass for "all" or "the default".
func refuseEmpty(cmd *cobra.Command, _ []string) error { return noneEmpty(cmd.Flags()) }

func noneEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if text := strings.Trim(f.Value.String(), "[] "); text == "" && strings.HasPrefix(f.Value.Type(), "string") && f.Name != "purpose" {
			err = usagef("--%s cannot be empty", f.Name)
		}
	})
	return err
}
