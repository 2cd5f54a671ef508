package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/launch"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/proxy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/store"
)

// exitNotFound is what a shell gives for a program that does not exist.
const exitNotFound exitCode = 127

// A launching is one `procura run`.
type launching struct {
	*app
	args     []string
	spec     grant.Spec
	approval string

	issued gate.Issued
	agent  gate.Caller
	via    agentGate // called with the agent's token
}

func (a *app) launchCommand() *cobra.Command {
	l := &launching{app: a}
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run an agent in a sandbox, with no keys and the gate as its only network",
		Long: `Run a program in a sandbox, with no keys and the gate as its only network.
By default its grant is yours, for an agent named after the program, with all that the policy lets that agent hold.
It is renewed, --ttl at a time, until the program ends. With PROCURA_TOKEN set, it is delegated from that one.`,
		Example:     "  procura run -- claude\n  procura run --service github --approval never -- ./nightly.sh",
		Annotations: alsoForAgents(),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return fmt.Errorf("name the program: %s -- claude", cmd.CommandPath())
			}
			return checkGrantFlags(cmd.Flags(), l.spec)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			l.args = args
			return l.run(cmd.Context())
		},
	}
	addGrantFlags(cmd.Flags(), &l.spec)
	addApprovalFlag(cmd, &l.approval)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (l *launching) program() string { return filepath.Base(l.args[0]) }

func (l *launching) run(ctx context.Context) error {
	if sandbox.Inside() {
		return errors.New("this is a sandbox already: start the program directly, with a token from `procura grant` for less authority")
	}
	if err := sandbox.Available(); err != nil {
		return fmt.Errorf("%s was not started, because it cannot be confined: %w", l.program(), err)
	}
	end, err := l.grant()
	if err != nil {
		return err
	}
	defer end()
	spec, n, err := l.prepare()
	if err != nil {
		return err
	}
	defer l.offerConsole()()
	stop := sync.OnceFunc(l.attach(n, &spec, l.via, l.agent))
	defer stop()
	process, err := sandbox.Start(ctx, spec)
	if errors.Is(err, fs.ErrNotExist) {
		l.notef("procura: %v", err)
		return exitNotFound
	} else if err != nil {
		return err
	}
	code, err := process.Wait()
	stop()
	end()
	l.summarize(ctx)
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

// grant makes the agent's grant, which lasts until end is called or this process dies.
func (l *launching) grant() (end func(), err error) {
	m, err := l.machine()
	if err != nil {
		return nil, err
	}
	l.spec.Agent = cmp.Or(l.spec.Agent, l.program())
	issue := l.issueOwn
	_, remote := gateURL()
	if _, set := token(); set || remote {
		issue = l.issueDelegated
	} else if m != nil {
		issue = func() (revoke func() error, err error) {
			l.issued, revoke, err = m.issue(l.spec)
			return revoke, err
		}
	}
	revoke, err := issue()
	if err != nil {
		return nil, err
	}
	l.agent = gate.Caller{Token: l.issued.Token, Traceparent: caller().Traceparent}
	release, err := launch.RevokeOnDeath(l.issued.Credential)
	if err == nil && m != nil {
		l.via, err = remoteAt(m.url, l.issued.Token)
	} else if err == nil {
		l.via, err = l.agentGateWith(l.issued.Token)
	}
	if err != nil {
		return nil, errors.Join(err, revoke())
	}
	return sync.OnceFunc(func() {
		if err := revoke(); err != nil { // the watcher tries again, once this process has gone
			l.notef("procura: revoking %s: %v", l.issued.Credential, err)
			return
		}
		release()
	}), nil
}

func (l *launching) issueOwn() (revoke func() error, err error) {
	owner, err := l.owner()
	if err != nil {
		return nil, err
	}
	l.spec.User.ID = cmp.Or(l.spec.User.ID, osUser())
	if l.issued, err = owner.Grant(l.spec, ""); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	life := cmp.Or(l.spec.Life, grant.DefaultLife)
	renewing.Go(func() {
		gate.Sustain(ctx, l.issued.Expires, life, func() error { return owner.Renew(l.issued.Credential, life) })
	})
	return func() error {
		cancel()
		renewing.Wait()
		_, err := owner.Revoke(store.Selector{ID: l.issued.Credential})
		return err
	}, nil
}

// issueDelegated renews nothing: a sub-grant ends with its parent at the latest.
func (l *launching) issueDelegated() (revoke func() error, err error) {
	g, err := l.agentGate()
	if err != nil {
		return nil, err
	}
	l.issued, err = g.Delegate(caller(), l.spec)
	return func() error {
		_, err := g.RevokeOwn(caller(), l.issued.Credential)
		if hasCode(err, action.GrantRevoked) || hasCode(err, action.GrantExpired) {
			return nil
		}
		return err
	}, err
}

// prepare returns the program's sandbox, and its network.
func (l *launching) prepare() (spec sandbox.Spec, n *launch.Network, err error) {
	var c gate.Command
	if err := l.situate(&c); err != nil {
		return spec, nil, err
	}
	if n, err = network(l.via, l.agent); err != nil {
		return spec, nil, err
	}
	if n.NoCA != "" {
		return spec, nil, errors.New(n.NoCA)
	}
	project := sandbox.Project{Dir: sandbox.FindProject(c.Dir, c.Home), Home: c.Home, State: c.State, Writable: true, Thorough: true}
	if project.HoldsHome() {
		project.Writable, project.Thorough = false, false
		l.notef("procura: %s holds your whole home folder, so it is read-only; to work on a project, start in its folder", redact.Visible(project.Dir))
	}
	for _, name := range n.Write {
		project.Write = append(project.Write, gate.Place{Dir: project.Dir, Home: c.Home}.Abs(name))
	}
	fitting, err := launch.Fit(l.program(), project.Dir, n.Surroundings)
	if err == nil {
		spec, err = fitting.Spec(project, l.args)
	}
	if err != nil {
		return spec, nil, err
	}
	if fitting.Note != "" {
		l.notef("procura: %s", fitting.Note)
	}
	l.openDoors(n, fitting.Hosts)
	if isTerminal(l.stdout) {
		fitting.DropNeedless(n)
	}
	spec.Dir, spec.Ports = c.Dir, n.Ports
	spec.Env = append(spec.Env, "PROCURA_TOKEN="+l.issued.Token, "PROCURA_HOME="+c.State[0])
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Foreground = l.stdin, l.stdout, l.stderr, true
	return spec, n, nil
}

// openDoors adds the agent's routes to the proxy.
func (l *launching) openDoors(n *launch.Network, hosts []string) {
	n.Routes = l.agentRoutes(n)
	if door, local := n.Door.(*proxy.Proxy); local {
		if _, set := token(); !set { // a token's holder cannot add hosts by its choice of program
			door.Hosts = hosts
		}
	}
	if l.approval == "" {
		return
	}
	n.Tighten(l.approval)
	if l.approval != n.Approval && (l.approval == policy.Confined || l.approval == policy.Dangerous && n.Approval != policy.Confined) {
		l.notef("procura: the policy's shell.approval, %s, is stricter than %s, and applies", n.Approval, l.approval)
	}
}

// announce tells the person of a request that waits for them. The program may
// have the terminal in raw mode.
func (a *app) announce(p *action.Problem) {
	line := "procura: " + redact.Visible(p.Detail)
	if isTerminal(a.stderr) {
		line = "\a\r\n" + line + "\r"
	}
	fmt.Fprintln(a.stderr, line)
}

func (l *launching) summarize(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s, err := l.via.Summarize(ctx, l.agent)
	if err != nil {
		l.notef("procura: reading the summary: %v", err)
		return
	}
	l.notef("procura: %d allowed, %d asked, %d refused", s.Allowed, s.Asked, s.Refused)
	for _, name := range s.Refusals {
		l.notef("  refused: %s", redact.Visible(name))
	}
	if m, _ := l.machine(); m != nil { // it was read before the program started
		l.notef("  details: %s%s#/session/%s", m.url, policy.ConsolePath, l.issued.Session)
	} else if s.Allowed+s.Asked+s.Refused > 0 {
		l.notef("  details: procura audit --table --session %s", l.issued.Session)
	}
}
