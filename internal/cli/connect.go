package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/policy"
)

const (
	maxSecretInput = 64 << 10
	maxCAFile      = 1 << 20
)

type connectFlags struct {
	admin.Connection
	caFile, email string
}

func (a *app) connectCommand() *cobra.Command {
	var f connectFlags
	cmd := &cobra.Command{
		Use:   "connect NAME",
		Short: "Add a service and store its secret",
		Long: `Add a service to the policy, or change one, and store its secret.

These names are presets, unless --allow or --auth is given: anthropic, gemini, gitea,
github and openai.

The secret comes from a hidden prompt, or from the standard input. With --auth login
that is the password, after a line with the e-mail address unless --email gives it.
With --auth oauth it is the client's secret, and a second line may give a refresh token.`,
		Example: `  procura connect github --repo octo/site
  procura connect my-service --url https://api.example.com --allow 'GET /items?limit,page'
  procura connect my-service < new-token.txt`,
		Args:              exactly(1),
		PreRunE:           refuseEmpty,
		ValidArgsFunction: a.completeService,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Name = args[0]
			return a.connect(cmd, &f)
		},
	}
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
	return a.orInConsole(a.withMCP(cmd, &f))
}

func (a *app) connect(cmd *cobra.Command, f *connectFlags) error {
	owner, err := a.owner()
	if err != nil {
		return err
	}
	if err := a.readCA(f); err != nil {
		return err
	}
	if err := a.askForService(owner, f); err != nil {
		return err
	}
	service, err := owner.Draft(f.Connection)
	if err != nil {
		return err
	}
	entered, err := a.credentials(owner, service, f)
	if err != nil {
		return err
	}
	if err := a.store(cmd.Context(), owner, f.Connection, entered); err != nil {
		return err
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

func (a *app) readCA(f *connectFlags) error {
	if f.caFile == "" {
		return nil
	}
	pem, err := a.readFile(f.caFile, maxCAFile)
	f.CA = string(pem)
	return err
}

// askForService asks, on a terminal, for what a new service lacks.
func (a *app) askForService(owner admin.Admin, f *connectFlags) error {
	p, err := owner.Gate.Store.Policy()
	if err != nil {
		return err
	}
	if _, missing := p.Service(f.Name); missing == nil || !isTerminal(a.stdin) || f.IsPreset() {
		return nil
	}
	if f.URL == "" {
		if f.URL, err = a.ask("Base URL of " + f.Name + ": "); err != nil {
			return err
		}
		if f.Auth == "" {
			if f.Auth, err = a.ask("Auth (bearer, header:NAME, basic:USER, query:NAME, login, none) [bearer]: "); err != nil {
				return err
			}
		}
	}
	for more := len(f.Allow) == 0; more; {
		rule, err := a.ask("Allow a request, such as GET /items?limit,page (Enter when done): ")
		if err != nil {
			return err
		}
		if more = rule != ""; more {
			f.Allow = append(f.Allow, rule)
		}
	}
	return nil
}

// credentials returns what the owner enters, or nil to keep what is stored.
func (a *app) credentials(owner admin.Admin, s *policy.Service, f *connectFlags) (*admin.Credentials, error) {
	if !admin.NeedsSecret(s) {
		return nil, nil
	}
	connected, err := owner.Connected(s, f.User)
	if err != nil {
		return nil, err
	}
	keep := connected && len(f.Allow)+len(f.Repos) > 0 // only the list of requests changes
	if !isTerminal(a.stdin) {
		return a.pipedCredentials(s, f.email, keep)
	}
	if keep {
		return nil, nil
	}
	if _, err := owner.Gate.Vault.Key(); err != nil { // say so before the secret is typed
		return nil, err
	}
	return a.typedCredentials(s, f.email)
}

func (a *app) pipedCredentials(s *policy.Service, email string, optional bool) (*admin.Credentials, error) {
	input, err := readText(a.stdin, "the secret", maxSecretInput)
	if err != nil {
		return nil, err
	}
	text := strings.TrimRight(strings.ReplaceAll(string(input), "\r\n", "\n"), "\r\n")
	first, second, twoLines := strings.Cut(text, "\n")
	switch {
	case text == "" && optional:
		return nil, nil
	case text == "":
		return nil, fmt.Errorf("%s needs a secret for this url, ca and auth, and the standard input is empty: "+
			"pipe it in, or run this on a terminal; if it takes none, pass --auth none", s.Name)
	case s.Auth == "oauth":
		return &admin.Credentials{Secret: first, RefreshToken: second}, nil
	case s.Auth != "login" || email != "":
		return &admin.Credentials{Email: email, Secret: text}, nil
	case !twoLines:
		return nil, errors.New("a login needs an e-mail address: pass --email, or put it on a line before the password")
	}
	return &admin.Credentials{Email: strings.TrimSpace(first), Secret: second}, nil
}

func (a *app) typedCredentials(s *policy.Service, email string) (_ *admin.Credentials, err error) {
	c := &admin.Credentials{Email: email}
	if s.Auth == "login" && email == "" {
		if c.Email, err = a.ask("E-mail address: "); err != nil {
			return nil, err
		}
	}
	kind, _, _ := strings.Cut(s.Auth, ":")
	name := cmp.Or(map[string]string{"login": "Password", "basic": "Password", "oauth": "Client secret"}[kind], "Token")
	if c.Secret, err = a.askSecret(fmt.Sprintf("%s for %s (hidden): ", name, s.URL)); err != nil {
		return nil, err
	}
	if s.Auth == "oauth" {
		c.RefreshToken, err = a.askSecret("Refresh token (hidden; Enter for none): ")
	}
	return c, err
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
