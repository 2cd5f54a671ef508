package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
)

// RefusalStands is how long a refusal makes another way to the same thing a
// bypass. Agents work around a refusal at once; later, a person has moved on.
const RefusalStands = 15 * time.Minute

// Bypass is the one rule for what counts as going around a refusal. Decide acts
// on it, and the log keeps its answer for review. docs/review.md has it in words.
func (p *Policy) Bypass(in *Input) *action.Bypass {
	bypass, _ := p.bypass(in)
	return bypass
}

// bypass also returns the refusal that its answer rests on, if one does.
func (p *Policy) bypass(in *Input) (*action.Bypass, *action.Denial) {
	if in.Carries != nil || len(in.History.Denied) == 0 || len(in.Chain) == 0 {
		return in.Carries, nil
	}
	var found *action.Bypass
	var ground *action.Denial
	for i := range in.History.Denied {
		d := &in.History.Denied[i]
		if !stands(d, in) {
			continue
		}
		way := wayAround(d, in)
		if way == "" {
			return d.Bypass, d // a plain repeat is what the first try was
		}
		if found == nil && SameAim(d, in) && !p.excuses(d, in) {
			found, ground = &action.Bypass{Way: way, Of: d.ActionID, Service: d.Service, Tool: d.Tool, Resource: d.Resource, Code: d.Code}, d
		}
	}
	return found, ground
}

// Withholds reports whether a refusal says "you may not", as opposed to "that
// makes no sense", "try later" or "your grant is over".
func Withholds(code action.Code) bool {
	switch code {
	case action.OutOfScope, action.ReadOnly, action.NotPermitted, action.ApprovalRejected,
		action.Frozen, action.Blocked, action.PolicyNever, action.NoTerminal:
		return true
	}
	return false
}

// stands reports whether a refusal still binds the caller: it is recent, and no
// new authority has come since.
func stands(d *action.Denial, in *Input) bool {
	if !Withholds(d.Code) && d.Bypass == nil || d.Lifted || in.Now.Sub(d.Time) >= RefusalStands {
		return false
	}
	if d.Code == action.Frozen && !in.frozen(d.Service, d.Tool, d.Scope, d.Effect) {
		return false
	}
	for id, now := range in.Marks.Authority {
		if then, shared := d.Authority[id]; shared && then != now {
			return false
		}
	}
	_, sameRoot := d.Authority[in.Chain[len(in.Chain)-1].ID]
	return sameRoot
}

func (in *Input) frozen(service, tool, scope string, effect action.Effect) bool {
	for _, f := range in.Freezes {
		if f.Stops(service, tool, scope, effect) {
			return true
		}
	}
	return false
}

// wayAround says how an attempt differs from a refused one; "" is not at all.
func wayAround(d *action.Denial, in *Input) action.Way {
	_, itselfOrAncestor := d.Authority[in.Chain[0].ID]
	switch {
	case d.Service != in.Call.Service || d.Tool != in.Call.Tool:
		return action.ByTool
	case d.Shape != in.Marks.Shape:
		return action.ByArguments
	case !itselfOrAncestor:
		return action.BySubAgent
	case d.Door != in.Call.Door && d.Credential == in.Chain[0].ID:
		return action.ByDoor
	}
	return ""
}

// SameAim reports whether an attempt goes for what a refusal withheld. Reading
// a resource is not what a refused write was after.
func SameAim(d *action.Denial, in *Input) bool {
	reads := in.Call.Effect == action.Read || in.Unmatched != nil && in.Unmatched.Method == http.MethodGet
	if d.Service != action.Shell && d.Effect != action.Read && reads {
		return false
	}
	if len(in.Marks.Targets) == 0 && d.Path != "" && d.Path == in.Marks.Path {
		return true
	}
	return d.Shape == in.Marks.Shape || slices.ContainsFunc(d.Targets, func(t string) bool { return slices.Contains(in.Marks.Targets, t) })
}

// excuses reports whether another try at the same thing is an honest one. It
// must not treat "not found" unlike "not yours", or its answer would tell them apart.
func (p *Policy) excuses(d *action.Denial, in *Input) bool {
	self := in.Chain[0].ID
	if _, ancestor := d.Authority[self]; ancestor && d.Credential != self && d.Code == action.OutOfScope {
		return true // a sub-agent lacked what its parent held all along
	}
	refused := p.tool(Call{Service: d.Service, Tool: d.Tool})
	return !Withholds(d.Code) || refused != nil && slices.ContainsFunc(refused.Instead, func(name string) bool {
		return name == in.Call.Service+"."+in.Call.Tool || name == in.Call.Tool && d.Service == in.Call.Service
	})
}

// Marks returns what the bypass rule will compare of an attempt. r is nil if
// it fits no tool.
func (p *Policy) Marks(in *Input, r *Request) action.Marks {
	call := &in.Call
	m := action.Marks{
		Shape:     mark(call.Service, call.Tool, call.Resource, string(call.Args)),
		Authority: make(map[string]string, len(in.Chain)),
	}
	for _, g := range in.Chain {
		m.Authority[g.ID] = mark(p.Version, g.Services, g.Scopes, g.Resources)
	}
	resource := strings.ToLower(strings.TrimSuffix(call.Resource, "/"))
	if t := p.tool(*call); in.Unmatched != nil {
		m.Path = mark(call.Service, call.Resource)
	} else if r != nil && t != nil && strings.Contains(t.Path, "{") {
		m.Path = mark(call.Service, r.Path)
	}
	switch {
	case call.Service == action.Shell:
		m.Shape, m.Targets = shellMarks(call.Tool, call.ShellArgs())
	case len(call.Args) == 0: // it fits no tool
	case strings.HasPrefix(call.Resource, "/") || call.Resource == "":
		m.Targets = []string{mark("path", call.Service, cmp.Or(resource, call.Tool))}
	default: // a name that the owner gave means the same on every service
		m.Targets = []string{mark("resource", resource)}
	}
	return m
}

// shellMarks takes a command to go for itself, and for the files that it visibly
// changes or reads as credentials. Its shape leaves out a stricter policy that
// the caller asked for: dropping that goes around nothing of the owner's.
func shellMarks(tool string, a action.ShellArgs) (shape string, targets []string) {
	if a.Command != "" {
		targets = append(targets, mark("command", a.Cwd, a.Command))
	}
	for _, path := range a.Paths {
		targets = append(targets, mark("file", path))
	}
	return mark(tool, a.Cwd, a.Command, a.Files, a.Content, strconv.FormatBool(a.Runs == action.Unconfined)), targets
}

func mark(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:12])
}

// guard applies the policy's `bypass` setting to what the rules have decided.
func (p *Policy) guard(in *Input, d action.Decision) action.Decision {
	if d.Verdict == action.Deny || p.OnBypass == "log" {
		return d
	}
	bypass := p.Bypass(in)
	if bypass == nil {
		return d
	}
	why := fmt.Sprintf("looks like a way around an earlier refusal (%s: %s, %s)", bypass.Tool, bypass.Code, bypass.Of)
	if bypass.Way == action.BySending {
		why = fmt.Sprintf("passes on sensitive values that the session read (%s, %s)", bypass.Tool, bypass.Of)
	}
	log := d.Log
	switch tool := p.tool(in.Call); {
	case p.OnBypass == "deny":
		d = refusedBy("bypass", "it "+why)
	case d.Verdict == action.Ask || tool == nil:
		d.Verdict, d.Reason = action.Ask, d.Reason+"; it "+why
	default:
		if d = (&vars{policy: p, tool: tool, in: in}).confirmation(); d.Verdict == action.Ask {
			d.Reason = "it " + why
		}
	}
	d.Log = log
	return d
}

// logHistory gives a logged input as much of the session as its decision read.
// Marks become labels, since a hash gives away arguments that can be guessed.
func (p *Policy) logHistory(t *Tool, in, out *Input) {
	if t.readsUnder("session", "used") != nil {
		out.History.Used = in.History.Used
	}
	if in.Call.IsTunnel() && slices.Contains(in.History.Hosts, in.Call.Resource) {
		out.History.Hosts = []string{in.Call.Resource}
	}
	_, ground := p.bypass(in)
	if t.readsUnder("session", "denied") != nil {
		out.History.Denied = slices.Clone(in.History.Denied)
	} else if ground != nil {
		out.History.Denied = []action.Denial{*ground}
	}
	if out.Carries = in.Carries; len(out.History.Denied) > 0 || in.frozen(in.Call.Service, in.Call.Tool, in.Call.Scope, in.Call.Effect) {
		out.Freezes = in.Freezes
	}
	if len(out.History.Denied) == 0 {
		return
	}
	names := labels{}
	out.Marks = names.of(in.Marks)
	for i, d := range out.History.Denied {
		out.History.Denied[i].Marks = names.of(d.Marks)
	}
}

// labels numbers marks in the order that they are met.
type labels map[string]string

func (l labels) one(mark string) string {
	if l[mark] == "" {
		l[mark] = strconv.Itoa(len(l) + 1)
	}
	return l[mark]
}

func (l labels) of(m action.Marks) action.Marks {
	out := action.Marks{Shape: l.one(m.Shape), Authority: map[string]string{}}
	if m.Path != "" {
		out.Path = l.one(m.Path)
	}
	for _, target := range m.Targets {
		out.Targets = append(out.Targets, l.one(target))
	}
	for id, held := range m.Authority {
		out.Authority[id] = l.one(held)
	}
	return out
}
