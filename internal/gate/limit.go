package gate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// Refusals get an entry each up to a burst, and then one in refusalEvery. The
// rest are counted, and logged together once in tallyEvery.
const (
	refusalBurst  = 1000 // for each first grant with its descendants, and each host
	badTokenBurst = 100  // for all unknown tokens and keys together
	refusalEvery  = 10 * time.Second
	tallyEvery    = 10 * time.Second
	maxTallyKinds = 32
	maxAllowances = 1 << 16
)

// limits are kept by each process for itself.
type limits struct {
	mu         sync.Mutex
	allowances map[allowance]*rate.Limiter
	tallies    map[string]*tally
	timer      *time.Timer
	latest     time.Time // of the last call to allow
}

// An allowance is whose bucket it is, and its size; a new size is a new bucket.
type allowance struct {
	holder string
	rate   rate.Limit
	burst  int
}

// A tally counts one holder's refusals that got no entry of their own.
type tally struct {
	leaf    audit.Leaf
	Count   int64            `json:"count"`
	Refused map[string]int64 `json:"refused"` // by code, service and tool
}

func (l *limits) allow(a allowance, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest.Sub(now) > time.Minute {
		l.allowances = nil // the clock was set back, and an empty bucket would stay so
	}
	l.latest = now
	bucket := l.allowances[a]
	if bucket == nil {
		if l.allowances == nil || len(l.allowances) >= maxAllowances {
			l.allowances = map[allowance]*rate.Limiter{}
		}
		bucket = rate.NewLimiter(a.rate, a.burst)
		l.allowances[a] = bucket
	}
	return bucket.AllowN(now, 1)
}

// rootOf names the chain's first grant. Descendants share its allowances, so
// delegating buys no more.
func rootOf(chain grant.Chain) string {
	if len(chain) == 0 {
		return ""
	}
	return chain[len(chain)-1].ID
}

// tooFast refuses a call beyond the policy's rate for its grant. A token that is
// no longer good spends nothing, so it cannot lock out one that is.
func (g *Gate) tooFast(s *standing, now time.Time) *action.Problem {
	n := s.policy.RateLimit
	if n == 0 || len(s.chain) == 0 || s.chain.Check(now) != nil || g.limits.allow(allowance{rootOf(s.chain), rate.Limit(n), n}, now) {
		return nil
	}
	return action.Problemf(action.RateLimited, "the grant may make %d calls a second (limits.rate)", n)
}

// inFlood reports whether the attempt is a refusal, or a repeated question, that
// was counted in place of being logged.
func (g *Gate) inFlood(t *attempt, now time.Time) bool {
	asksAnew := t.decision.Verdict == action.Ask && (t.approval == nil || t.approval.Created.Equal(now))
	if t.decision.Verdict == action.Allow || asksAnew || !g.tallied(rootOf(t.chain), &t.entry.Leaf) {
		return false
	}
	t.id = "" // the log has no such action
	if len(t.chain) == 0 {
		t.decision = action.Refuse(action.RateLimited, errBadTokens().Detail)
	}
	return true
}

// tallied reports whether a refusal is part of a flood, and counts it if so.
// holder is empty for a caller who is not known.
func (g *Gate) tallied(holder string, leaf *audit.Leaf) bool {
	l, burst := &g.limits, refusalBurst
	if holder == "" {
		burst = badTokenBurst
	}
	if l.allow(allowance{holder, rate.Every(refusalEvery), burst}, g.Store.Now()) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tallies == nil {
		l.tallies, l.timer = map[string]*tally{}, time.AfterFunc(tallyEvery, g.logTallies)
	}
	t := l.tallies[holder]
	if t == nil {
		t = &tally{Refused: map[string]int64{}, leaf: audit.Leaf{
			Kind: audit.KindFlood, Event: "refused", Host: cmp.Or(leaf.Host, g.process),
			User: leaf.User, Issuer: leaf.Issuer, Agent: leaf.Agent, Session: leaf.Session, Credential: leaf.Credential,
		}}
		l.tallies[holder] = t
	}
	what := strings.TrimSpace(fmt.Sprint(cmp.Or(leaf.Code, action.ApprovalRequired), " ", leaf.Audience, " ", leaf.Tool))
	if t.Refused[what] == 0 && len(t.Refused) >= maxTallyKinds {
		what = "other"
	}
	t.Count++
	t.Refused[what]++
	return true
}

// logTallies queues one entry for each flood.
func (g *Gate) logTallies() {
	l := &g.limits
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tallies {
		l.timer.Stop()
		g.Store.Later(func(tx *store.Tx) error {
			return audit.Record(tx, t.leaf, fmt.Sprintf("%d more refusals, too many to log one by one", t.Count), t)
		})
	}
	l.tallies = nil
}

func errBadTokens() *action.Problem {
	return action.Problemf(action.RateLimited, "the token is not valid, and the gate has seen too many such")
}

// Refused logs the refusal of something that is not an action, and returns what
// the caller is told. An err that is no refusal, or nil, is only passed on.
func (g *Gate) Refused(leaf audit.Leaf, err error) error {
	return g.refused(leaf.By, leaf, err)
}

// refusedTo is Refused for an agent, whose chain is empty if its token is unknown.
func (g *Gate) refusedTo(chain grant.Chain, kind action.Kind, err error) error {
	leaf := audit.Leaf{Kind: kind}
	if len(chain) > 0 {
		leaf = audit.About(kind, chain[0])
	}
	leaf.Event = "refused"
	return g.refused(rootOf(chain), leaf, err)
}

func (g *Gate) refused(holder string, leaf audit.Leaf, err error) error {
	p, ok := errors.AsType[*action.Problem](err)
	if !ok || !p.Code.Refusal() {
		return err
	}
	leaf.Decision, leaf.Code, leaf.Host = action.Deny, p.Code, cmp.Or(leaf.Host, g.process)
	switch flood := g.tallied(holder, &leaf); {
	case flood && holder == "":
		return errBadTokens()
	case flood:
		return p
	}
	return cmp.Or(g.Store.Update(func(tx *store.Tx) error { return audit.Record(tx, leaf, loggedText(p.Detail), nil) }), err)
}
