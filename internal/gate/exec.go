package gate

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// A Command is one shell string, and what it takes to run it.
type Command struct {
	Place
	Text string
	// Approval is a policy to apply besides the owner's.
	Approval   string
	Unconfined bool
	Client     Client

	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Foreground is that of [sandbox.Spec].
	Foreground bool
	// With a Network, needing one is no reason to ask under `confined`.
	Network Network
	// Withhold, if set, hides more from a sandbox that is about to start.
	Withhold func(*sandbox.Spec) error
}

// A Network makes the gate, under a caller's authority and a [Command.Approval], the
// network of a sandbox that is about to start. Call stop once the sandbox has ended.
type Network func(spec *sandbox.Spec, c Caller, approval string) (stop func(), err error)

// Classify returns the command as the gate is told it.
func (c *Command) Classify(s policy.Shell) action.ShellArgs {
	args := c.Command(c.Text, s)
	args.Approval = c.Approval
	switch {
	case c.Unconfined:
		args.Runs = action.Unconfined
	case sandbox.Available() != nil:
		args.Runs = action.NoSandbox
	default:
		args.Runs, args.Online = action.Sandboxed, c.Network != nil || sandbox.Inside()
	}
	return args
}

func (c *Command) propose(ctx context.Context, a Adviser, caller Caller) (*Proposal, error) {
	settings, err := a.ShellSettings(ctx, caller)
	if err != nil {
		return nil, action.AsProblem(err)
	}
	p := &Proposal{Door: "exec", Tool: action.ToolExec, Args: c.Classify(settings), Client: c.Client}
	if settings.Overrules(&p.Args) && c.Stderr != nil {
		_, _ = io.WriteString(c.Stderr, "procura: the owner's policy, "+settings.Approval+", is stricter here than "+c.Approval+", and applies\n")
	}
	return p, nil
}

// Exec admits a command and runs it. It returns the exit code, or an
// [*action.Problem] if the command did not run or was cut.
func (g *Gate) Exec(ctx context.Context, c Caller, cmd *Command) (int, error) {
	proposal, err := cmd.propose(ctx, g, c)
	if err != nil {
		return 0, err
	}
	c.client = cmd.Client
	p, err := g.admit(ctx, c, proposal.action())
	if err != nil {
		return 0, err
	}
	ctx, stop := p.watch(ctx)
	defer stop()
	outcome, status, err := cmd.run(ctx, c, &proposal.Args, p.entry.Confirmation == audit.Confirmed)
	p.finish(outcome, status, err)
	return ended(p.id, status, err)
}

// ExecAdvised is Exec for a gate elsewhere, which decides and logs while this
// process runs the command. That gate takes no answer from this terminal.
func ExecAdvised(ctx context.Context, a Adviser, c Caller, cmd *Command) (int, error) {
	proposal, err := cmd.propose(ctx, a, c)
	if err != nil {
		return 0, err
	}
	advice, err := a.Advise(ctx, c, proposal)
	if err != nil {
		return 0, action.AsProblem(err)
	}
	if advice.Verdict != action.Allow {
		return 0, action.Problemf(action.Unavailable, "the gate neither allowed nor refused the command")
	}
	running, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	go watchAdvised(running, cut, a, c, advice)
	result := &Result{ActionID: advice.ActionID, Seq: advice.Seq}
	if result.Outcome, result.Status, err = cmd.run(running, c, &proposal.Args, advice.Confirmed); err != nil {
		result.Error = err.Error()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adviserPatience)
	defer cancel()
	_ = a.Report(ctx, c, result) // without it the entry stays handed_off, which is true
	return ended(advice.ActionID, result.Status, err)
}

// adviserPatience is how long a gate elsewhere may take to answer about a running command.
const adviserPatience = 10 * time.Second

// watchAdvised is permit.watch for a gate elsewhere. It also cuts when it cannot tell.
func watchAdvised(ctx context.Context, cut context.CancelCauseFunc, a Adviser, c Caller, advice *Advice) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * watchEvery):
		}
		asking, cancel := context.WithTimeout(ctx, adviserPatience)
		if err := a.Report(asking, c, &Result{ActionID: advice.ActionID, Seq: advice.Seq}); err != nil {
			cut(action.AsProblem(err))
		}
		cancel()
	}
}

func ended(id string, status *int, err error) (int, error) {
	if err == nil {
		return *status, nil
	}
	problem := *action.AsProblem(err)
	problem.ActionID = id
	return 0, &problem
}

// run is step 7 for a command.
func (c *Command) run(ctx context.Context, caller Caller, args *action.ShellArgs, confirmed bool) (action.Outcome, *int, error) {
	spec, err := c.spec(args, confirmed)
	if err != nil {
		return action.NotRun, nil, err
	}
	start := sandbox.StartUnconfined
	if args.Runs == action.Sandboxed {
		start = sandbox.Start
	}
	// A free command that needs no network gets none, and a nested sandbox has the outer one's.
	if args.Runs == action.Sandboxed && c.Network != nil && (args.Class != string(shell.Free) || args.Network || args.Procura) && !sandbox.Inside() {
		stop, err := c.Network(&spec, caller, c.Approval)
		if err != nil {
			return action.NotRun, nil, err
		}
		defer stop()
	}
	process, err := start(ctx, spec)
	if err != nil {
		return action.NotRun, nil, err
	}
	code, err := process.Wait()
	if cut, wasCut := errors.AsType[*action.Problem](context.Cause(ctx)); wasCut {
		err = action.Problemf(cut.Code, "the command was stopped: %s", cut.Detail)
	}
	if code != 0 && args.Outside && args.Runs == action.Sandboxed && c.Stderr != nil {
		_, _ = io.WriteString(c.Stderr, "procura: the sandbox allows no change outside the project, even after a yes; for that, use procura exec --unconfined\n")
	}
	return action.Done, &code, err
}

func (c *Command) spec(args *action.ShellArgs, confirmed bool) (spec sandbox.Spec, err error) {
	spec.Env = c.Env
	if args.Runs == action.Sandboxed {
		// What only reads has been checked for credentials already. Other code has not, and
		// an exec inside, which may run any, can hide no more than is hidden here.
		writes := args.Class != string(shell.Free)
		project := sandbox.Project{Dir: args.Project, Home: c.Home, State: c.State, Writable: writes, Thorough: writes || args.Execs}
		if confirmed {
			project.Reveal = args.Paths
		}
		if spec, err = project.Spec(c.Env); err == nil && c.Withhold != nil && !sandbox.Inside() {
			err = c.Withhold(&spec)
		}
		if err != nil {
			return spec, err
		}
	}
	spec.Args, spec.Dir = []string{interpreter(), "-c", "--", c.Text}, args.Cwd
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Foreground = c.Stdin, c.Stdout, c.Stderr, c.Foreground
	return spec, nil
}

// interpreter prefers the system's bash, whose reading of a command the
// classifier follows, to one that PATH may find in the project.
func interpreter() string {
	for _, name := range []string{"/bin/bash", "bash"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "sh"
}
