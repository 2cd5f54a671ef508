package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/vault"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Rotate the key that seals the secrets, or go on without a lost one"}
	cmd.AddCommand(a.keyRotateCommand(), a.keyResetCommand(), &cobra.Command{
		Use:     "add",
		Short:   "Add a key beside the one in use, and print its id",
		Example: "  procura key add",
		Args:    exactly(0),
		RunE: func(*cobra.Command, []string) error {
			key, err := keys().Add()
			if err == nil {
				a.printf("%s", key.ID)
			}
			return err
		},
	})
	return cmd
}

func (a *app) keyResetCommand() *cobra.Command {
	var sure bool
	cmd := &cobra.Command{
		Use:   "reset --delete-secrets",
		Short: "Go on with a new key when the old one is lost; the log stays",
		Long: `Delete the secrets that a lost key sealed, and make a new key. The log, the policy, grants and
hosts stay. Look for the key first, and run procura backup, which needs none, in case it turns up.`,
		Example: "  procura key reset --delete-secrets",
		Args:    exactly(0),
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, _ []string) error {
		if !sure {
			return usagef("every stored secret would have to be entered again: confirm that with --delete-secrets")
		}
		done, err := owner.ResetKey()
		if err != nil {
			return err
		}
		a.printf("The store's key is now %s. Restart what is running; `procura ca` and `procura jwks` have changed.", done.KeyID)
		for _, row := range done.Deleted {
			if row.User == "" {
				a.printf("Enter again: procura connect %s", row.Service)
			} else {
				a.printf("Enter again: procura connect %s --user %s", row.Service, shell.Quote(row.User))
			}
		}
		if done.CheckpointKey != "" {
			a.printf("Keep new checkpoints apart from the old, which verify with: --key %s", done.CheckpointKey)
		}
		return nil
	})
	cmd.Flags().BoolVar(&sure, "delete-secrets", false, "confirm that the key is lost for good")
	return cmd
}

func (a *app) keyRotateCommand() *cobra.Command {
	var id, file string
	cmd := &cobra.Command{
		Use:     "rotate",
		Short:   "Seal every secret with another key, while the gate runs",
		Example: "  procura key rotate\n  procura key rotate --to \"$(procura key add)\"",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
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
			a.notef("Set PROCURA_KEY_FILE=%s from now on, and restart what is running.", shell.Quote(file))
		}
		return nil
	})
	cmd.Flags().StringVar(&id, "to", "", "the `ID` of a key from procura key add (default: a new key)")
	cmd.Flags().StringVar(&file, "file", "", "use the key in this `FILE`, created if need be, in place of the keychain's")
	cmd.MarkFlagsMutuallyExclusive("to", "file")
	return cmd
}

func (a *app) caCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ca",
		Short:   "Print the certificate that programs behind the proxy must trust",
		Example: "  procura ca > procura-ca.pem",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			certificate, err := owner.Gate.Authority()
			if err == nil {
				_, err = io.WriteString(a.stdout, certificate)
			}
			return err
		}),
	}
}

func (a *app) jwksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jwks",
		Short: "Print the public keys of delegated tokens, or replace the signing key",
		Args:  exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			set, err := owner.Gate.JWKS()
			if err != nil {
				return err
			}
			return printJSON(a.stdout, set)
		}),
	}
	var alg string
	rotate := &cobra.Command{
		Use:     "rotate",
		Example: "  procura jwks rotate --alg RS256",
		Short:   "Sign with a new key; the old one stays listed while its tokens live",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			id, err := owner.Gate.RotateSigningKey(alg, owner.By)
			if err == nil {
				a.printf("Delegated tokens are now signed with %s.", id)
			}
			return err
		}),
	}
	rotate.Flags().StringVar(&alg, "alg", "", "ES256 or RS256 (default: as the old key, or ES256)")
	cmd.AddCommand(rotate)
	return cmd
}
