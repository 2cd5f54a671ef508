package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
)

func addFreezeFlags(cmd *cobra.Command, f *grant.Freeze) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Service, "service", "", "only this service")
	flags.StringVar(&f.Tool, "tool", "", "only this tool")
	flags.StringVar(&f.Scope, "scope", "", "only this scope, exact or ending in *")
	flags.BoolVar(&f.Writes, "writes", false, "only what is not a read")
}

func (a *app) freezeCommand() *cobra.Command {
	var f grant.Freeze
	var list bool
	var incident, copyTo string
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "freeze",
		Short:   "Pause all actions, or some, at once; grants stay as they are",
		Example: "  procura freeze --writes\n  procura freeze --service shop --tool start_return\n  procura freeze --incident cred_k3vq7w2m5xh4b6zd",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			if incident != "" {
				return a.freezeIncident(cmd.Context(), owner, incident, copyTo)
			}
			if copyTo != "" {
				return usagef("--copy is for --incident")
			}
			if !list {
				if err := owner.Freeze(f); err != nil {
					return err
				}
			}
			freezes, err := owner.Gate.Store.Freezes()
			for _, f := range freezes {
				a.printf("Frozen: %s.", f)
			}
			if err == nil && len(freezes) == 0 {
				a.notef("Nothing is frozen.")
			}
			return err
		}),
	}
	addFreezeFlags(cmd, &f)
	cmd.Flags().BoolVar(&list, "list", false, "only show what is frozen")
	cmd.Flags().StringVar(&incident, "incident", "", "revoke the credential, session or action with this `ID`, freeze its kind of action, and copy the log")
	cmd.Flags().StringVar(&copyTo, "copy", "", "with --incident, write the log's copy to this new `FILE` (default: in the home)")
	for _, name := range []string{"service", "tool", "scope", "writes", "list"} {
		cmd.MarkFlagsMutuallyExclusive("incident", name)
	}
	return cmd
}

func (a *app) unfreezeCommand() *cobra.Command {
	var f grant.Freeze
	var all bool
	cmd := &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift the freeze that was made with the same flags",
		Example: "  procura unfreeze --writes\n  procura unfreeze --all",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			lifted, left, err := owner.Unfreeze(f, all)
			if err != nil {
				return err
			}
			for _, f := range lifted {
				a.printf("Lifted: %s.", f)
			}
			for _, f := range left {
				a.printf("Still frozen: %s.", f)
			}
			switch {
			case len(lifted) > 0:
			case len(left) > 0:
				return errors.New("nothing was lifted: give the same flags as to `procura freeze`, or --all")
			default:
				a.notef("Nothing was frozen, so nothing was lifted.")
			}
			return nil
		}),
	}
	addFreezeFlags(cmd, &f)
	cmd.Flags().BoolVar(&all, "all", false, "lift every freeze")
	for _, name := range []string{"service", "tool", "scope", "writes"} {
		cmd.MarkFlagsMutuallyExclusive("all", name)
	}
	return cmd
}
