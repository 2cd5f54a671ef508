package cli

import (
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Watch the gate guard an example shop",
		Long:    "Run the real gate against an example shop. It needs no set-up or network, and leaves your own state alone.",
		Example: "  procura demo",
		Args:    exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt) // so that Ctrl-C too removes its home
			defer stop()
			color := isTerminal(a.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
			return demo.Run(ctx, demo.Options{Out: a.stdout, Color: color, Confirmation: writeConfirmation})
		},
	}
}
