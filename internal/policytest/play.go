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
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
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

// chain returns the grants of a situation, the root first, and makes those that
// no earlier step has.
func (p *play) chain(g *Given) (chain []gate.Issued, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// An issuer of its own keeps a test's users from being warned of what another's did.
	user := grant.User{ID: g.User, Issuer: cmp.Or(g.Issuer, p.session)}
	session := strings.TrimSuffix(p.session+"_"+g.Session, "_")
	if g.Attributes != nil {
		user.Attributes = encode(g.Attributes)
	}
	if !slices.Contains(p.sessions, session) {
		p.sessions = append(p.sessions, session)
	}
	key := fmt.Sprintf("%q %q %q %s", session, user.Issuer, user.ID, user.Attributes)
	for depth, link := range append([]Link{g.Link}, g.Via...) {
		key += fmt.Sprintf("%#v", link)
		issued, made := p.grants[key]
		spec := grant.Spec{
			Agent: link.Agent, Purpose: link.Purpose, Life: link.TTL, Uses: int64(link.Uses),
			Services: link.Services, Scopes: link.Scopes, Resources: link.Resources,
		}
		switch {
		case made:
		case depth == 0:
			spec.User, spec.Session = user, session
			issued, err = p.rig.Grant(spec, "")
		default:
			issued, err = p.rig.Gate.Delegate(gate.Caller{Token: chain[depth-1].Token}, spec)
		}
		if err != nil {
			return nil, err
		}
		p.grants[key], chain = issued, append(chain, issued)
	}
	return chain, nil
}

// changeGrant plays the events that concern the step's own grant.
func (t *turn) changeGrant() error {
	r := t.play.rig
	chain, err := t.play.chain(&t.Given)
	if err != nil {
		return err
	}
	own := chain[len(chain)-1]
	switch {
	case t.Note != "":
		return r.Gate.Note(gate.Caller{Token: own.Token}, gate.Note{Text: t.Note})
	case t.expire:
		return r.Gate.Store.Update(func(tx *store.Tx) error {
			stored, err := tx.Chain(own.Credential)
			if err != nil {
				return err
			}
			return gate.Renew(tx, stored[0], 0)
		})
	}
	_, err = r.Revoke(map[string]store.Selector{
		"grant":   {ID: own.Credential},
		"parent":  {ID: chain[max(0, len(chain)-2)].Credential},
		"session": {Session: own.Session},
		"user":    {User: t.User},
		"agent":   {Agent: t.Agent},
	}[t.Revoke])
	return err
}

// answer is each approval's own approver saying yes or no.
func (r *rig) answer(ids []string, answer string) error {
	for _, id := range ids {
		approval, err := r.Approval(id)
		if err != nil {
			return err
		}
		if _, err := (admin.Admin{Gate: r.Gate, By: approval.Approver}).Answer(id, approval.Digest, answer == "approve"); err != nil {
			return err
		}
	}
	return nil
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
