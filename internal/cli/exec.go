package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/launch"
)

// exitRefused is what a shell gives for a command that it cannot execute.
const exitRefused exitCode = 126

func (a *app) execCommand() *cobra.Command {
	var c gate.Command
	var byID bool
	cmd := &cobra.Command{
		Use:   "exec COMMAND",
		Short: "Run one shell string through the gate, in the sandbox",
		Long: "Classify one shell string, ask if the policy says so, and run it in the sandbox.\n" +
			"The exit code is the command's, or 126 if it was refused.",
		Example: "  procura exec 'git status'\n  procura exec --approval always 'go test ./...'",
		Args:    oneCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.Text = args[0]
			who := caller()
			if !byID && os.Getenv(hook.ByIDVariable) == "" {
				who.Prompt = a.prompt(c.Text)
			}
			return a.exec(cmd.Context(), who, &c)
		},
	}
	addApprovalFlag(cmd, &c.Approval)
	cmd.Flags().BoolVar(&c.Unconfined, "unconfined", false, "run outside the sandbox; this always asks")
	cmd.Flags().BoolVar(&byID, "by-id", false, "do not ask here: refuse with an id for procura approve")
	addHookFlags(cmd, &c)
	cmd.SetFlagErrorFunc(flagOfCommand)
	return cmd
}

func oneCommand(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errUnquoted(cmd)
	}
	return nil
}

// flagOfCommand explains an unknown flag that follows a word, as in `exec ls -l`.
func flagOfCommand(cmd *cobra.Command, err error) error {
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown && cmd.Flags().NArg() > 0 {
		return fmt.Errorf("%w; %w", err, errUnquoted(cmd))
	}
	return err
}

func errUnquoted(cmd *cobra.Command) error {
	return fmt.Errorf("give the command as one quoted string: %s 'ls -l'", cmd.CommandPath())
}

// addHookFlags adds what a hook passes on when it rewrites a command. None of
// it carries authority: naming a project does no more than changing to it.
func addHookFlags(cmd *cobra.Command, c *gate.Command) {
	for name, value := range map[string]*string{"project": &c.Project, "client": &c.Client.Name, "session": &c.Client.Session, "sub-agent": &c.Client.SubAgent} {
		cmd.Flags().StringVar(value, name, "", "")
		cmd.Flags().Lookup(name).Hidden = true
	}
}

// exec runs a command with this process's streams, and ends as it does.
func (a *app) exec(ctx context.Context, who gate.Caller, c *gate.Command) error {
	a.brief = true
	c.Stdin, c.Stdout, c.Stderr, c.Foreground = a.stdin, a.stdout, a.stderr, true
	code, err := a.runCommand(ctx, who, c)
	switch {
	case err != nil:
		a.printProblem(action.AsProblem(err))
		return exitRefused
	case code != 0:
		return exitCode(code)
	}
	return nil
}

func (a *app) runCommand(ctx context.Context, who gate.Caller, c *gate.Command) (int, error) {
	g, err := a.agentGate()
	if err != nil {
		return 0, err
	}
	if err := a.situate(c); err != nil {
		return 0, err
	}
	return g.Exec(ctx, who, c)
}

// situate fills in what every command takes from this process. `exec`, `check`
// and `hook` all go through it, so that they describe a command alike.
func (a *app) situate(c *gate.Command) (err error) {
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return fmt.Errorf("finding the working folder: %w", err)
	}
	if c.Project != "" {
		if c.Project, err = filepath.Abs(c.Project); err != nil {
			return err
		}
	}
	if c.Home, err = os.UserHomeDir(); err != nil {
		return fmt.Errorf("finding the home folder, whose credentials must be protected: %w", err)
	}
	c.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { // Procura's own secrets, even from an unconfined command
		return strings.HasPrefix(v, "PROCURA_DATABASE_URL=") || strings.HasPrefix(v, "PROCURA_ANCHOR_TOKEN=")
	})
	c.Network, c.Withhold = a.connectSandbox, launch.WithholdKeys
	c.State, err = statePaths()
	return err
}

// statePaths returns Procura's own folder and key file, which no command may reach.
func statePaths() ([]string, error) {
	dir, err := homeDir()
	if err != nil || keys().File == "" {
		return []string{dir}, err
	}
	file, err := filepath.Abs(keys().File)
	return []string{dir, file}, err
}

// prompt returns the question about a command on this process's terminal.
// Whatever a pipe holds is no answer.
func (a *app) prompt(command string) func(reason string) gate.Answer {
	return func(reason string) gate.Answer {
		if !isTerminal(a.stdin) {
			return gate.NoTerminal
		}
		interrupt := make(chan os.Signal, 1) // Ctrl-C is a no, and is logged as one
		signal.Notify(interrupt, os.Interrupt)
		defer signal.Stop(interrupt)
		yes := make(chan bool, 1)
		go func() { yes <- a.confirm(fmt.Sprintf("run '%s'? (%s)", command, reason)) }()
		select {
		case <-interrupt:
			fmt.Fprintln(a.stderr)
		case approved := <-yes:
			if approved {
				return gate.Yes
			}
		}
		return gate.No
	}
}
