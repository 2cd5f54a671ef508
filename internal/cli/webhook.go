package cli

import (
	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
)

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
			address, err := a.webhookURL()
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

func (a *app) webhookURL() (string, error) {
	if isTerminal(a.stdin) {
		return a.askSecret("The webhook's URL (hidden): ")
	}
	text, err := readText(a.stdin, "the URL", maxSecretInput)
	return string(text), err
}
