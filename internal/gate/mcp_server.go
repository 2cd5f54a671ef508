package gate

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/upstream/mcpclient"
)

// A Dial opens a connection to HOST:PORT, if that is allowed.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// A ServerSecret is what is sealed for a local server. Path and Home are the
// owner's when it was entered, so that a caller's own cannot give the values to
// another program of the same name.
type ServerSecret struct {
	Values map[string]string `json:"values"`
	Path   string            `json:"path"`
	Home   string            `json:"home"`
}

// NewServerSecret returns values with this process's surroundings.
func NewServerSecret(values map[string]string) ServerSecret {
	home, _ := os.UserHomeDir() // without one, the sandbox says so
	return ServerSecret{values, os.Getenv("PATH"), home}
}

// server returns the way to an MCP server. No two users share a process or a session.
func (n network) server(ctx context.Context, s *policy.Service, user grant.User) (*mcpclient.Server, error) {
	out := Outgoing{Service: s, Chain: grant.Chain{{User: user}}}
	server := &mcpclient.Server{Key: fmt.Sprintf("%q %q %q", s.Name, user.Issuer, user.ID), Settings: s.Binding()}
	slot, err := n.slot(&out)
	if err != nil {
		return nil, err
	}
	secret, err := n.credential(ctx, &out, slot)
	if err != nil {
		return nil, notConnected(slot, err)
	}
	if s.MCP.Command == nil {
		server.Secrets = []string{secret}
		server.Send = func(ctx context.Context, r upstream.Request) (*upstream.Response, error) {
			one := out
			if one.Request = r; strings.HasSuffix(s.MCP.URL, "/") {
				one.Path = "/"
			}
			return n.sendRequest(ctx, &one)
		}
		return server, nil
	}
	secrets := NewServerSecret(nil)
	if secret != "" && json.Unmarshal([]byte(secret), &secrets) != nil {
		return nil, action.Problemf(action.NotConnected, "the secret of %s cannot be read; the owner can enter it again with `procura connect %[1]s`", s.Name)
	}
	server.Settings, server.Secrets = server.Settings+secret, slices.Collect(maps.Values(secrets.Values))
	server.Start = func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) (func() (int, error), error) {
		spec, err := n.gate.confine(ctx, s.MCP, secrets, n.gate.dialFor(s, user))
		if err != nil {
			return nil, err
		}
		spec.Stdin, spec.Stdout, spec.Stderr = stdin, stdout, stderr
		process, err := sandbox.Start(ctx, spec)
		if err != nil {
			return nil, err
		}
		return process.Wait, nil
	}
	return server, nil
}

// confine returns the sandbox of a local server, whose network ends with ctx.
func (g *Gate) confine(ctx context.Context, m *policy.MCPServer, secrets ServerSecret, dial Dial) (spec sandbox.Spec, err error) {
	server := sandbox.Server{Args: m.Command, Path: secrets.Path, Home: secrets.Home, Read: m.Read, Write: m.Write}
	for _, name := range g.state {
		if absolute, err := filepath.Abs(name); err == nil && name != "" {
			server.State = append(server.State, absolute)
		}
	}
	if spec, err = server.Spec(os.Environ()); err != nil {
		return spec, err
	}
	for _, variables := range []map[string]string{m.Env, secrets.Values} {
		for name, value := range variables {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	if len(m.Hosts) > 0 && g.ServerProxy != nil {
		spec.Listen = func(l net.Listener) []string { return g.ServerProxy(ctx, l, dial) }
	}
	return spec, nil
}

// maxLoggedRefusals is how many refused connections of one process get an entry.
const maxLoggedRefusals = 100

// dialFor reaches a local server's hosts and nothing else, and logs each connection
// first. It carries none of the agent's authority, and none of the gate's other secrets.
func (g *Gate) dialFor(s *policy.Service, user grant.User) Dial {
	m := s.MCP
	var refusals atomic.Int64
	record := func(event, address string) error {
		leaf := audit.Leaf{Kind: audit.KindConnection, Event: event, User: user.ID, Issuer: user.Issuer, Audience: s.Name, Host: g.process}
		address = loggedText(address)
		return g.Store.Update(func(tx *store.Tx) error {
			return audit.Record(tx, leaf, "from the server "+s.Name+" to "+address, map[string]string{"address": address})
		})
	}
	return func(ctx context.Context, address string) (net.Conn, error) {
		if !policy.ListsHost(m.Hosts, address) {
			if refusals.Add(1) <= maxLoggedRefusals {
				_ = record("refused", address) // it is refused either way
			}
			return nil, action.Problemf(action.NotListed, "%s is not among this MCP server's `hosts`", address)
		}
		if err := record("allowed", address); err != nil {
			return nil, err
		}
		_, port, _ := net.SplitHostPort(address) // ListsHost has checked it
		conn, err := upstream.Dial(ctx, address, func(addr netip.Addr) bool { return m.MayDial(addr, port) })
		if err != nil {
			return nil, action.Problemf(action.UpstreamFailed, "connecting to %s: %v", address, err)
		}
		return conn, nil
	}
}
