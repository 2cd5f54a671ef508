package hook

import (
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// ByIDVariable, when set, keeps `procura exec` from asking on its terminal. The
// classifier blocks a command that removes it.
const ByIDVariable = "PROCURA_BY_ID"

// proposeCommand describes a command as it would run. Under `confined` that is
// through `procura exec`, and the proposal is only a preview of that decision.
func (h *Hook) proposeCommand(p *gate.Proposal, c *gate.Command, u use, settings policy.Shell) {
	p.Tool = action.ToolExec
	if settings.Approval != policy.Confined || u.kind == foreignCommand || sandbox.Inside() {
		p.Args = h.asClientRuns(c, u, settings)
		return
	}
	words := shell.Words(c.Text)
	if n := len(words); n >= 3 && (slices.Equal(words[:n-1], []string{"procura", "exec"}) || slices.Equal(words[:n-1], []string{"procura", "exec", "--unconfined"})) {
		inner := *c
		inner.Text, inner.Unconfined = words[n-1], n == 4
		if args := inner.Classify(settings); args.Runs != action.NoSandbox {
			*c, words = inner, nil
		}
	}
	p.Args = c.Classify(settings)
	// In a sandbox, `cd` would be forgotten and Procura could make no grant.
	if !p.Args.Execs && len(words) > 0 && (words[0] == "cd" && p.Args.Class == string(shell.Free) || words[0] == "procura") {
		p.Args.Runs, p.Args.Online = action.InClient, false
	}
	if p.Preview = p.Args.Runs == action.Sandboxed || p.Args.Runs == action.Unconfined; p.Preview && h.Caller.LocalUser == "" {
		p.ClientAsks = false // no agent's token can pass on a yes
	}
}

func (h *Hook) asClientRuns(c *gate.Command, u use, settings policy.Shell) action.ShellArgs {
	args := c.Command(c.Text, settings)
	if args.Runs = action.InClient; sandbox.Inside() {
		args.Runs, args.Online = action.Sandboxed, true
	}
	if u.kind == foreignCommand && args.Class != string(shell.Blocked) {
		args.Class, args.Confinable, args.Reason = string(shell.Approve), false, "is for a shell that Procura cannot read"
	}
	if args.Typed && h.Client == Codex && args.Class == string(shell.Free) {
		args.Class, args.Confinable = string(shell.Approve), false
		args.Reason = "opens a pager, where commands can be typed that no hook sees; use cat, head or sed"
	}
	return args
}

// throughExec returns the command that runs c in the sandbox.
//
// An allowed command becomes `procura exec`, which makes the one decision, so
// copying it gains nothing. One that the client asks about becomes `procura
// resume`, which the client runs only after a yes. The agent cannot run that
// itself, since it is an owner's command, and it answers one approval, which
// covers this text in this folder once.
func (h *Hook) throughExec(c *gate.Command, advice *gate.Advice) string {
	words := []string{h.Procura, "exec", "--by-id"}
	if advice.Verdict == action.Ask {
		words = []string{h.Procura, "resume", shell.Quote(advice.ApprovalID)}
	}
	if c.Unconfined {
		words = append(words, "--unconfined")
	}
	for _, flag := range [][2]string{{"project", c.Project}, {"client", c.Client.Name}, {"session", c.Client.Session}, {"sub-agent", c.Client.SubAgent}} {
		if flag[1] != "" {
			words = append(words, "--"+flag[0]+"="+shell.Quote(flag[1]))
		}
	}
	return strings.Join(append(words, "--", shell.Quote(c.Text)), " ")
}
