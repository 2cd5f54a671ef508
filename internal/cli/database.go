package cli

import (
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

func (a *app) databaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "database", Short: "Set up PostgreSQL for several nodes, or move this home into it"}
	cmd.AddCommand(a.databaseSetupCommand(), a.databaseImportCommand())
	return cmd
}

// onPostgres is asOwner for a command that makes no sense on SQLite.
func (a *app) onPostgres(run func(owner admin.Admin, cmd *cobra.Command) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if os.Getenv("PROCURA_DATABASE_URL") == "" {
			return usagef("set PROCURA_DATABASE_URL to the database, as its owner")
		}
		owner, err := a.owner()
		if err != nil {
			return err
		}
		return run(owner, cmd)
	}
}

func (a *app) databaseSetupCommand() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Create or migrate the tables, and a role that can add to the log but not change it",
		Long: "Create or migrate the tables, and a role for the nodes that can add to the log but not change it.\n" +
			"If the role is new, its password is printed, once. Run this again after each upgrade.",
		Example: "  PROCURA_DATABASE_URL=postgres://owner@localhost/procura procura database setup",
		Args:    exactly(0),
		RunE: a.onPostgres(func(owner admin.Admin, _ *cobra.Command) error {
			if !regexp.MustCompile(`^[\w@.-]{1,63}$`).MatchString(role) {
				return usagef("--role takes a name of up to 63 letters, digits and _ @ . -")
			}
			password, err := owner.SetUpRole(role)
			if err != nil {
				return err
			}
			a.notef("%s is ready. Let the nodes connect as %s.", owner.Gate.Store, role)
			if password != "" {
				a.notef("Its password, which is not shown again:")
				a.printf("%s", password)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&role, "role", "procura_node", "the `NAME` of the role that nodes connect as")
	return cmd
}

func (a *app) databaseImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import",
		Short:   "Move this home into an empty PostgreSQL database; the home then takes no more calls",
		Example: "  PROCURA_DATABASE_URL=postgres://owner@localhost/procura procura database import",
		Args:    exactly(0),
		RunE: a.onPostgres(func(owner admin.Admin, cmd *cobra.Command) error {
			home, err := homeDir()
			if err != nil {
				return err
			}
			entries, err := owner.Import(cmd.Context(), home)
			if err != nil {
				return err
			}
			a.printf("Moved %s, with %d entries, into %s.", home, entries, owner.Gate.Store)
			if keys().File == "" {
				a.notef("Its key is in this machine's keychain. For other machines: procura key rotate --file FILE")
			}
			return nil
		}),
	}
}
