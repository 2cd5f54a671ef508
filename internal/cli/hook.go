package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

const (
	// exitHookFailed stops the tool call in every client. Other codes let it run.
	exitHookFailed exitCode = 2
	// hookDeadline comes before the client's own, after which it would run the tool.
	hookDeadline = 20 * time.Second
	maxHookInput = 64 << 20
)

func takesClient(cmd *cobra.Command) *cobra.Command {
	for _, client := range hook.Clients() {
		cmd.ValidArgs = append(cmd.ValidArgs, string(client))
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || !slices.Contains(cmd.ValidArgs, args[0]) {
			return fmt.Errorf("name one client of %v", cmd.ValidArgs)
		}
		return nil
	}
	return cmd
}

func (a *app) hookCommand() *cobra.Command {
	return takesClient(&cobra.Command{
		Use:     "hook CLIENT",
		Short:   "Answer a coding agent's tool call; setup installs this",
		Example: `  echo '{"tool_name":"Bash","tool_input":{"command":"ls"}}' | procura hook claude`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// It is never stopped: a client waits for the process to end, not for its answer.
			time.AfterFunc(hookDeadline, func() {
				a.notef("procura: no decision within %s. %s", hookDeadline, hook.Failed)
				os.Exit(int(exitHookFailed))
			})
			if err := a.hook(cmd.Context(), hook.Client(args[0])); err != nil {
				a.notef("procura: %v. %s", err, hook.Failed)
				return exitHookFailed
			}
			return nil
		},
	})
}

func (a *app) hook(ctx context.Context, client hook.Client) error {
	input, err := readText(a.stdin, "the tool call", maxHookInput)
	if err != nil {
		return err
	}
	h := &hook.Hook{Client: client, Caller: caller()}
	h.Gate = func() (gate.Adviser, error) {
		g, err := a.agentGate()
		if _, remote := g.(remoteGate); remote { // on a signed-in machine too, the OS user is nobody there
			h.Caller.LocalUser = ""
		}
		return g, err
	}
	if err := a.situate(&h.Command); err != nil {
		return err
	}
	switch client { // these two give as cwd a folder that their model can choose
	case hook.Claude:
		h.SessionDir = os.Getenv("CLAUDE_PROJECT_DIR")
	case hook.Codex:
		h.SessionDir = h.Command.Dir
	}
	if h.Procura, err = procuraOnThisGate(h.Command.State); err != nil {
		return err
	}
	answer, err := h.Answer(ctx, input)
	if err == nil && answer != nil {
		_, err = a.stdout.Write(append(answer, '\n'))
	}
	return err
}

// procuraOnThisGate returns shell text that starts this program as it is set up
// now, since clients keep variables from the commands that they run. A token is
// never spelled out: if it is kept back, it is empty, and so refused.
func procuraOnThisGate(state []string) (string, error) {
	text := "PROCURA_HOME=" + shell.Quote(state[0]) + " "
	if len(state) > 1 {
		text += "PROCURA_KEY_FILE=" + shell.Quote(state[1]) + " "
	}
	if _, set := token(); set {
		text += `PROCURA_TOKEN="$PROCURA_TOKEN" `
	}
	binary, err := os.Executable()
	return text + shell.Quote(binary), err
}

// resumeCommand is what a hook has a client run once its person has said yes.
func (a *app) resumeCommand() *cobra.Command {
	var c gate.Command
	cmd := &cobra.Command{
		Use:     "resume ID COMMAND",
		Short:   "Run a command that a coding agent has asked its person about",
		Example: "  procura resume apr_k3vq7mzd2hx4ta6b 'rm notes.txt'",
		Hidden:  true,
		Args:    exactly(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.passOnYes(args[0]); err != nil {
				a.printProblem(action.AsProblem(err))
				return exitRefused
			}
			c.Text = args[1]
			return a.exec(cmd.Context(), caller(), &c)
		},
	}
	cmd.Flags().BoolVar(&c.Unconfined, "unconfined", false, "as for exec")
	addHookFlags(cmd, &c)
	return cmd
}

func (a *app) passOnYes(id string) error {
	owner, err := a.owner()
	if err != nil {
		return err
	}
	approval, err := owner.Approval(id)
	switch {
	case err != nil || approval.Status == action.Approved:
		return err
	case !approval.InClient:
		return action.Problemf(action.Blocked, "no coding agent has asked about %s; only `procura approve` answers it", id)
	}
	_, err = owner.Answer(id, approval.Digest, true)
	return err
}

func (a *app) setupCommand() *cobra.Command {
	var remove bool
	cmd := takesClient(&cobra.Command{
		Use:     "setup CLIENT",
		Short:   "Put Procura's hook and MCP server in a coding agent's settings",
		Long:    "Put Procura's hook and MCP server in the settings of claude, codex, gemini or opencode. All else in them is kept.",
		Example: "  procura setup claude\n  procura setup claude --remove",
		RunE: func(_ *cobra.Command, args []string) error {
			if runtime.GOOS == "windows" && !remove {
				return errors.New("the hook reads bash, which agents on Windows do not write; run the agent in WSL 2")
			}
			s, err := setupOf(hook.Client(args[0]))
			if err != nil {
				return err
			}
			s.Remove = remove
			changed, err := s.Apply()
			for _, path := range changed {
				a.notef("Changed %s.", path)
			}
			switch {
			case err != nil:
				return err
			case len(changed) == 0:
				a.notef("Nothing had to change.")
			default:
				a.notef("Restart %s for this to take effect.", s.Client)
			}
			if remove {
				return nil
			}
			_, err = s.Check(currentProject(s.Home))
			return err
		},
	})
	cmd.Flags().BoolVar(&remove, "remove", false, "take both out again")
	return cmd
}

func setupOf(client hook.Client) (s hook.Setup, err error) {
	s.Client = client
	if s.Home, err = os.UserHomeDir(); err != nil {
		return s, err
	}
	if s.Binary, err = os.Executable(); err != nil {
		return s, err
	}
	// A package manager's link outlives an upgrade; the file behind it does not.
	if link, err := exec.LookPath("procura"); err == nil && sameFile(link, s.Binary) {
		s.Binary = link
	}
	return s, nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func currentProject(home string) string {
	dir, _ := os.Getwd() // without one there are no project settings to read
	return sandbox.FindProject(dir, home)
}

// checkSandbox fails for want of a sandbox only under the policy that relies on one.
func checkSandbox(owner admin.Admin) []finding {
	err := sandbox.Available()
	if err == nil {
		return []finding{{subject: "sandbox", state: "available"}}
	}
	if p, _ := owner.Gate.Store.Policy(); p != nil && p.Shell.Approval == policy.Confined {
		return []finding{{subject: "sandbox", err: fmt.Errorf("none, so `confined` asks: %w", err)}}
	}
	return []finding{{subject: "sandbox", state: "none, so commands run unconfined: " + err.Error()}}
}

// checkHooks has a line for each client that has settings here.
func checkHooks(admin.Admin) (findings []finding) {
	for _, client := range hook.Clients() {
		s, err := setupOf(client)
		if err != nil {
			return []finding{{subject: "hooks", err: err}}
		}
		if _, err := os.Stat(s.Dir()); err != nil {
			continue
		}
		f := finding{subject: string(client), state: "the hook is active"}
		installed, err := s.Check(currentProject(s.Home))
		if err != nil {
			f.err = fmt.Errorf("the hook is not active: %w", err)
		} else if !installed {
			f.state = "no hook; `procura setup " + string(client) + "` adds it"
		}
		findings = append(findings, f)
	}
	return findings
}
