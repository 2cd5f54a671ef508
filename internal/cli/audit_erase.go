package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

func (a *app) pruneCommand() *cobra.Command {
	var before time.Time
	cmd := &cobra.Command{
		Use:     "prune --before TIME",
		Short:   "Erase the details of old entries for good; the log still verifies",
		Example: "  procura audit prune --before 90d",
		Args:    cobra.NoArgs,
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, _ []string) error {
		if before.IsZero() {
			return usagef("say what to prune: --before a time, a date, or a duration such as 90d")
		}
		erased, err := owner.Prune(cmd.Context(), before)
		if err == nil {
			a.printf("Erased the details of %s from before %s.", entryCount(erased), before.Format(time.RFC3339))
		}
		return err
	})
	cmd.Flags().Var(timeFlag{&before}, "before", "a time, a date, or a duration ago (90d)")
	return cmd
}

func (a *app) eraseCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:   "erase --user USER",
		Short: "Erase one user's details for good; the log still verifies",
		Long: `Revoke a user's grants, and erase the details of their entries, their approvals and histories,
and their grants' attributes and purposes. Who did what, and how it was decided, stays.`,
		Example: "  procura audit erase --user ana",
		Args:    cobra.NoArgs,
		PreRunE: refuseEmpty,
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, _ []string) error {
		if user == "" {
			return usagef("say whose details to erase: --user USER")
		}
		erased, revoked, err := owner.EraseUser(cmd.Context(), user)
		if len(revoked) > 0 {
			a.printRevoked(revoked)
		}
		if err == nil {
			a.printf("Erased the details of %s of %s.", entryCount(erased), user)
		}
		return err
	})
	cmd.Flags().StringVar(&user, "user", "", "the `USER` whose details to erase")
	return cmd
}
