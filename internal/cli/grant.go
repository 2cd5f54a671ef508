package cli

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// addGrantFlags adds the flags that describe a grant.
func addGrantFlags(flags *pflag.FlagSet, s *grant.Spec) {
	flags.SortFlags = false
	flags.StringVar(&s.User.ID, "user", "", "the user whose authority it is")
	flags.StringVar(&s.Agent, "agent", "", "the agent that holds it")
	flags.StringSliceVar((*[]string)(&s.Services), "service", nil, "a service that it covers (repeatable)")
	flags.StringSliceVar((*[]string)(&s.Scopes), "scope", nil, "a scope that it holds, exact or ending in * (repeatable)")
	flags.StringArrayVar((*[]string)(&s.Resources), "resource", nil, "a resource that it is limited to, exact or ending in * (repeatable)")
	flags.StringVar(&s.Session, "session", "", "the session's `ID` (default: a new one)")
	flags.StringVar(&s.Instance, "instance", "", "a name for this running copy of the agent")
	flags.StringVar(&s.Purpose, "purpose", "", "what it is for")
	flags.Var(durationFlag{&s.Life}, "ttl", "how long it lasts, such as 90s, 12h or 7d (default 15m)")
	flags.Int64Var(&s.Uses, "uses", 0, "the most actions that it allows (default: no limit)")
}

// checkGrantFlags refuses a zero or an empty value, which would otherwise pass for "left out".
func checkGrantFlags(flags *pflag.FlagSet, s grant.Spec) error {
	if flags.Changed("uses") && s.Uses <= 0 {
		return usagef("--uses must be above zero")
	}
	return noneEmpty(flags)
}

func (a *app) grantCommand() *cobra.Command {
	var spec grant.Spec
	var asJSON, local bool
	cmd := &cobra.Command{
		Use:   "grant",
		Short: "Give an agent a token with some of a user's authority",
		Long: `Give an agent a token with some of a user's authority.
With PROCURA_TOKEN set, make a narrower grant for a sub-agent, which inherits what is not given.`,
		Example: "  PROCURA_TOKEN=$(procura grant --user ana --agent shop-assistant --service shop --scope orders:read) my-agent",
		Args:    exactly(0),
	}
	cmd.RunE = a.asOwner(func(owner admin.Admin, _ []string) error {
		if local {
			return owner.RestoreLocal(osUser())
		}
		if err := checkGrantFlags(cmd.Flags(), spec); err != nil {
			return err
		}
		if spec.User.ID == "" || spec.Agent == "" || len(spec.Scopes) == 0 {
			return usagef("a grant needs --user, --agent and --scope")
		}
		issued, err := owner.Grant(spec, "")
		if err != nil {
			return err
		}
		return a.printIssued(issued, asJSON)
	})
	addGrantFlags(cmd.Flags(), &spec)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the token with the grant's id, session and expiry")
	cmd.Flags().BoolVar(&local, "local", false, "let calls without a token work again, after their grant was revoked")
	return a.withToken(cmd, func(cmd *cobra.Command, g agentGate, _ []string) error { return a.delegate(cmd, g, spec, asJSON) })
}

func (a *app) printIssued(issued gate.Issued, asJSON bool) error {
	if asJSON {
		return printJSON(a.stdout, issued)
	}
	a.printf("%s", issued.Token)
	if isTerminal(a.stdout) {
		a.notef("Grant %s lasts until %s. Its token is not shown again.", issued.Credential, issued.Expires.Local().Format(time.DateTime))
	}
	return nil
}

func addSelectorFlags(flags *pflag.FlagSet, sel *store.Selector) {
	flags.StringVar(&sel.Session, "session", "", "the grants of this session")
	flags.StringVar(&sel.User, "user", "", "the grants of this user")
	flags.StringVar(&sel.Agent, "agent", "", "the grants of this agent")
}

func (a *app) grantsCommand() *cobra.Command {
	var sel store.Selector
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:     "grants",
		Short:   "List the grants in force",
		Example: "  procura grants --user ana",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			grants, err := owner.Grants(sel, all)
			if err != nil {
				return err
			}
			if !asJSON {
				return a.printGrants(grants, owner.Gate.Store.Now())
			}
			for _, g := range grants {
				if err := printJSON(a.stdout, g); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	addSelectorFlags(cmd.Flags(), &sel)
	cmd.Flags().BoolVar(&all, "all", false, "the expired and revoked ones too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}

func (a *app) printGrants(grants []*grant.Grant, now time.Time) error {
	if len(grants) == 0 {
		a.notef("No grants.")
		return nil
	}
	rows := [][]string{{"GRANT", "USER", "AGENT", "SESSION", "SERVICES", "SCOPES", "USED", "LEFT", "PARENT"}}
	for _, g := range grants {
		used, left := "-", g.Expires.Sub(now).Round(time.Second).String()
		if g.Uses > 0 {
			used = strconv.FormatInt(g.Used, 10) + "/" + strconv.FormatInt(g.Uses, 10)
		}
		if g.Revoked {
			left = "revoked"
		} else if !g.Expires.After(now) {
			left = "expired"
		}
		rows = append(rows, []string{g.ID, g.User.ID, g.Agent, g.Session, strings.Join(g.Services, ","), strings.Join(g.Scopes, ","), used, left, g.Parent})
	}
	return printTable(a.stdout, rows)
}

func (a *app) revokeCommand() *cobra.Command {
	var sel store.Selector
	cmd := &cobra.Command{
		Use:   "revoke [ID]",
		Short: "End grants, and those delegated from them, at once",
		Long: `End a grant, or all grants of a session, a user or an agent, with their descendants.
The ID "local" stands for your calls without a token; they stay refused until "procura grant --local".
With PROCURA_TOKEN set, end a grant that was delegated from that one.`,
		Example: "  procura revoke cred_k3vq7mzd2hx4ta6b\n  procura revoke --user ana",
		Args:    between(0, 1),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			if sel.ID = strings.Join(args, ""); sel == (store.Selector{}) || len(args) == 1 && sel.ID == "" {
				return usagef("say what to revoke: an ID, --session, --user or --agent")
			}
			if sel.ID == grant.LocalAgent || sel == (store.Selector{Agent: grant.LocalAgent}) {
				id, err := owner.Gate.LocalGrant(osUser()) // so that there is one to stay revoked
				if err != nil {
					return err
				}
				if sel.ID != "" {
					sel.ID = id
				}
			}
			revoked, err := owner.Revoke(sel)
			if err != nil {
				return err
			}
			a.printRevoked(revoked)
			return nil
		}),
	}
	addSelectorFlags(cmd.Flags(), &sel)
	return a.withToken(cmd, func(_ *cobra.Command, g agentGate, args []string) error { return a.revokeOwn(g, sel, args) })
}

func (a *app) printRevoked(revoked []*grant.Grant) {
	for _, g := range revoked {
		a.printf("Revoked %s (%s for %s).", g.ID, g.Agent, g.User.ID)
		if g.Agent == grant.LocalAgent && g.User.Issuer == grant.OwnerIssuer {
			a.notef("Calls without a token stay refused until: procura grant --local")
		}
	}
	if len(revoked) == 0 {
		a.notef("No such grant was in force.")
	}
}
