// Package demo tells Procura's story by running it: the real gate, in a
// temporary home, against the example shop on loopback. It reads none of the
// user's settings, and stops at the first step that does not turn out as told.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// Options say how the story is shown.
type Options struct {
	Out   io.Writer
	Color bool
	// Confirmation writes what `procura approve` would show.
	Confirmation func(io.Writer, *action.Approval, time.Time)
}

// A story is the world that the steps share.
type story struct {
	page
	ctx  context.Context
	home string // a temporary folder
	shop *shop.Shop
	gate *gate.Gate
	ana  admin.Admin
	// grant is what the assistant holds.
	grant gate.Issued
	// approval is what Ana was asked.
	approval *action.Approval
	// attempts counts the actions that the log must hold.
	attempts int
}

// Run tells the story, and leaves nothing behind.
func Run(ctx context.Context, o Options) error { return run(ctx, o, shop.Policy) }

func run(ctx context.Context, o Options, policyText string) (err error) {
	s := &story{page: page{o}, ctx: ctx, shop: shop.New()}
	if s.home, err = os.MkdirTemp("", "procura-demo-"); err != nil {
		return fmt.Errorf("making the demo's temporary home: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.home)) }()
	if s.gate, err = gate.Open(store.Options{Dir: s.home, Throwaway: true}, vault.Keys{File: filepath.Join(s.home, "key")}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.gate.Close()) }()
	s.ana = admin.Admin{Gate: s.gate, By: "ana"}

	server := &http.Server{ReadTimeout: time.Minute}
	defer server.Close()
	if err := s.setUp(server, policyText); err != nil {
		return fmt.Errorf("setting up the demo: %w", err)
	}
	s.text(opening)
	for i, step := range s.steps() {
		s.heading(i+1, step.title)
		if err := errors.Join(ctx.Err(), step.run()); err != nil {
			return fmt.Errorf("step %d of the demo did not turn out as told: %w", i+1, err)
		}
	}
	s.text(closing)
	return nil
}

// setUp starts the shop, and does what apply, connect and grant do.
func (s *story) setUp(server *http.Server, policyText string) error {
	cert, certKey, err := shop.NewCertificate()
	if err != nil {
		return err
	}
	listener, err := shop.Listen("127.0.0.1:0", cert, certKey)
	if err != nil {
		return err
	}
	apiKey := rand.Text()
	server.Handler = s.shop.WithKey(apiKey)
	go func() { _ = server.Serve(listener) }() // the first step fails if this does

	p, err := policy.Parse("policy.yaml", []byte(policyText), nil)
	if err != nil {
		return err
	}
	if _, err := s.ana.Apply(p, false); err != nil {
		return err
	}
	connection := admin.Connection{Name: "shop", URL: "https://" + listener.Addr().String() + "/api", CA: string(cert)}
	if _, err := s.ana.Connect(s.ctx, connection, &admin.Credentials{Secret: apiKey}); err != nil {
		return err
	}
	s.grant, err = s.ana.Grant(grant.Spec{
		User: grant.User{ID: "ana"}, Agent: "shop-assistant", Purpose: "support chat",
		Services: []string{"shop"}, Scopes: []string{"orders:read", "returns:create"},
	}, "")
	return err
}
