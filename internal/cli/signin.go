package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/server"
	"github.com/procura/procura/internal/signin"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const (
	signInWait = 10 * time.Minute
	signInPoll = 500 * time.Millisecond
)

func (a *app) signInCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "signin [URL]",
		Short: "Sign this machine in to a team's gate",
		Long: `Sign this machine in to a team's gate, in a browser here or anywhere else.
From then on run, the hook, mcp and the agent's commands use that gate, as you.
Without a URL, sign in to the same gate again.`,
		Example: "  procura signin https://gate.example.com",
		Args:    between(0, 1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			old, err := a.machine()
			if err != nil {
				return err
			}
			m, err := newMachine(owner, old, strings.Join(args, ""))
			if err != nil {
				return err
			}
			s := signIn{m.url, grant.NewToken("prs")}
			who, err := a.awaitSignIn(s, !noBrowser && isTerminal(a.stdin))
			if err != nil {
				return err
			}
			if old != nil {
				_ = old.signOut() // it may have ended; its token is about to be forgotten
			}
			if err := m.keep(s.token); err != nil {
				return err
			}
			a.printf("Signed in as %s (%s), until %s.", who.Name, who.User, who.Expires.Local().Format(time.DateTime))
			a.notef("Approvals wait for you at %s%s", m.url, policy.ConsolePath)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	return cmd
}

// newMachine checks all that it can before a person is sent to their browser.
func newMachine(owner admin.Admin, old *machine, url string) (*machine, error) {
	home := owner.Gate
	if url = strings.TrimSpace(url); url == "" && old == nil {
		return nil, usagef("name the team's gate: procura signin https://gate.example.com")
	} else if url == "" {
		url = old.url
	} else if !strings.Contains(url, "://") {
		url = "https://" + url
	}
	url, _, _ = strings.Cut(url+"/", policy.ConsolePath) // as copied from the address bar
	p, err := home.Store.Policy()
	if err != nil {
		return nil, err
	}
	if _, remote := gateURL(); remote {
		return nil, errors.New("PROCURA_URL is set, and would be used in place of the sign-in; unset it")
	}
	if home.Store.OnPostgres() || p.SignIn != nil {
		return nil, errors.New("this store is a team's gate itself; to sign in on this machine, unset PROCURA_DATABASE_URL or set another PROCURA_HOME")
	}
	_, err = home.Vault.Key()
	return &machine{home, strings.TrimRight(url, "/")}, err
}

// awaitSignIn sends the person to the gate's page, and waits until the gate knows the token.
func (a *app) awaitSignIn(s signIn, browse bool) (who server.SignedIn, err error) {
	if err := s.call(http.MethodGet, "", nil, &who); strings.Contains(fmt.Sprint(err), "unknown authority") {
		return who, fmt.Errorf("%v; add your team's certificate authority to this machine's, or name its file in SSL_CERT_FILE", err)
	} else if !hasCode(err, action.InvalidToken) {
		return who, fmt.Errorf("%s takes no sign-in: %w", s.url, err)
	}
	name, _ := os.Hostname() // only a label
	link, code := signin.MachineLink(s.url, s.token, name)
	a.notef("Open this link in a browser, and check that it shows the code %s:\n\n  %s\n", code, link)
	if browse {
		go openBrowser(link)
	}
	for deadline := time.Now().Add(signInWait); time.Now().Before(deadline); time.Sleep(signInPoll) {
		err := s.call(http.MethodGet, "", nil, &who)
		if err == nil || !hasCode(err, action.InvalidToken) && action.AsProblem(err).Code != action.Unavailable {
			return who, err
		}
	}
	return who, fmt.Errorf("nobody signed in within %s; run this again", signInWait)
}

func (m *machine) keep(token string) error {
	row, err := m.home.Vault.Seal(m.slot(), vault.Secret{Refresh: token})
	if err != nil {
		return err
	}
	return m.home.Store.Update(func(tx *store.Tx) error { return errors.Join(tx.PutSecret(row), tx.Set(teamSetting, m.url)) })
}

func (m *machine) signOut() error {
	s, err := m.signIn()
	if err != nil {
		return err
	}
	if err := s.call(http.MethodDelete, "", nil, nil); !hasCode(err, action.InvalidToken) {
		return err
	}
	return nil
}

func (a *app) signOutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "signout",
		Short:   "End this machine's sign-in, and the grants that it started",
		Example: "  procura signout",
		Args:    exactly(0),
		RunE: func(*cobra.Command, []string) error {
			m, err := a.machine()
			if err != nil || m == nil {
				return errors.Join(err, errors.New("this machine is not signed in, or PROCURA_URL is set"))
			}
			untold := m.signOut()
			err = m.home.Store.Update(func(tx *store.Tx) error {
				return errors.Join(tx.DeleteSecret(m.slot().Service, ""), tx.Set(teamSetting, ""))
			})
			if err == nil && untold != nil {
				return fmt.Errorf("the sign-in is forgotten here, but the gate was not told, and what is running goes on; revoke it at %s%s: %w", m.url, policy.ConsolePath, untold)
			}
			if err == nil {
				a.printf("Signed out of %s.", m.url)
			}
			return err
		},
	}
}

// orInConsole keeps an owner's command from seeming to work on a signed-in machine,
// where it would act on a gate that no agent uses. Only `revoke ID` is passed on.
func (a *app) orInConsole(cmd *cobra.Command) *cobra.Command {
	here := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch m, err := a.machine(); {
		case err != nil:
			return err
		case m == nil:
			return here(cmd, args)
		case cmd.Name() != "revoke" || len(args) != 1 || args[0] == grant.LocalAgent || cmd.Flags().NFlag() > 0:
			return fmt.Errorf("this machine is signed in to a team's gate: do this at %s%s, or first run `procura signout`", m.url, policy.ConsolePath)
		default:
			if err = m.revoke(args[0]); err == nil {
				a.printf("Revoked %s.", args[0])
			}
			return err
		}
	}
	return cmd
}

// noteTeam keeps a signed-in machine's own policy or log from passing for the one that its agents use.
func (a *app) noteTeam() {
	if m, _ := a.machine(); m != nil { // the command itself reports a store that does not open
		a.notef("procura: this shows only this machine's own gate; its agents use the team's, at %s%s", m.url, policy.ConsolePath)
	}
}

// checkTeam is for doctor.
func (a *app) checkTeam(admin.Admin) []finding {
	m, _ := a.machine() // checkStore reports that
	if m == nil {
		return nil
	}
	var who server.SignedIn
	s, err := m.signIn()
	if err == nil {
		err = s.call(http.MethodGet, "", nil, &who)
	}
	if err != nil {
		err = fmt.Errorf("%s: %v; run `procura signin` or `procura signout`", m.url, err)
	}
	return []finding{{"team", fmt.Sprintf("agents use %s, as %s", m.url, who.Name), err}}
}
