package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Copy the log, the policy and the sealed secrets to a new file, while the gate runs",
		Example: "  procura backup monday.backup",
		Args:    exactly(1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			entries, err := owner.Backup(args[0])
			if err != nil {
				return fmt.Errorf("making the backup: %w", err)
			}
			a.printf("Wrote %s, with %d entries. The key that opens its secrets is not in it.", args[0], entries)
			return nil
		}),
	}
}

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back a backup, but no grant, approval or host",
		Long: "An empty store takes all of the backup, with every grant revoked and no hosts.\n" +
			"The store that it was made from takes back the policy and the secrets that it lacks, and keeps the rest.",
		Example: "  procura restore monday.backup",
		Args:    exactly(1),
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		done, err := owner.Restore(cmd.Context(), file)
		if err != nil {
			return fmt.Errorf("restoring %s: %w", args[0], err)
		}
		for _, change := range done.Changes {
			a.printf("  %s", change)
		}
		if !done.Whole {
			a.printf("Restored the policy and its secrets. The log, grants, approvals and hosts are as they were.")
			return nil
		}
		a.printf("Restored %d entries, the policy and its secrets.", done.Entries)
		a.notef("Every grant is revoked and there are no hosts, since a backup cannot know what was ended after it.\n" +
			"Add hosts again with `procura host add`; allow calls without a token again with `procura grant --local`.")
		return nil
	})
	return cmd
}
