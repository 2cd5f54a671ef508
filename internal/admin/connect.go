package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
)

// A Connection adds a service to the policy, or changes one. What is left empty
// stays as it is. A name that package preset has brings its services with it.
type Connection struct {
	Name string
	// Source names the door, for the policy's history. The default is "connect".
	Source string
	// CA is PEM.
	URL, CA, Auth string
	// Allow holds rules such as "GET /items?limit,page".
	Allow []string
	// Drop holds tools, and parameters as "TOOL?PARAMETER", that are no longer allowed.
	Drop []string
	// Repos limits a forge's preset to these repositories, each as OWNER/NAME.
	Repos []string
	// MCP, if set, says that the service is an MCP server.
	MCP   *policy.MCPServer
	Login upstream.LoginSpec
	OAuth upstream.OAuthSpec
	// User, if set, is the one user whose calls the secret serves.
	User string
}

func (c Connection) edit(e *policy.Editor, current *policy.Policy) error {
	if c.usesPreset(current) {
		if err := c.editPreset(e, current); err != nil {
			return err
		}
		c.URL = "" // the preset has placed it
	} else if len(c.Repos) > 0 {
		return errRepos
	}
	set := func(value string, path ...string) {
		if value != "" {
			e.Set(value, slices.Concat([]string{"services", c.Name}, path)...)
		}
	}
	c.editMCP(e)
	set(c.URL, "url")
	set(c.CA, "ca")
	set(c.Auth, "auth")
	set(c.Login.Path, "login", "path")
	set(c.Login.UserField, "login", "user_field")
	set(c.Login.PasswordField, "login", "password_field")
	set(c.Login.TokenField, "login", "token_field")
	set(c.OAuth.TokenURL, "oauth", "token_url")
	set(c.OAuth.ClientID, "oauth", "client_id")
	if len(c.OAuth.Scopes) > 0 {
		e.Set(c.OAuth.Scopes, "services", c.Name, "oauth", "scopes")
	}
	for _, kind := range []string{"login", "oauth"} {
		if c.Auth != "" && c.Auth != kind && c.Login == (upstream.LoginSpec{}) && c.OAuth.TokenURL == "" {
			e.Delete("services", c.Name, kind) // the settings of the sign-in that it replaces
		}
	}
	for _, what := range c.Drop {
		if err := e.Drop(c.Name, what); err != nil {
			return err
		}
	}
	for _, rule := range c.Allow {
		if err := e.Allow(c.Name, rule); err != nil {
			return err
		}
	}
	return nil
}

// draft returns the policy with the connection in it, and its service.
func (c Connection) draft(v *store.View) (*policy.Policy, *policy.Service, error) {
	current, err := v.Policy()
	if err != nil {
		return nil, nil, err
	}
	if _, problem := current.Service(c.Name); problem != nil && c.URL == "" && c.MCP == nil && !c.IsPreset() {
		return nil, nil, fmt.Errorf("%q is not in the policy, and a new service needs --url%s", c.Name, policy.Suggest(c.Name, current.ServiceNames()))
	}
	next, err := current.Edit(func(e *policy.Editor) error { return c.edit(e, current) })
	if err != nil {
		return nil, nil, err
	}
	service, problem := next.Service(c.Name)
	if problem != nil {
		return nil, nil, errors.New(problem.Detail)
	}
	if service.PerUser && c.User == "" && NeedsSecret(service) && !service.ByConsent() {
		return nil, nil, fmt.Errorf("%s takes a secret for each user: say whose with --user", c.Name)
	}
	return next, service, nil
}

// Draft checks a connection and returns the service as it would be. It changes nothing.
func (a Admin) Draft(c Connection) (*policy.Service, error) {
	_, service, err := c.draft(&a.Gate.Store.View)
	return service, err
}

// Connect stores a connection and its secret together, or neither. With nil
// credentials, the stored secret stays. It returns the changes to the policy.
func (a Admin) Connect(ctx context.Context, c Connection, entered *Credentials) (changes []string, err error) {
	drafted, service, err := c.draft(&a.Gate.Store.View)
	if err != nil {
		return nil, err
	}
	var rows []*store.Secret
	for _, name := range sharing(drafted, c.Name) {
		if s, _ := drafted.Service(name); entered != nil && NeedsSecret(s) {
			row, err := a.seal(ctx, s, c.User, *entered)
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
	err = a.Gate.Store.Update(func(tx *store.Tx) error {
		next, now, err := c.draft(&tx.View)
		if err != nil {
			return err
		}
		if now.Binding() != service.Binding() {
			return fmt.Errorf("%s was changed meanwhile: connect it again", c.Name)
		}
		if changes, err = a.setPolicy(tx, next, cmp.Or(c.Source, "connect")); err != nil {
			return err
		}
		for _, row := range rows {
			if err := a.putSecret(tx, row); err != nil {
				return err
			}
		}
		return nil
	})
	return changes, err
}

// Disconnect removes a service from the policy, with all of its secrets. If a
// user is named, it removes only that user's secret.
func (a Admin) Disconnect(name, user string) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		names := sharing(current, name)
		removed, err := a.removeSecrets(tx, names, user)
		if err != nil {
			return err
		}
		_, missing := current.Service(name)
		switch {
		case removed && (missing != nil || user != ""):
			return nil
		case missing != nil:
			return errors.New(missing.Detail)
		case user != "":
			return fmt.Errorf("%s has no secret for %s", name, user)
		}
		next, err := current.Edit(func(e *policy.Editor) error {
			for _, name := range names {
				e.Delete("services", name)
			}
			return nil
		})
		if err != nil {
			// Other parts of the policy name it. Its keys go all the same.
			if removed {
				return nil
			}
			return fmt.Errorf("%s has no secret, and the policy still needs it: %w", name, err)
		}
		_, err = a.setPolicy(tx, next, "disconnect")
		return err
	})
}

// ConnectWhole is Connect for a form. It refuses a change that would leave the
// service without a secret that fits, and leaves each user's own secret to them.
func (a Admin) ConnectWhole(ctx context.Context, c Connection, entered *Credentials) ([]string, error) {
	if entered != nil {
		return a.Connect(ctx, c, entered)
	}
	c.User = a.By // nothing is stored for them
	s, err := a.Draft(c)
	if err != nil {
		return nil, err
	}
	connected, err := a.Connected(s, "")
	if err != nil {
		return nil, err
	}
	if NeedsSecret(s) && !s.PerUser && !connected {
		return nil, fmt.Errorf("enter the secret of %s: a stored one serves only the address and sign-in that it was entered for", s.Name)
	}
	return a.Connect(ctx, c, nil)
}
