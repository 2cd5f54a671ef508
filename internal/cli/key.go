package cli

import (
	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/vault"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Rotate the key that seals the secrets"}
	cmd.AddCommand(a.keyRotateCommand(), &cobra.Command{
		Use:     "add",
		Short:   "Add a key beside the one in use, and print its id",
		Example: "  procura key add",
		Args:    exactly(0),
		RunE: func(*cobra.Command, []string) error {
			key, err := keys().Add()
			if err != nil {
				return err
			}
			a.printf("%s", key.ID)
			return nil
		},
	})
	return cmd
}

func (a *app) keyRotateCommand() *cobra.Command {
	var id, file string
	cmd := &cobra.Command{
		Use:     "rotate",
		Short:   "Seal every secret with another key, while the gate runs",
		Example: "  procura key rotate\n  procura key rotate --to \"$(procura key add)\"",
		Args:    exactly(0),
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, _ []string) error {
		if _, err := owner.Gate.Vault.Key(); err != nil { // before another is made
			return err
		}
		var to *vault.Key
		var err error
		switch {
		case id != "":
			to, err = keys().Load(id)
		case file != "":
			to, err = vault.Keys{File: file}.Create()
		case owner.Gate.Store.OnPostgres():
			err = usagef("every node needs the new key first: run `procura key add`, give them all the key file, then pass --to ID")
		default:
			to, err = keys().Add()
		}
		if err != nil {
			return err
		}
		if err := owner.RotateKey(cmd.Context(), to); err != nil {
			return err
		}
		a.printf("Every secret is sealed with key %s. The old key is kept, for older backups.", to.ID)
		if file != "" {
			a.notef("Set PROCURA_KEY_FILE=%s from now on, and restart what is running.", shellQuote(file))
		}
		return nil
	})
	cmd.Flags().StringVar(&id, "to", "", "the `ID` of a key from procura key add (default: a new key)")
	cmd.Flags().StringVar(&file, "file", "", "use the key in this `FILE`, created if need be, in place of the keychain's")
	cmd.MarkFlagsMutuallyExclusive("to", "file")
	return cmd
}
