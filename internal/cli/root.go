// Package cli is the command line. It wires everything below it, and decides nothing.
package cli

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/launch"
	"github.com/procura/procura/internal/startup"
)

// The groups of --help. The owner's commands are refused when a token is set.
const (
	agentGroup = "agent"
	ownerGroup = "owner"
	otherGroup = "other"
)

// commands lists every command, in the order of --help.
func (a *app) commands() map[string][]*cobra.Command {
	return map[string][]*cobra.Command{
		agentGroup: {
			a.requestCommand("get"),
			a.requestCommand("post"),
			a.requestCommand("put"),
			a.requestCommand("patch"),
			a.requestCommand("delete"),
			a.callCommand(),
			a.instructionsCommand(),
			a.execCommand(),
			a.checkCommand(),
			a.hookCommand(),
			a.mcpCommand(),
			a.askForMoreCommand(),
			a.noteCommand(),
		},
		ownerGroup: {
			a.connectCommand(),
			a.disconnectCommand(),
			a.applyCommand(),
			a.policyCommand(),
			a.orInConsole(a.grantCommand()),
			a.orInConsole(a.grantsCommand()),
			a.orInConsole(a.revokeCommand()),
			a.orInConsole(a.freezeCommand()),
			a.orInConsole(a.unfreezeCommand()),
			a.orInConsole(a.approveCommand()),
			a.orInConsole(a.rejectCommand()),
			a.auditCommand(),
			a.reviewCommand(),
			a.traceCommand(),
			a.bundleCommand(),
			a.replayCommand(),
			a.uiCommand(),
			a.webhookCommand(),
			a.launchCommand(),
			a.serveCommand(),
			a.caCommand(),
			a.hostCommand(),
			a.teamCommand(),
			a.signInCommand(),
			a.signOutCommand(),
			a.jwksCommand(),
			a.backupCommand(),
			a.restoreCommand(),
			a.databaseCommand(),
			a.keyCommand(),
			a.testCommand(),
			a.setupCommand(),
			a.resumeCommand(),
			a.doctorCommand(),
		},
		otherGroup: {
			a.demoCommand(),
			a.chatCommand(),
			a.versionCommand(),
		},
	}
}

// commandsFor spares the commands that an agent runs all the time the cost of
// building the others, and marks them as brief.
func (a *app) commandsFor(args []string) map[string][]*cobra.Command {
	if len(args) == 0 {
		return a.commands()
	}
	var cmd *cobra.Command
	switch name := args[0]; name {
	case "get", "post", "put", "patch", "delete":
		cmd = a.requestCommand(name)
	case "call":
		cmd = a.callCommand()
	case "exec":
		cmd = a.execCommand()
	case "hook":
		cmd = a.hookCommand()
	case "audit":
		debug.SetGCPercent(400) // it keeps little, so the collector would run all the time
		return a.commands()
	default:
		return a.commands()
	}
	a.brief = true
	debug.SetGCPercent(400) // most are then over before the first collection
	startup.Go(func() {
		gate.Warm(args[0] == "hook" || args[0] == "exec")
		if args[0] == "exec" {
			launch.Warm()
		}
	})
	return map[string][]*cobra.Command{agentGroup: {cmd}}
}

// gatherEvery is how many brief commands it takes, on average, to call [startup.GatherPages].
// Asking whether it is needed would cost each of them as much as calling it.
const gatherEvery = 16

// Main runs one command and returns its exit code.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	rejoinGate()
	root := a.root(a.commandsFor(args))
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(context.Background())
	if err != nil && !a.started {
		err = asUsage(err)
	}
	code := a.report(cmd, err)
	if a.opened != nil {
		// The action is over. A failure here must not pass for the action's own.
		a.report(cmd, a.opened.Close())
	}
	if a.brief && rand.N(gatherEvery) == 0 {
		startup.GatherPages()
	}
	return code
}

// Commands returns the tree of commands, to be described rather than run.
func Commands() *cobra.Command {
	a := new(app)
	return a.root(a.commands())
}

func (a *app) root(commands map[string][]*cobra.Command) *cobra.Command {
	cobra.EnableCommandSorting, cobra.EnableCaseInsensitive = false, true
	root := &cobra.Command{
		Use:  "procura",
		Long: "Procura gives an AI agent narrow, short-lived authority, and never your keys.",
		Example: `  procura connect my-service --url https://api.example.com --allow 'GET /items?limit,page'
  procura get my-service /items`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.start,
	}
	root.CompletionOptions.DisableDefaultCmd = a.brief
	if !a.brief {
		root.Version = version()
		root.SetVersionTemplate("procura {{.Version}}\n")
	}
	for _, group := range []*cobra.Group{
		{ID: agentGroup, Title: "The agent's commands:"},
		{ID: ownerGroup, Title: "The owner's commands (refused when PROCURA_TOKEN is set):"},
		{ID: otherGroup, Title: "Other commands:"},
	} {
		root.AddGroup(group)
		for _, cmd := range commands[group.ID] {
			cmd.GroupID = group.ID
			root.AddCommand(asParent(cmd))
		}
	}
	root.SetHelpCommandGroupID(otherGroup)
	root.SetCompletionCommandGroupID(otherGroup)
	return root
}

// asParent gives a command that has others under it their examples, and makes
// a misspelt one an error: cobra would print the help and report success.
func asParent(cmd *cobra.Command) *cobra.Command {
	if cmd.Example == "" {
		for _, child := range cmd.Commands() {
			cmd.Example = strings.Trim(cmd.Example+"\n"+child.Example, "\n")
		}
	}
	if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return cmd
}

// alsoForAgents annotates an owner's command that does the agent's version of
// its job when a token is set.
func alsoForAgents() map[string]string { return map[string]string{agentGroup: "too"} }

// start runs once the command line is known to be well formed.
func (a *app) start(cmd *cobra.Command, _ []string) error {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	a.started = true
	top := cmd
	for top.HasParent() && top.Parent().HasParent() {
		top = top.Parent()
	}
	if _, set := token(); set && top.GroupID == ownerGroup && top.Annotations[agentGroup] == "" {
		return errOwnerOnly(top.Name())
	}
	return availableOn(runtime.GOOS, top.Name())
}

func errOwnerOnly(command string) error {
	return action.Problemf(action.Blocked, "%s is one of the owner's commands, and PROCURA_TOKEN is set", command)
}
