// Package gate is the one path from an action to its effect. Every door hands
// it an [action.Action]; no door decides, logs or touches a secret by itself.
//
//	1 identify  2 match  3 look up  4 decide  5 confirm  6 log   admit.go, confirm.go
//	7 execute   8 filter                                         permit.go, http.go
//
// Steps 1 to 6 are one function, admit. It returns a permit, and only a permit
// unlocks a credential or a sandbox.
package gate

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/upstream/mcpclient"
	"github.com/procura/procura/internal/vault"
)

// A Gate is safe for concurrent use.
type Gate struct {
	Store    *store.Store
	Vault    *vault.Vault
	Upstream *upstream.Client
	// Sender reaches the services. A policy's tests put their records in its place.
	Sender Sender
	// OnDecision, if set before the first call, is told how each attempt ended.
	OnDecision func(Decided)
	// ServerProxy, if set, serves a local MCP server's network on a listener until
	// the context ends. It returns the variables that lead the server there.
	ServerProxy func(context.Context, net.Listener, Dial) (env []string)
	// OnPending, likewise, is told of each new approval once it is committed.
	OnPending func()

	notifying  sync.WaitGroup
	servers    mcpclient.Pool
	state      []string // the gate's own files, which no server may see
	process    string
	limits     limits
	keptSigner atomic.Pointer[keptSigner]
}

// Open returns the gate of a home.
func Open(o store.Options, keys vault.Keys) (*Gate, error) {
	s, err := store.Open(o)
	if err != nil {
		return nil, err
	}
	machine, _ := os.Hostname() // only a label
	g := &Gate{
		Store:    s,
		Vault:    vault.New(s, keys),
		Upstream: upstream.NewClient(),
		process:  fmt.Sprintf("%s:%d", machine, os.Getpid()),
		state:    []string{o.Dir, keys.File},
	}
	g.Sender = network{g}
	return g, nil
}

// Close logs the outcomes that are still queued, and closes the store.
func (g *Gate) Close() error {
	g.logTallies()
	g.awaitMessages()
	g.servers.Close()
	g.Upstream.Close()
	return g.Store.Close()
}

// A Caller is who brings an action. It comes with each call: no connection or
// conversation carries authority.
type Caller struct {
	// Token is the agent's token.
	Token string
	// LocalUser, if set, is the OS user of a command that was given no token at
	// all. Only a door in that user's own process may set it.
	LocalUser string
	// Credential, if set, is the grant that Token stands for. Only a door that has
	// verified a token of the identity provider may set it.
	Credential string
	// Instance is the agent's own name for this run of it, if it has one.
	Instance string
	// Traceparent is the W3C trace context, if the action has no header for it.
	Traceparent string
	// Waiting, if set, makes the call wait for an approval that it needs, and is
	// told when it starts to.
	Waiting func(*action.Problem)
	// Prompt, if set, puts the question about a command to the person at the
	// caller's terminal, in place of an approval. No other action is asked about there.
	Prompt func(reason string) Answer
	// Progress, if set, is told what an MCP server says while its tool runs.
	Progress func(action.Progress)

	advised *Proposal // set by Advise
	client  Client
}
