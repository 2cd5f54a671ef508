package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/procura/procura"
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

// An agentGate is what the agent's commands need of a gate: the one in this
// process, a *gate.Gate, or the one at PROCURA_URL, a remoteGate.
type agentGate interface {
	Do(context.Context, gate.Caller, *action.Action) (*gate.Reply, error)
	Instructions(c gate.Caller, service string) (string, error)
	Delegate(gate.Caller, grant.Spec) (gate.Issued, error)
	RevokeOwn(c gate.Caller, id string) ([]string, error)
	Request(context.Context, gate.Caller, gate.Request) error
	Note(gate.Caller, gate.Note) error
	Exec(context.Context, gate.Caller, *gate.Command) (int, error)
	Surroundings(gate.Caller) (*gate.Surroundings, error)
	Summarize(context.Context, gate.Caller) (*gate.Summary, error)
	gate.Adviser
}

// gateURL returns the remote gate's URL, and whether one is set. An empty one is set.
func gateURL() (string, bool) { return os.LookupEnv("PROCURA_URL") }

// agentGate returns the gate that the agent's commands talk to.
func (a *app) agentGate() (agentGate, error) {
	token, set := token()
	if _, remote := gateURL(); remote && !set {
		return nil, action.Problemf(action.InvalidToken, "PROCURA_URL is set and PROCURA_TOKEN is not; a gate elsewhere takes no call without a token")
	}
	if m, err := a.machine(); err != nil {
		return nil, err
	} else if m != nil {
		return m.gate()
	}
	return a.agentGateWith(token)
}

// agentGateWith is agentGate for the holder of a token.
func (a *app) agentGateWith(token string) (agentGate, error) {
	url, remote := gateURL()
	if !remote {
		return a.gate()
	}
	g, err := remoteAt(url, token)
	if err != nil {
		return nil, fmt.Errorf("PROCURA_URL: %w", err)
	}
	return g, nil
}

// A remoteGate calls with its own token. Each method passes its error through fromRemote.
type remoteGate struct {
	client     *procura.Client
	url, token string
}

func remoteAt(url, token string) (remoteGate, error) {
	client, err := procura.New(url, token)
	return remoteGate{client, url, token}, err
}

// as returns the client, waiting for approvals if the caller does.
func (r remoteGate) as(c gate.Caller) *procura.Client {
	client := *r.client
	client.Instance, client.Traceparent = c.Instance, c.Traceparent
	if c.Waiting != nil {
		client.Waiting = func(p *procura.Problem) { c.Waiting(action.AsProblem(fromRemote(p))) }
	}
	return &client
}

func fromRemote(err error) error {
	p, ok := errors.AsType[*procura.Problem](err)
	if !ok {
		return err
	}
	return &action.Problem{
		Type: p.Type, Status: p.Status, Code: action.Code(p.Code), Detail: p.Detail, Next: p.Next,
		ActionID: p.ActionID, ApprovalID: p.ApprovalID,
	}
}

func (r remoteGate) Do(ctx context.Context, c gate.Caller, a *action.Action) (*gate.Reply, error) {
	answer, err := r.send(ctx, c, a)
	if err != nil {
		return nil, fromRemote(err)
	}
	reply := &gate.Reply{ActionID: answer.Header.Get("Procura-Action-Id"), ServiceURL: answer.Header.Get("Procura-Service-Url")}
	reply.Status, reply.Header = answer.StatusCode, answer.Header
	gateBase := "<" + answer.Request.URL.Scheme + "://" + answer.Request.URL.Host + "/api/" + a.Service
	for i, links := range reply.Header["Link"] { // back to how the service wrote them
		reply.Header["Link"][i] = strings.ReplaceAll(links, gateBase, "<"+reply.ServiceURL)
	}
	if answer.Header.Get("Procura-Stream") != "" {
		reply.Stream = answer.Body
		return reply, nil
	}
	defer answer.Body.Close()
	if reply.Body, err = io.ReadAll(answer.Body); err != nil {
		return nil, fmt.Errorf("the reply is incomplete: %w", err)
	}
	return reply, nil
}

func (r remoteGate) send(ctx context.Context, c gate.Caller, a *action.Action) (*http.Response, error) {
	if a.Method == "" {
		return r.as(c).Call(ctx, a.Service, a.Tool, a.Args)
	}
	body, err := io.ReadAll(a.Body.Reader())
	if err != nil {
		return nil, err
	}
	target := a.Path
	if a.Query != "" {
		target += "?" + a.Query
	}
	return r.as(c).Do(ctx, a.Service, a.Method, target, a.Header, body)
}

func (r remoteGate) Instructions(c gate.Caller, service string) (string, error) {
	text, err := r.as(c).Instructions(context.Background(), service)
	return text, fromRemote(err)
}

func wireSpec(s grant.Spec) procura.GrantSpec {
	return procura.GrantSpec{
		User: s.User.ID, Agent: s.Agent, Instance: s.Instance, Session: s.Session, Purpose: s.Purpose,
		Services: s.Services, Scopes: s.Scopes, Resources: s.Resources, TTLSeconds: s.Life.Seconds(), Uses: s.Uses,
	}
}

func (r remoteGate) Delegate(c gate.Caller, s grant.Spec) (gate.Issued, error) {
	g, err := r.as(c).Grant(context.Background(), wireSpec(s))
	return gate.Issued(g), fromRemote(err)
}

func (r remoteGate) RevokeOwn(c gate.Caller, id string) ([]string, error) {
	ended, err := r.as(c).Revoke(context.Background(), id)
	return ended, fromRemote(err)
}

func (r remoteGate) Request(ctx context.Context, c gate.Caller, wish gate.Request) error {
	return fromRemote(r.as(c).Request(ctx, wish.Scopes, wish.Services, wish.Why))
}

func (r remoteGate) Note(c gate.Caller, n gate.Note) error {
	return fromRemote(r.as(c).Note(context.Background(), n.Type, n.Text))
}

// fetch calls one of the agent's routes that the public client has no method for.
func fetch[T any](ctx context.Context, r remoteGate, c gate.Caller, method, route string, in any) (*T, error) {
	out := new(T)
	return out, fromRemote(r.as(c).JSON(ctx, method, "/v1/agent/"+route, in, out))
}

func (r remoteGate) Surroundings(c gate.Caller) (*gate.Surroundings, error) {
	return fetch[gate.Surroundings](context.Background(), r, c, http.MethodGet, "surroundings", nil)
}

func (r remoteGate) Summarize(ctx context.Context, c gate.Caller) (*gate.Summary, error) {
	return fetch[gate.Summary](ctx, r, c, http.MethodGet, "summary", nil)
}

func (r remoteGate) ShellSettings(ctx context.Context, c gate.Caller) (policy.Shell, error) {
	s, err := fetch[policy.Shell](ctx, r, c, http.MethodGet, "shell", nil)
	return *s, err
}

func (r remoteGate) Advise(ctx context.Context, c gate.Caller, p *gate.Proposal) (*gate.Advice, error) {
	return fetch[gate.Advice](ctx, r, c, http.MethodPost, "shell/proposals", p)
}

func (r remoteGate) Report(ctx context.Context, c gate.Caller, result *gate.Result) error {
	return fromRemote(r.as(c).JSON(ctx, http.MethodPost, "/v1/agent/shell/results", result, nil))
}

func (r remoteGate) Exec(ctx context.Context, c gate.Caller, cmd *gate.Command) (int, error) {
	return gate.ExecAdvised(ctx, r, c, cmd)
}
