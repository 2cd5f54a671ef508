package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/signin"
)

func (a *app) teamCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "team", Short: "Set up sign-in with an identity provider, and see who is signed in"}
	cmd.AddCommand(&cobra.Command{
		Use:     "secret",
		Short:   "Store the gate's client secret for the policy's identity provider",
		Example: "  procura team secret < client-secret.txt",
		Args:    exactly(0),
		RunE:    a.storeProviderSecret,
	}, &cobra.Command{
		Use:     "list",
		Short:   "List the sign-ins in force; revoke --user ends a person's",
		Example: "  procura team list",
		Args:    exactly(0),
		RunE:    a.asOwner(a.listSignIns),
	})
	return cmd
}

func (a *app) storeProviderSecret(cmd *cobra.Command, _ []string) error {
	owner, err := a.owner()
	if err != nil {
		return err
	}
	provider := &signin.Provider{Gate: owner.Gate}
	s, err := provider.Settings()
	if err != nil {
		return fmt.Errorf("%v; add it, and run `procura apply` first", err)
	}
	if _, err := provider.Discover(cmd.Context(), s); err != nil {
		return err
	}
	secret, err := a.readSecret("Client secret for " + s.Issuer)
	if err == nil {
		err = owner.SetProviderSecret(s, secret)
	}
	if err == nil {
		a.notef("Stored. The redirect URI to register at the provider is %s%s", s.URL, signin.Callback)
	}
	return err
}

func (a *app) listSignIns(owner admin.Admin, _ []string) error {
	all, err := owner.SignIns()
	if err != nil {
		return err
	}
	if len(all) == 0 {
		a.notef("Nobody is signed in.")
		return nil
	}
	rows := [][]string{{"USER", "NAME", "WHERE", "UNTIL"}}
	for _, s := range all {
		rows = append(rows, []string{s.User, s.Name, strings.TrimSpace(s.Kind + " " + s.Machine), s.Expires.Local().Format(time.DateTime)})
	}
	return printTable(a.stdout, rows)
}
