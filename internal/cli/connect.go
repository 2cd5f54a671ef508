package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

const (
	maxSecretInput = 64 << 10
	maxCAFile      = 1 << 20
)

type connectFlags struct {
	admin.Connection
	caFile, email string
	mcp           mcpFlags
}

func (a *app) connectCommand() *cobra.Command {
	var f connectFlags
	cmd := &cobra.Command{
		Use:   "connect NAME [-- COMMAND...]",
		Short: "Add a service and store its secret",
		Long: `Add a service to the policy, or change one, and store its secret.

These names are presets, unless --allow or --auth is given: anthropic, gemini, gitea,
github and openai.

The secret comes from a hidden prompt, or from the standard input. With --auth login
that is the password, after a line with the e-mail address unless --email gives it.
With --auth oauth it is the client's secret, and a second line may give a refresh token.`,
		Example: `  procura connect github --repo octo/site
  procura connect my-service --url https://api.example.com --allow 'GET /items?limit,page'
  procura connect my-service < new-token.txt
  procura connect notes --read ~/notes --allow-read 'read_*' -- mcp-server-filesystem ~/notes
  procura connect --from .mcp.json`,
		Args:              f.mcp.takeArgs,
		PreRunE:           refuseEmpty,
		ValidArgsFunction: a.completeService,
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, args []string) error {
		if len(args) == 0 {
			return a.importServers(cmd.Context(), owner, f.Allow, &f.mcp)
		}
		f.Name = args[0]
		return a.connect(cmd, owner, &f)
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.URL, "url", "", "the service's base `URL`")
	flags.StringArrayVar(&f.Allow, "allow", nil, "a request that agents may make, such as 'GET /items/{id}?fields', or an MCP tool (repeatable)")
	flags.StringArrayVar(&f.Repos, "repo", nil, "github, gitea: reach only the repository `OWNER/NAME` (repeatable)")
	flags.StringVar(&f.Auth, "auth", "", "bearer (the default), header:NAME, basic:USER, query:NAME, login, oauth, delegated or none")
	flags.StringVar(&f.caFile, "ca", "", "a PEM `FILE` with the authority that signed the service's certificate")
	flags.StringVar(&f.User, "user", "", "store the secret for this user's calls only")
	flags.StringVar(&f.email, "email", "", "login: the e-mail address")
	flags.StringVar(&f.Login.Path, "login-path", "", "login: where to post (default /login)")
	flags.StringVar(&f.Login.UserField, "user-field", "", "login: the field for the address (default email)")
	flags.StringVar(&f.Login.PasswordField, "password-field", "", "login: the field for the password (default password)")
	flags.StringVar(&f.Login.TokenField, "token-field", "", "login: the reply's field with the token, such as data.token (default token)")
	flags.StringVar(&f.OAuth.TokenURL, "token-url", "", "oauth: the token endpoint")
	flags.StringVar(&f.OAuth.ClientID, "client-id", "", "oauth: the client's id")
	flags.StringSliceVar(&f.OAuth.Scopes, "oauth-scope", nil, "oauth: a scope to ask for (repeatable)")
	f.mcp.register(flags)
	return a.orInConsole(cmd)
}

func (a *app) connect(cmd *cobra.Command, owner admin.Admin, f *connectFlags) error {
	c, err := a.connection(cmd, owner, f)
	if err != nil {
		return err
	}
	service, err := owner.Draft(c)
	if err != nil {
		return err
	}
	entered, err := a.credentials(owner, service, f)
	if err != nil {
		return err
	}
	if err := a.storeConnection(cmd.Context(), owner, c, entered); err != nil {
		return err
	}
	if service.MCP != nil {
		return a.acceptOffers(cmd.Context(), owner, service, f.User, f.Allow, &f.mcp)
	}
	if entered != nil {
		_, _ = owner.Gate.AuthorityIfUsed() // made while the key is at hand; `run` reports a failure
	}
	if len(service.Tools()) == 0 {
		a.notef("Connected %s, with nothing allowed yet. Next: procura connect %[1]s --allow 'GET /PATH'", f.Name)
	} else {
		a.notef("Connected %s. To see what an agent can call: procura instructions %[1]s", f.Name)
	}
	return nil
}

// connection completes what the flags say.
func (a *app) connection(cmd *cobra.Command, owner admin.Admin, f *connectFlags) (c admin.Connection, err error) {
	p, err := owner.Gate.Store.Policy()
	if c = f.Connection; err != nil {
		return c, err
	}
	if f.caFile != "" {
		pem, err := a.readFile(f.caFile, maxCAFile)
		if c.CA = string(pem); err != nil {
			return c, err
		}
	}
	old, _ := p.Service(c.Name)
	mcpOnly := []string{"secret", "read", "write", "host", "allow-read", "accept", "rewrite"}
	switch server, i := &f.mcp.server, slices.IndexFunc(mcpOnly, cmd.Flags().Changed); {
	case old != nil && old.MCP != nil || server.URL != "" || len(server.Command) > 0:
		c.MCP, c.Allow = server, nil // what is allowed are its offers
		err = errors.Join(makeAbsolute(server.Read), makeAbsolute(server.Write))
	case i >= 0:
		err = usagef("--%s is for an MCP server: give --mcp-url, or its command after --", mcpOnly[i])
	case old == nil && isTerminal(a.stdin) && !c.IsPreset():
		err = a.askForService(&c)
	}
	return c, err
}

// askForService asks for what a new service lacks.
func (a *app) askForService(c *admin.Connection) (err error) {
	if c.URL == "" {
		if c.URL, err = a.ask("Base URL of " + c.Name + ": "); err != nil {
			return err
		}
		if c.Auth == "" {
			if c.Auth, err = a.ask("Auth (bearer, header:NAME, basic:USER, query:NAME, login, none) [bearer]: "); err != nil {
				return err
			}
		}
	}
	for more := len(c.Allow) == 0; more; {
		rule, err := a.ask("Allow a request, such as GET /items?limit,page (Enter when done): ")
		if err != nil {
			return err
		}
		if more = rule != ""; more {
			c.Allow = append(c.Allow, rule)
		}
	}
	return nil
}

func (a *app) disconnectCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:               "disconnect NAME",
		Short:             "Remove a service and its secrets",
		Example:           "  procura disconnect my-service",
		Args:              exactly(1),
		PreRunE:           refuseEmpty,
		ValidArgsFunction: a.completeService,
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			if err := owner.Disconnect(args[0], user); err != nil {
				return err
			}
			a.notef("Disconnected %s.", args[0])
			return nil
		}),
	}
	cmd.Flags().StringVar(&user, "user", "", "remove only this user's secret")
	return cmd
}

// storeConnection also says what changed.
func (a *app) storeConnection(ctx context.Context, owner admin.Admin, c admin.Connection, entered *admin.Credentials) error {
	changes, err := owner.Connect(ctx, c, entered)
	if err != nil {
		return err
	}
	for _, change := range changes {
		a.notef("  %s", change)
	}
	if entered != nil {
		a.notef("  + secret of %s", c.Name)
	}
	return nil
}
