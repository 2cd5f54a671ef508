package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// maxNoteInput bounds what `note -` reads; the gate has a limit of its own.
const maxNoteInput = 128 << 10

// asAgent adapts a function of the agent's gate to cobra.
func (a *app) asAgent(run func(cmd *cobra.Command, g agentGate, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		g, err := a.agentGate()
		if err != nil {
			return err
		}
		return run(cmd, g, args)
	}
}

// withToken makes an owner's command run its agent's version when a token is set.
func (a *app) withToken(cmd *cobra.Command, run func(cmd *cobra.Command, g agentGate, args []string) error) *cobra.Command {
	cmd.Annotations = alsoForAgents()
	if _, set := token(); set {
		cmd.RunE = a.asAgent(run)
	}
	return cmd
}

// waitingCaller is caller, waiting for approvals if wait is set.
func (a *app) waitingCaller(wait bool) gate.Caller {
	c := caller()
	if wait {
		c.Waiting = func(p *action.Problem) { a.notef("procura: %s", p.Detail) }
	}
	return c
}

// delegate is `grant` with a token.
func (a *app) delegate(cmd *cobra.Command, g agentGate, spec grant.Spec, asJSON bool) error {
	if cmd.Flags().Changed("local") {
		return errOwnerOnly("grant --local")
	}
	if err := checkGrantFlags(cmd.Flags(), spec); err != nil {
		return err
	}
	issued, err := g.Delegate(caller(), spec)
	if err != nil {
		return err
	}
	return a.printIssued(issued, asJSON)
}

// revokeOwn is `revoke` with a token.
func (a *app) revokeOwn(g agentGate, sel store.Selector, args []string) error {
	if sel != (store.Selector{}) {
		return errOwnerOnly("revoke by session, user or agent")
	}
	if len(args) == 0 {
		return usagef("say what to revoke: the ID of a grant that was delegated from this one")
	}
	ended, err := g.RevokeOwn(caller(), args[0])
	for _, id := range ended {
		a.printf("Revoked %s.", id)
	}
	if err == nil && len(ended) == 0 {
		a.notef("No such grant was in force.")
	}
	return err
}

func (a *app) askForMoreCommand() *cobra.Command {
	var wish gate.Request
	var wait bool
	cmd := &cobra.Command{
		Use:     "request --scope SCOPE --why TEXT",
		Short:   "Ask the user for more authority",
		Example: `  procura request --scope returns:create --why "The customer wants to return the lamp" --wait`,
		Args:    exactly(0),
		RunE: a.asAgent(func(cmd *cobra.Command, g agentGate, _ []string) error {
			if err := g.Request(cmd.Context(), a.waitingCaller(wait), wish); err != nil {
				return err
			}
			a.printf("The grant holds %s.", strings.Join(append(wish.Scopes, wish.Services...), ", "))
			return nil
		}),
	}
	cmd.Flags().StringSliceVar((*[]string)(&wish.Scopes), "scope", nil, "a scope to add to the grant (repeatable)")
	cmd.Flags().StringSliceVar((*[]string)(&wish.Services), "service", nil, "a service to add to the grant (repeatable)")
	cmd.Flags().StringVar(&wish.Why, "why", "", "the reason, which the user sees as the agent's own words")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the answer")
	cmd.MarkFlagsOneRequired("scope", "service")
	_ = cmd.MarkFlagRequired("why") // it exists
	return cmd
}

func (a *app) noteCommand() *cobra.Command {
	var note gate.Note
	cmd := &cobra.Command{
		Use:     "note TEXT...",
		Short:   "Add the agent's own words to the log",
		Long:    "Add the agent's own words to the log. A TEXT of - is read from the standard input.",
		Example: `  procura note --type task_end "Stopped: the export was refused"`,
		Args:    cobra.MinimumNArgs(1),
		RunE: a.asAgent(func(_ *cobra.Command, g agentGate, args []string) error {
			if note.Text = strings.Join(args, " "); note.Text == "-" {
				text, err := a.readFile("-", maxNoteInput)
				if err != nil {
					return err
				}
				note.Text = strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n"))
			}
			return g.Note(caller(), note)
		}),
	}
	cmd.Flags().StringVar(&note.Type, "type", "", "one word for what kind of note it is")
	return cmd
}
