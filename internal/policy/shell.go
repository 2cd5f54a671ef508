package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/shell"
)

// The values of shell.approval.
const (
	Dangerous = "dangerous"
	Always    = "always"
	Never     = "never"
	Confined  = "confined"
)

// Approvals lists the values of shell.approval.
func Approvals() []string { return []string{Dangerous, Always, Never, Confined} }

// MaxShellArgs bounds the arguments of a command, which the log keeps whole.
const MaxShellArgs = 2 << 20

// Rules returns the owner's additions to the classifier's lists.
func (s Shell) Rules() shell.Rules { return shell.Rules{Free: s.Free, Blocked: s.Blocked} }

// RulesHash names those additions. It is empty if there are none.
func (s Shell) RulesHash() string {
	if len(s.Free)+len(s.Blocked) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%+q%+q", s.Free, s.Blocked)))
}

// matchShell is Match for a command or a use of files.
func (p *Policy) matchShell(a *action.Action, call *Call) *action.Problem {
	var args action.ShellArgs
	if len(a.Args) > MaxShellArgs || json.Unmarshal(a.Args, &args, json.RejectUnknownMembers(true)) != nil {
		return invalid("the arguments are not those of a command or a file, or take over %d MiB", MaxShellArgs>>20)
	}
	call.Args, call.Scope, call.Effect = a.Args, action.Shell+":"+call.Tool, action.Write
	switch isFile := a.Tool == action.ToolRead || a.Tool == action.ToolWrite; {
	case a.Service != action.Shell:
		return invalid("commands and files belong to the service %s", action.Shell)
	case a.Kind == action.Command && a.Tool == action.ToolExec:
		call.Resource = args.Cwd
	case a.Kind == action.File && isFile && len(args.Files) > 0:
		call.Resource = args.Files[0]
	default:
		call.Scope = ""
		return invalid("the action is neither a command nor a use of files")
	}
	if a.Tool == action.ToolRead || a.Tool == action.ToolExec && args.Class == string(shell.Free) && args.Runs != action.Unconfined {
		call.Effect = action.Read
	}
	if args.Rules != p.Shell.RulesHash() {
		return invalid("the policy changed while this was being classified; repeat it")
	}
	return nil
}

// IsShell reports whether the call is a command or a use of files.
func (c *Call) IsShell() bool { return c.Kind == action.Command || c.Kind == action.File }

// ShellArgs returns the arguments of a command or a use of files. Those of any
// other call give a value with no class, which is refused.
func (c *Call) ShellArgs() (args action.ShellArgs) {
	if !c.IsShell() || json.Unmarshal(c.Args, &args) != nil {
		return action.ShellArgs{}
	}
	return args
}

func (p *Policy) decideShell(in *Input) action.Decision {
	args := in.Call.ShellArgs()
	for _, file := range args.Files {
		if err := in.Chain.Covers(action.Shell, in.Call.Scope, file); err != nil {
			return action.Refuse(action.OutOfScope, err.Error())
		}
	}
	// A replay brings commands that were classified under other lists.
	if args.Rules != p.Shell.RulesHash() && args.Command != "" {
		if v := shell.Classify(args.Command, shell.Env{Dir: args.Cwd, Rules: p.Shell.Rules()}); v.Class == shell.Blocked {
			args.Class, args.Reason = string(v.Class), v.Reason
		}
	}
	return p.Shell.Decide(&args)
}

// Decide answers under the owner's policy and under those that the caller
// asked for, and returns the strictest answer. The policies themselves have no
// order: `never` runs a read that `always` asks about, and refuses a write that
// `always` would put to the person.
func (s Shell) Decide(args *action.ShellArgs) action.Decision {
	d := decideUnder(s.Approval, args)
	order := []action.Verdict{action.Allow, action.Ask, action.Deny}
	for approval := range strings.FieldsSeq(args.Approval) {
		if asked := decideUnder(approval, args); slices.Index(order, asked.Verdict) > slices.Index(order, d.Verdict) {
			d = asked
		}
	}
	return d
}

// Overrules reports whether the policy that the caller asked for is looser, for
// this command, than the owner's.
func (s Shell) Overrules(args *action.ShellArgs) bool {
	return args.Approval != "" && decideUnder(args.Approval, args).Verdict != s.Decide(args).Verdict
}

func decideUnder(approval string, a *action.ShellArgs) action.Decision {
	class, why := shell.Class(a.Class), a.Reason+caveat(a)
	free := class == shell.Free && a.Runs != action.Unconfined
	switch {
	case class == shell.Blocked:
		return action.Refuse(action.Blocked, "blocked: it "+a.Reason)
	case class != shell.Free && class != shell.Approve:
		return action.Refuse(action.InvalidRequest, "the class must be free, approve or blocked")
	case !slices.Contains(Approvals(), approval):
		return action.Refuse(action.InvalidRequest, "the approval policy must be one of "+strings.Join(Approvals(), ", "))
	case free && approval == Always:
		return action.Decision{Verdict: action.Ask, Reason: why + "; the policy is always"}
	case free:
		return action.Decision{Verdict: action.Allow, Reason: why}
	case approval == Never:
		return action.Refuse(action.PolicyNever, "the policy is never, and it "+why)
	case approval == Confined && staysInside(a):
		return action.Decision{Verdict: action.Allow, Reason: why + "; confined to the project"}
	}
	return action.Decision{Verdict: action.Ask, Reason: why}
}

// staysInside reports whether nothing but the project can change. A file tool
// needs no sandbox for that, since it touches only the files that it names.
func staysInside(a *action.ShellArgs) bool {
	return a.Confinable && (len(a.Files) > 0 || a.Runs == action.Sandboxed && (a.Online || !a.Network))
}

// caveat is what the person and the log must be told of where a command runs.
func caveat(a *action.ShellArgs) string {
	switch {
	case a.Runs == action.Unconfined:
		return "; UNCONFINED: it runs outside the sandbox"
	case a.Runs == action.NoSandbox:
		return "; this system has no sandbox"
	case a.Runs == action.Sandboxed && a.Outside:
		return "; the sandbox will refuse that, which takes procura exec --unconfined"
	case a.Runs == action.Sandboxed && a.Network && !a.Online:
		return "; the sandbox has no network"
	}
	return ""
}
