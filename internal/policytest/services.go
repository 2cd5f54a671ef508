package policytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
)

// turnKey finds in a context the turn that a request serves.
type turnKey struct{}

// A sent is an action as it reached a service.
type sent struct {
	Request string `json:"request"`
	Body    any    `json:"body,omitzero"`
	User    string `json:"user"`
}

// Send stands between the gate and the services. Only a live scenario gets past it.
func (r *rig) Send(ctx context.Context, out *gate.Outgoing) (*upstream.Response, error) {
	t, ok := ctx.Value(turnKey{}).(*turn)
	if !ok {
		return nil, errors.New("no test is being played")
	}
	route := out.Service.Name + " " + out.Method + " " + out.Path
	request := strings.TrimSuffix(route+"?"+out.Query, "?")
	if !out.Lookup {
		t.play.mu.Lock()
		t.play.sent = append(t.play.sent, sent{request, jsonOrText(out.Body), out.Chain[0].User.ID})
		t.play.mu.Unlock()
	}
	var response *upstream.Response
	var err error
	if t.play.live {
		response, err = r.sendLive(ctx, out)
	} else {
		response = t.recorded(out, request, route)
	}
	if err != nil || out.Lookup || t.Fault == "" {
		return response, err
	}
	if response.Stream != nil {
		response.Stream.Close()
	}
	return nil, &upstream.Error{Sent: true, Err: errors.New("timed out")}
}

// recorded answers from the test's records. An action that has none gets {}.
func (t *turn) recorded(out *gate.Outgoing, request, route string) *upstream.Response {
	record, given := t.play.record(t.Step, request)
	if !given {
		record, given = t.play.record(t.Step, route)
	}
	response := &upstream.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte("{}")}
	switch {
	case record != nil:
		response.Body = encode(record)
	case given:
		response.Status = http.StatusNotFound
	case out.Lookup:
		response.Status = http.StatusNotFound
		t.play.mu.Lock()
		t.unrecorded = request
		t.play.mu.Unlock()
	}
	if out.Stream {
		response.Stream, response.Body = io.NopCloser(bytes.NewReader(response.Body)), nil
	}
	return response
}

// jsonOrText returns a body as a value that patterns can match.
func jsonOrText(body []byte) any {
	if v := jsontext.Value(bytes.TrimSpace(body)); v.IsValid() {
		return v
	} else if len(v) == 0 {
		return nil
	}
	return string(body)
}

// secretVariable names the variable that holds a live service's secret.
func secretVariable(service string) string {
	return "PROCURA_TEST_SECRET_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(service))
}

func (r *rig) sendLive(ctx context.Context, out *gate.Outgoing) (*upstream.Response, error) {
	if out.Service.MCP != nil {
		return nil, action.Problemf(action.NotConnected, "%s is an MCP server, and a test never starts or reaches one; remove `live`, and give `records`", out.Service.Name)
	}
	if name := secretVariable(out.Service.Name); admin.NeedsSecret(out.Service) && os.Getenv(name) == "" {
		return nil, action.Problemf(action.NotConnected, "a live test needs the secret of %s in %s", out.Service.Name, name)
	}
	return r.network.Send(ctx, out)
}

// goLive puts a policy in force with the live services' addresses and secrets.
func (r *rig) goLive(ctx context.Context, p *policy.Policy) error {
	p, err := p.Edit(func(e *policy.Editor) error {
		for _, name := range p.ServiceNames() {
			if url := r.options.URLs[name]; url != "" {
				e.Set(url, "services", name, "url")
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("using the live services' addresses: %w", err)
	}
	if _, err := r.Apply(p, true); err != nil {
		return err
	}
	for _, name := range p.ServiceNames() {
		if secret := os.Getenv(secretVariable(name)); secret != "" {
			if _, err := r.Connect(ctx, admin.Connection{Name: name}, &admin.Credentials{Secret: secret}); err != nil {
				return fmt.Errorf("connecting %s: %w", name, err)
			}
		}
	}
	return nil
}

// check reads from a live service with the gate's credential but none of its
// rules or masks, to see what really happened there.
func (t *turn) check(ctx context.Context) error {
	r, a := t.play.rig, requestOf(t.play.fill(t.Check).(string))
	p, err := r.Gate.Store.Policy()
	if err != nil {
		return err
	}
	service, problem := p.Service(a.Service)
	if problem != nil {
		return problem
	}
	response, err := r.sendLive(ctx, &gate.Outgoing{
		Request: upstream.Request{Method: a.Method, Path: a.Path, Query: a.Query, Header: http.Header{"Accept": {"application/json"}}},
		Service: service, Chain: grant.Chain{grant.Root(grant.Spec{User: grant.User{Issuer: grant.OwnerIssuer, ID: t.User}, Agent: door}, r.clock())},
	})
	if err != nil {
		return err
	}
	if response.Status != http.StatusOK {
		return fmt.Errorf("%s answered %d: %s", t.Check, response.Status, show(jsonOrText(response.Body)))
	}
	t.reply = response.Body
	return nil
}
