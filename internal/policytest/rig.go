package policytest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const (
	// door is how the log names the way in, and who makes the tests' changes.
	door = "test"
	// atOnce tests are played at a time, so that they share the log's commits.
	atOnce = 512
	// maxWave tests are played before their entries are read back and let go.
	maxWave = 2048
)

// A rig is a gate in a throwaway home, with a clock that tests can set.
type rig struct {
	admin.Admin
	suite   *Suite
	options *Options
	scratch string
	network gate.Sender
	now     atomic.Pointer[time.Time]
	played  int
}

// openRig starts a gate in home, or in a temporary folder if home is empty.
func openRig(s *Suite, o *Options, home string) (*rig, error) {
	if entries, _ := os.ReadDir(home); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; keep a run in a new folder, so that no other state is mixed into it", home)
	}
	scratch, err := os.MkdirTemp("", "procura-test-")
	if err != nil {
		return nil, err
	}
	if home == "" {
		home = filepath.Join(scratch, "home")
	}
	r := &rig{suite: s, options: o, scratch: scratch}
	r.setClock(defaultTime())
	// The key goes with the scratch folder, so a kept home holds no usable secret.
	g, err := gate.Open(store.Options{Dir: home, Throwaway: true, Now: r.clock}, vault.Keys{File: filepath.Join(scratch, "key")})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	r.Admin, r.network, g.Sender = admin.Admin{Gate: g, By: door}, g.Sender, r
	return r, nil
}

func (r *rig) close() error { return errors.Join(r.Gate.Close(), os.RemoveAll(r.scratch)) }

func (r *rig) clock() time.Time     { return *r.now.Load() }
func (r *rig) setClock(t time.Time) { r.now.Store(&t) }

// alone reports whether a test changes what all tests share: the clock, the
// policy, the grants of a user or an agent, or the real services.
func (t *test) alone() bool {
	return t.live || slices.ContainsFunc(t.steps, func(s Step) bool {
		return !s.At.IsZero() || s.Wait != 0 || s.Policy != "" || s.Run != nil || s.Revoke == "user" || s.Revoke == "agent"
	})
}

// run plays tests under a policy, and returns a verdict on each in their order.
// Tests that start at the same time and leave the clock alone are played together.
func (r *rig) run(ctx context.Context, p *policy.Policy, tests []*test) ([]*verdict, error) {
	verdicts := make([]*verdict, len(tests))
	var waves [][]int
	open := map[time.Time]int{}
	for i, t := range tests {
		if w, ok := open[t.start]; ok && !t.alone() && len(waves[w]) < maxWave {
			waves[w] = append(waves[w], i)
			continue
		}
		if waves = append(waves, []int{i}); !t.alone() {
			open[t.start] = len(waves) - 1
		}
	}
	for _, wave := range waves {
		plays := make([]*play, len(wave))
		for i, n := range wave {
			r.played++
			plays[i] = newPlay(r, tests[n], fmt.Sprintf("ses_test%d", r.played))
		}
		if err := r.runWave(ctx, p, plays); err != nil {
			return nil, err
		}
		for i, n := range wave {
			verdicts[n] = plays[i].judge()
		}
	}
	return verdicts, nil
}

// runRedLines is run for tests that touch nothing real. One log takes one commit
// at a time, so many of them are spread over gates of their own, unless the run
// is to be kept.
func (r *rig) runRedLines(ctx context.Context, lines []*test) ([]*verdict, error) {
	if r.options.Keep != "" || len(lines) <= maxWave {
		return r.run(ctx, r.suite.policy, lines)
	}
	parts := slices.Collect(slices.Chunk(lines, maxWave))
	verdicts := make([][]*verdict, len(parts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, part := range parts {
		group.Go(func() error {
			own, err := openRig(r.suite, r.options, "")
			if err != nil {
				return err
			}
			verdicts[i], err = own.run(ctx, r.suite.policy, part)
			return errors.Join(err, own.close())
		})
	}
	err := group.Wait()
	return slices.Concat(verdicts...), err
}

func (r *rig) runWave(ctx context.Context, p *policy.Policy, plays []*play) error {
	r.setClock(plays[0].start)
	if err := r.apply(ctx, p, plays[0].live); err != nil {
		return err
	}
	head, err := r.Gate.Store.Head()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, p := range plays {
		group.Go(func() error { return p.run(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.Gate.Store.Flush()
	return r.readBack(ctx, head.Size, plays)
}

// readBack gives each play the actions that the log holds for its sessions.
func (r *rig) readBack(ctx context.Context, after int64, plays []*play) error {
	bySession := map[string]*play{}
	for _, p := range plays {
		for _, session := range p.sessions {
			bySession[session] = p
		}
	}
	q := audit.Query{After: after, Kinds: []action.Kind{action.HTTP, action.MCP, action.Command, action.File}}
	for m, err := range audit.Search(ctx, r.Gate.Store, q) {
		if err != nil {
			return err
		}
		if p := bySession[m.Session]; p != nil {
			p.logged = append(p.logged, m)
		}
	}
	return nil
}

// apply puts a policy in force, unless it is.
func (r *rig) apply(ctx context.Context, p *policy.Policy, live bool) error {
	if live {
		return r.goLive(ctx, p)
	}
	if current, err := r.Gate.Store.Policy(); err != nil || current.Version == p.Version {
		return err
	}
	_, err := r.Apply(p, true)
	return err
}
