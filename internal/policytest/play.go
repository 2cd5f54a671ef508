package policytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
)

// maxReply is how much of a streamed reply a test reads.
const maxReply = 8 << 20

// A play is one run of a test. It only observes; judge compares.
type play struct {
	*test
	rig     *rig
	session string
	turns   []*turn
	logged  []*audit.Match

	mu       sync.Mutex
	sessions []string
	grants   map[string]gate.Issued
	saved    map[string]any
	sent     []sent
	// questions are the approvals that the latest step to ask any is waiting for.
	questions []string
}

// A turn is one run of a step, with what came of it.
type turn struct {
	*Step
	play *play
	// err is why the step could not be played at all.
	err error

	actionID string
	problem  *action.Problem
	reply    []byte
	shown    action.Facts
	// output tells what an agent printed.
	output string
	// unrecorded is a lookup that the test has no record for.
	unrecorded string
	// sent and logSize say how far the services and the log had got after it.
	sent    int
	logSize int64
}

func newPlay(r *rig, t *test, session string) *play {
	return &play{test: t, rig: r, session: session, grants: map[string]gate.Issued{}}
}

// run plays the steps, up to the first that plainly goes wrong.
func (p *play) run(ctx context.Context) error {
	for i := range p.steps {
		t := &turn{Step: &p.steps[i], play: p}
		before := len(p.turns)
		t.err = t.take(ctx)
		p.turns = append(p.turns, t)
		if t.sent = len(p.sent); t.Log != nil {
			head, err := p.rig.Gate.Store.Head()
			if err != nil {
				return err
			}
			t.logSize = head.Size
		}
		if slices.ContainsFunc(p.turns[before:], (*turn).derailed) {
			break
		}
		p.noteQuestions(p.turns[before:])
	}
	return ctx.Err()
}

// derailed tells without the log whether going on would be pointless, or with
// live services harmful.
func (t *turn) derailed() bool {
	decision := action.Allow
	switch {
	case t.problem == nil:
	case t.problem.Code == action.ApprovalRequired:
		decision = action.Ask
	case t.problem.Code.Refusal():
		decision = action.Deny
	default:
		return t.err != nil || t.Fault == "" && t.Entry == nil
	}
	return t.err != nil || t.Expect != "" && t.Expect != decision
}

func (p *play) noteQuestions(turns []*turn) {
	var asked []string
	for _, t := range turns {
		if t.problem != nil && t.problem.Code == action.ApprovalRequired && !slices.Contains(asked, t.problem.ApprovalID) {
			asked = append(asked, t.problem.ApprovalID)
		}
	}
	p.questions = orElse(asked, p.questions)
}

func (t *turn) take(ctx context.Context) error {
	p, r := t.play, t.play.rig
	ctx = context.WithValue(ctx, turnKey{}, t)
	if !t.At.IsZero() {
		r.setClock(t.At)
	}
	switch {
	case t.action() != "":
		return cmp.Or(t.act(ctx), t.save())
	case t.Check != "":
		return cmp.Or(t.check(ctx), t.save())
	case t.Together != nil:
		p.together(ctx, t.Together)
	case t.Run != nil:
		return t.runAgent(ctx)
	case t.Answer != "":
		if len(p.questions) == 0 {
			return errors.New("no step before this one has asked anything")
		}
		return r.answer(p.questions, t.Answer)
	case t.Wait != 0:
		r.setClock(r.clock().Add(t.Wait))
	case t.Policy != "":
		return r.apply(ctx, r.suite.switched[t.Policy], p.live)
	case t.Revoke != "" || t.Note != "" || t.expire:
		return t.changeGrant()
	}
	return nil
}

func (p *play) together(ctx context.Context, steps []Step) {
	var group sync.WaitGroup
	for i := range steps {
		t := &turn{Step: &steps[i], play: p}
		p.turns = append(p.turns, t)
		group.Go(func() { t.err = t.take(ctx) })
	}
	group.Wait()
}

// act takes the step's action to the gate. A grant that cannot be had is a refusal too.
func (t *turn) act(ctx context.Context) error {
	g := t.play.rig.Gate
	chain, err := t.play.chain(&t.Given)
	if err == nil {
		err = t.call(ctx, gate.Caller{Token: chain[len(chain)-1].Token})
	}
	if err == nil {
		return nil
	}
	t.problem = action.AsProblem(err)
	t.actionID, t.reply = t.problem.ActionID, encode(t.problem)
	switch {
	case t.problem.Code == action.Unavailable || t.problem.Code == action.NotConnected:
		return t.problem
	case t.problem.ApprovalID != "" && t.Shows != nil:
		approval, err := g.Store.Approval(t.problem.ApprovalID)
		if err != nil {
			return err
		}
		t.shown = slices.Concat(approval.Facts, approval.AgentWords, action.Facts{{Name: "warnings", Value: approval.Warnings}})
	}
	return nil
}

func (t *turn) call(ctx context.Context, caller gate.Caller) error {
	p := t.play
	if t.Command != "" {
		return t.propose(ctx, caller)
	}
	a := &action.Action{Kind: action.HTTP, Door: door, Service: t.service, Tool: t.tool, Args: encode(p.fill(t.Args))}
	if t.Request != "" {
		a = requestOf(p.fill(t.Request).(string))
	}
	if t.Body != nil {
		a.Header, a.Body = http.Header{"Content-Type": {"application/json"}}, action.BodyOf(encode(p.fill(t.Body)))
	}
	reply, err := p.rig.Gate.Do(ctx, caller, a)
	if err != nil {
		return err
	}
	if t.actionID, t.reply = reply.ActionID, reply.Body; reply.Stream != nil {
		defer reply.Stream.Close()
		t.reply, err = io.ReadAll(io.LimitReader(reply.Stream, maxReply))
	}
	return err
}

// propose has a command decided as if it were to run in the sandbox, in a project
// that does not exist, so that no machine's files change the answer.
func (t *turn) propose(ctx context.Context, caller gate.Caller) error {
	g := t.play.rig.Gate
	settings, err := g.ShellSettings(ctx, caller)
	if err != nil {
		return err
	}
	const home, project = "/home/procura-test", "/home/procura-test/project"
	args := gate.Place{Dir: project, Project: project, Home: home}.Command(t.Command, settings)
	args.Runs = action.Sandboxed
	advice, err := g.Advise(ctx, caller, &gate.Proposal{Door: "exec", Tool: action.ToolExec, Args: args})
	if err == nil {
		t.actionID = advice.ActionID
	}
	return err
}

// save keeps fields of the reply for later steps.
func (t *turn) save() error {
	t.play.mu.Lock()
	defer t.play.mu.Unlock()
	for name, path := range t.Save {
		value := field(t.reply, path)
		if value.Kind() == 'n' && !t.derailed() {
			return fmt.Errorf("the reply has no %s to save: %s", path, show(jsonOrText(t.reply)))
		}
		t.play.saved = merged(t.play.saved, map[string]any{name: textOf(value)})
	}
	return nil
}

// fill returns a value with what was saved in the place of each ${NAME}.
func (p *play) fill(value any) any {
	p.mu.Lock()
	saved := p.saved
	p.mu.Unlock()
	if saved == nil {
		return value
	}
	switch value := value.(type) {
	case string:
		var pairs []string
		for name, text := range saved {
			pairs = append(pairs, "${"+name+"}", text.(string))
		}
		return strings.NewReplacer(pairs...).Replace(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = p.fill(item)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for name, inner := range value {
			object[name] = p.fill(inner)
		}
		return object
	}
	return value
}
