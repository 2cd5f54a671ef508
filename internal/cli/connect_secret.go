package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/policy"
)

// credentials returns what the owner enters, or nil to keep what is stored.
func (a *app) credentials(owner admin.Admin, s *policy.Service, f *connectFlags) (*admin.Credentials, error) {
	if !admin.NeedsSecret(s) {
		return nil, nil
	}
	connected, err := owner.Connected(s, f.User)
	if err != nil {
		return nil, err
	}
	keep := connected && (s.MCP != nil || len(f.Allow)+len(f.Repos) > 0) // only the list of tools changes
	if !isTerminal(a.stdin) {
		return a.pipedCredentials(s, f.email, keep)
	}
	if keep && (s.MCP == nil || !a.confirm("Enter the secret of "+s.Name+" again?")) {
		return nil, nil
	}
	if _, err := owner.Gate.Vault.Key(); err != nil { // say so before the secret is typed
		return nil, err
	}
	return a.typedCredentials(s, f.email)
}

func (a *app) pipedCredentials(s *policy.Service, email string, optional bool) (*admin.Credentials, error) {
	input, err := a.readSecret(s.Name)
	if err != nil {
		return nil, err
	}
	text := strings.TrimRight(strings.ReplaceAll(input, "\r\n", "\n"), "\r\n")
	first, second, twoLines := strings.Cut(text, "\n")
	switch {
	case text == "" && optional:
		return nil, nil
	case text == "":
		return nil, fmt.Errorf("%s needs a secret for this url, ca and auth, and the standard input is empty: "+
			"pipe it in, or run this on a terminal; if it takes none, pass --auth none", s.Name)
	case s.Auth == policy.AuthEnv:
		return envCredentials(s.MCP.Secrets, strings.Split(text, "\n"))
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
	if s.Auth == policy.AuthEnv {
		values := make([]string, len(s.MCP.Secrets))
		for i, name := range s.MCP.Secrets {
			if values[i], err = a.readSecret(name); err != nil {
				return nil, err
			}
		}
		return envCredentials(s.MCP.Secrets, values)
	}
	c := &admin.Credentials{Email: email}
	if s.Auth == "login" && email == "" {
		if c.Email, err = a.ask("E-mail address: "); err != nil {
			return nil, err
		}
	}
	kind, _, _ := strings.Cut(s.Auth, ":")
	name := cmp.Or(map[string]string{"login": "Password", "basic": "Password", "oauth": "Client secret"}[kind], "Token")
	if c.Secret, err = a.readSecret(name + " for " + s.URL); err != nil {
		return nil, err
	}
	if s.Auth == "oauth" {
		c.RefreshToken, err = a.askSecret("Refresh token (hidden; Enter for none): ")
	}
	return c, err
}

// envCredentials takes a line for each variable, in order: its value, or NAME=value.
func envCredentials(names, lines []string) (*admin.Credentials, error) {
	values := map[string]string{}
	for i, line := range lines[:min(len(lines), len(names))] {
		if name, value, named := strings.Cut(line, "="); named && slices.Contains(names, name) {
			values[name] = strings.TrimSpace(value)
		} else {
			values[names[i]] = strings.TrimSpace(line)
		}
	}
	if len(lines) != len(names) || len(values) != len(names) {
		return nil, fmt.Errorf("give one line for each of %s, in that order or as NAME=value", strings.Join(names, ", "))
	}
	return admin.EnvCredentials(values)
}
