package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

func (a *app) hostCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "host",
		Short: "Add, list and remove the applications that mint grants for their users",
		Args:  exactly(0),
		RunE:  a.asOwner(a.listHosts),
	}
	cmd.AddCommand(a.hostAddCommand(), &cobra.Command{
		Use:     "list",
		Example: "  procura host list",
		Short:   "List the hosts",
		Args:    exactly(0),
		RunE:    a.asOwner(a.listHosts),
	}, &cobra.Command{
		Use:     "remove NAME",
		Example: "  procura host remove shop-site",
		Short:   "End a host's key, and every grant that it minted",
		Args:    exactly(1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			revoked, err := owner.RemoveHost(args[0])
			if err == nil {
				a.printf("Removed the host %s. Grants ended: %d.", args[0], len(revoked))
			}
			return err
		}),
	})
	return cmd
}

func (a *app) hostAddCommand() *cobra.Command {
	var host store.Host
	cmd := &cobra.Command{
		Use:     "add NAME --agent AGENT",
		Short:   "Add a host, and print its key once",
		Example: "  procura host add shop-site --agent shop-assistant",
		Args:    exactly(1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			host.Name = args[0]
			key, err := owner.AddHost(&host)
			if err != nil {
				return err
			}
			a.printf("%s", key)
			if !host.SameUsers {
				a.notef("Its users are apart from the other hosts': secrets, `users` and delegated tokens name them %s%s/USER. See --same-users.", gate.HostPrefix, host.Name)
			}
			return nil
		}),
	}
	cmd.Flags().StringSliceVar(&host.Agents, "agent", nil, "an agent that it may mint grants for (repeatable)")
	cmd.Flags().BoolVar(&host.SameUsers, "same-users", false, "it signs in the same people, by the same ids, as the first host")
	_ = cmd.MarkFlagRequired("agent") // it exists
	return cmd
}

func (a *app) listHosts(owner admin.Admin, _ []string) error {
	hosts, err := owner.Gate.Store.Hosts()
	if err != nil {
		return err
	}
	rows := [][]string{{"HOST", "AGENTS", "USERS"}}
	for _, h := range hosts {
		users := "its own"
		if h.SameUsers {
			users = "shared"
		}
		rows = append(rows, []string{h.Name, strings.Join(h.Agents, ","), users})
	}
	return printTable(a.stdout, rows)
}
