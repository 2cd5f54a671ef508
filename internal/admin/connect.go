package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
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

// Credentials are what the owner enters. Secret is the token, the password or
// the OAuth client's secret.
type Credentials struct {
	Secret string
	// Email is the name to log in with, for auth: login.
	Email string
	// RefreshToken is for auth: oauth; without one, the client's own rights are used.
	RefreshToken string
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

// NeedsSecret reports whether the owner has to enter a secret for a service.
func NeedsSecret(s *policy.Service) bool { return s.Auth != "none" && s.Auth != "delegated" }

// Connected reports whether a secret is stored that fits the service as it is.
func (a Admin) Connected(s *policy.Service, user string) (bool, error) {
	row, err := a.Gate.Store.Secret(s.Name, user)
	return row != nil && row.Binding == s.Binding(), err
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
			if err := errors.Join(tx.PutSecret(row), a.recordSecret(tx, "stored", row)); err != nil {
				return err
			}
		}
		return nil
	})
	return changes, err
}

// seal turns what was entered into the secret to keep: for a login, only its token.
func (a Admin) seal(ctx context.Context, s *policy.Service, user string, in Credentials) (*store.Secret, error) {
	forGit := s.Auth == "basic:x-access-token"                               // how a forge takes a token from git
	if forGit || s.Auth != "login" && !strings.HasPrefix(s.Auth, "basic:") { // a password may end in a space
		in.Secret = strings.TrimSpace(in.Secret)
	}
	if forGit || s.Auth == "bearer" { // as copied from a header; the gate adds the scheme
		in.Secret = strings.TrimPrefix(in.Secret, "Bearer ")
	}
	switch {
	case in.Secret == "" && in.RefreshToken == "":
		return nil, errors.New("the secret is empty; for a service that takes none, pass --auth none")
	case strings.ContainsFunc(in.Secret, unicode.IsControl):
		return nil, errors.New("the secret holds a line break or another control character: enter it alone, on one line")
	}
	if _, err := a.Gate.Vault.Key(); err != nil { // before a refresh token is spent
		return nil, err
	}
	secret := vault.Secret{Value: in.Secret}
	var err error
	switch {
	case s.ByConsent() && user == "":
		secret = vault.Secret{ClientSecret: in.Secret}
	case s.ByConsent(): // a token of the user's own, in place of their consent
		secret.Refresh = strings.TrimSpace(in.RefreshToken)
	case s.Auth == "login":
		var token upstream.Token
		token, err = a.Gate.Upstream.Login(ctx, gate.TargetOf(s), upstream.LoginSpec(s.Login), in.Email, in.Secret)
		secret = vault.Secret{Value: token.Access, Expires: token.Expires}
	case s.Auth == "oauth":
		secret, err = a.Gate.ExchangeOAuth(ctx, s, vault.Secret{ClientSecret: in.Secret, Refresh: strings.TrimSpace(in.RefreshToken)})
	}
	if err != nil {
		return nil, fmt.Errorf("signing in to %s: %w", s.Name, err)
	}
	return a.Gate.Vault.Seal(vault.Slot{Service: s.Name, User: user, Binding: s.Binding()}, secret)
}

func (a Admin) recordSecret(tx *store.Tx, event string, row *store.Secret) error {
	leaf := audit.Leaf{Kind: audit.KindSecret, Event: event, By: a.By, Audience: row.Service, User: row.User}
	return audit.Record(tx, leaf, fmt.Sprintf("secret %s by %s", event, a.By), nil)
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

func (a Admin) removeSecrets(tx *store.Tx, services []string, user string) (removed bool, err error) {
	rows, err := tx.Secrets()
	if err != nil {
		return false, err
	}
	for _, row := range rows {
		if !slices.Contains(services, row.Service) || vault.IsOwn(row) || user != "" && row.User != user {
			continue
		}
		removed = true
		if err := errors.Join(tx.DeleteSecret(row.Service, row.User), a.recordSecret(tx, "removed", row)); err != nil {
			return false, err
		}
	}
	return removed, nil
}

// Unconnected returns the services that lack the shared secret that they need.
func (a Admin) Unconnected(p *policy.Policy) (names []string, err error) {
	for _, name := range p.ServiceNames() {
		s, problem := p.Service(name)
		if problem != nil {
			return nil, problem
		}
		connected, err := a.Connected(s, "")
		if err != nil {
			return nil, err
		}
		if NeedsSecret(s) && !s.PerUser && !connected {
			names = append(names, name)
		}
	}
	return names, nil
}
