package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
)

const (
	pendingPoll = 250 * time.Millisecond
	approveIt   = "Approve? [y/N] "
)

func (a *app) approveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "approve [ID]",
		Short:   "See an action that waits, and say yes or no",
		Long:    "Show an action that waits for approval, and ask. Without an ID, show each as it arrives.",
		Example: "  procura approve apr_k3vq7mzd2hx4ta6b\n  procura approve",
		Args:    between(0, 1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			if !isTerminal(a.stdin) {
				return errors.New("approve needs a terminal, so that a person sees what they approve")
			}
			if len(args) == 0 {
				return a.approveEach(owner)
			}
			approval, err := owner.Approval(args[0])
			if err != nil {
				return err
			}
			if approval.Status != action.Pending {
				return fmt.Errorf("the approval %s is %s, and takes no answer", approval.ID, approval.Status)
			}
			writeConfirmation(a.stderr, approval, owner.Gate.Store.Now())
			answer, err := a.ask(approveIt)
			if err != nil {
				return err
			}
			return a.answer(owner, approval, isYes(answer))
		}),
	}
}

// approveEach asks about each approval as it arrives, until the input ends.
func (a *app) approveEach(owner admin.Admin) error {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for in := bufio.NewScanner(a.stdin); in.Scan(); {
			lines <- strings.TrimSpace(in.Text())
		}
	}()
	a.notef("Waiting for actions to approve. Ctrl-C ends this.")
	for {
		pending, err := owner.Pending()
		if err != nil {
			return err
		}
		if len(pending) == 0 {
			select {
			case _, open := <-lines: // typed at no question, so it answers none
				if !open {
					return nil
				}
			case <-time.After(pendingPoll):
			}
			continue
		}
		writeConfirmation(a.stderr, pending[0], owner.Gate.Store.Now())
		fmt.Fprint(a.stderr, approveIt)
		answer, open := <-lines
		if !open {
			return nil
		}
		if err := a.answer(owner, pending[0], isYes(answer)); err != nil {
			a.notef("procura: %v", err)
		}
	}
}

func (a *app) answer(owner admin.Admin, shown *action.Approval, yes bool) error {
	if _, err := owner.Answer(shown.ID, shown.Digest, yes); err != nil {
		return err
	}
	switch {
	case !yes:
		a.notef("Rejected.")
	case shown.Kind == audit.KindGrant:
		a.notef("Added to the grant, until it ends.")
	case shown.Service == action.Tunnels:
		a.notef("Approved, for the rest of the session.")
	default:
		a.notef("Approved, for this one action.")
	}
	return nil
}

func (a *app) rejectCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "reject ID",
		Short:   "Refuse an action that waits",
		Example: "  procura reject apr_k3vq7mzd2hx4ta6b",
		Args:    exactly(1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			approval, err := owner.Approval(args[0])
			if err != nil {
				return err
			}
			return a.answer(owner, approval, false)
		}),
	}
}

// writeConfirmation shows what a person is asked. Every value is on one line
// with nothing in it obeyed, and the agent's own are quoted and set apart.
func writeConfirmation(w io.Writer, c *action.Approval, now time.Time) {
	printLine(w, "")
	what := fmt.Sprintf("to run %s on %s", c.Tool, c.Service)
	if c.Kind == audit.KindGrant {
		what = "for more authority, for as long as its grant lasts"
	}
	printLine(w, "%s, acting for %s, asks %s.", strings.Join(c.Agents, " ← "), c.User, what)
	rows := [][]string{{"", "Resource", c.Resource}}
	for _, f := range c.Facts {
		rows = append(rows, []string{"", f.Name, f.Text()})
	}
	_ = printTable(w, rows)
	if len(c.AgentWords) > 0 {
		printLine(w, "The agent's own words, which nothing vouches for:")
		rows = nil
		for _, f := range c.AgentWords {
			rows = append(rows, []string{"", f.Name, f.Quoted()})
		}
		_ = printTable(w, rows)
	}
	for _, warning := range c.Warnings {
		printLine(w, "Note: %s", warning)
	}
	if c.Approver != c.User {
		printLine(w, "The policy names %s as the approver.", c.Approver)
	}
	printLine(w, "%s expires in %s.", c.ID, c.Expires.Sub(now).Round(time.Second))
}

func (a *app) webhookCommand() *cobra.Command {
	var remove bool
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "webhook",
		Short:   "Tell a chat room when an action waits for approval",
		Long:    "Store the URL of a Slack-compatible webhook, from a hidden prompt or the standard input, and send it a test message.",
		Example: "  procura webhook\n  procura webhook --remove",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			if remove {
				return owner.RemoveWebhook("webhook")
			}
			address, err := a.readSecret("The webhook's URL")
			if err == nil {
				err = owner.SetWebhook(cmd.Context(), "webhook", address)
			}
			if err == nil {
				a.notef("The webhook is set, and has a test message.")
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&remove, "remove", false, "delete the webhook instead")
	return cmd
}
