package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// maxTouched bounds the resources that a trace lists. The rest are counted.
const maxTouched = 10_000

// A Trace is what is known of a credential, a session or an action.
type Trace struct {
	ID string `json:"id"`
	// Kind is credential, session or action.
	Kind    string      `json:"kind"`
	Session string      `json:"session_id"`
	Action  *audit.Line `json:"action,omitzero"`
	// Chain is the credential followed by its ancestors; of a session, its root grants.
	Chain       []*Credential `json:"chain"`
	Descendants []*Credential `json:"descendants"`
	// Touched covers the credential and its descendants, or the whole session.
	Touched []*Touch `json:"touched"`
	// Unlisted counts the actions on resources beyond those that Touched can hold.
	Unlisted int `json:"unlisted_actions,omitzero"`
	// Valid says that some authority under ID is in force, and Stop is the
	// command that ends it.
	Valid bool   `json:"valid"`
	Stop  string `json:"stop"`

	selector store.Selector
	kinds    []grant.Freeze // of the actions that were let through, or went around
}

// A Credential is a grant with where it came from and what became of it.
type Credential struct {
	grant.Grant
	CreatedBy string `json:"created_by"`
	// State is valid, expired, revoked or used_up.
	State string `json:"state"`
}

// A Touch sums up the attempts of one tool on one resource.
type Touch struct {
	Service  string `json:"service"`
	Tool     string `json:"tool"`
	Resource string `json:"resource"`
	Attempts int    `json:"attempts"`
	Denied   int    `json:"denied"`
	Executed int    `json:"executed"`
	// Unknown counts those that may have run.
	Unknown int       `json:"unknown"`
	Last    time.Time `json:"last"`
}

// TraceOf follows an id through the grants and the log.
func TraceOf(ctx context.Context, s *store.Store, id string) (*Trace, error) {
	t, err := locate(ctx, s, id)
	if err != nil || t.Session == "" {
		return t, err
	}
	all := &grants{byID: map[string]*grant.Grant{}, madeBy: map[string]string{}}
	touches := map[[3]string]*Touch{}
	for m, err := range audit.Search(ctx, s, audit.Query{Session: t.Session}) {
		if err != nil {
			return nil, err
		}
		if !m.IsAction() {
			all.add(m)
		} else if t.covers(all.chain(m.Credential)) {
			t.touch(touches, m)
		}
	}
	if err := all.refresh(s, t.Session); err != nil {
		return nil, err
	}
	t.addGrants(all, s.Now())
	return t, nil
}

// covers reports whether Stop would end a chain.
func (t *Trace) covers(chain grant.Chain) bool {
	return t.selector.ID == "" || slices.ContainsFunc(chain, func(g *grant.Grant) bool { return g.ID == t.selector.ID })
}

// locate finds what an id names.
func locate(ctx context.Context, s *store.Store, id string) (*Trace, error) {
	t := &Trace{ID: id}
	chain, err := s.Chain(id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if len(chain) > 0 {
		t.Kind, t.Session, t.selector = "credential", chain[0].Session, store.Selector{ID: id}
		return t, nil
	}
	// The log is asked, since it outlives the grants. An action goes first: a
	// host chooses its sessions' names.
	for _, q := range []audit.Query{{ActionID: id}, {Credentials: []string{id}}, {Session: id}} {
		if id == "" || q.ActionID != "" && !strings.HasPrefix(id, "act_") || q.Credentials != nil && !strings.HasPrefix(id, "cred_") {
			continue
		}
		q.NewestFirst = true
		for m, err := range audit.Search(ctx, s, q) {
			if err != nil {
				return nil, err
			}
			t.Kind, t.Session, t.selector = "credential", m.Session, store.Selector{ID: m.Credential}
			if q.Session != "" {
				t.Kind, t.selector = "session", store.Selector{Session: id}
			} else if q.ActionID != "" {
				t.Kind, t.Action = "action", new(m.Line())
			}
			return t, nil
		}
	}
	return nil, fmt.Errorf("no credential, session or action has the id %.100q; `procura grants` and `procura audit` list them", id)
}

// addGrants fills in the chain, the descendants, and whether they are valid.
func (t *Trace) addGrants(all *grants, now time.Time) {
	describe := func(g *grant.Grant) *Credential {
		return &Credential{Grant: *g, CreatedBy: all.madeBy[g.ID], State: stateOf(all.chain(g.ID), now)}
	}
	for _, g := range all.chain(t.selector.ID) {
		t.Chain = append(t.Chain, describe(g))
	}
	for _, g := range all.inOrder {
		if !t.covers(all.chain(g.ID)) {
			continue
		}
		c := describe(g)
		switch t.Valid = t.Valid || c.State == "valid"; {
		case g.ID == t.selector.ID:
		case g.Parent == "":
			t.Chain = append(t.Chain, c)
		default:
			t.Descendants = append(t.Descendants, c)
		}
	}
	if t.Stop = "procura revoke " + t.selector.ID; t.selector.ID == "" {
		t.Stop = "procura revoke --session " + word(t.Session)
	}
}

// word returns text as one word of a command that the reader may paste.
func word(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_-.:/") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func stateOf(chain grant.Chain, now time.Time) string {
	switch {
	case slices.ContainsFunc(chain, func(g *grant.Grant) bool { return g.Revoked }):
		return "revoked"
	case chain.Check(now) != nil:
		return "expired"
	case chain.UsedUp() != nil:
		return "used_up"
	}
	return "valid"
}

func (t *Trace) touch(touches map[[3]string]*Touch, m *audit.Match) {
	e := eventOf(m)
	if kind := (grant.Freeze{Service: e.service, Tool: e.tool}); (e.decision != action.Deny || e.bypass != "") && !slices.Contains(t.kinds, kind) {
		t.kinds = append(t.kinds, kind)
	}
	for _, resource := range resourcesOf(m) {
		t.count(touches, &e, resource)
	}
}

// resourcesOf returns an action's resource, or the files that a command visibly touches.
func resourcesOf(m *audit.Match) []string {
	if m.Details == nil || m.Details.Input == nil {
		return []string{""}
	}
	call := &m.Details.Input.Call
	if paths := call.ShellArgs().Paths; len(paths) > 0 {
		return paths
	}
	return []string{call.Resource}
}

func (t *Trace) count(touches map[[3]string]*Touch, e *event, resource string) {
	key := [3]string{e.service, e.tool, resource}
	touch := touches[key]
	if touch == nil && len(touches) == maxTouched {
		t.Unlisted++
		return
	}
	if touch == nil {
		touch = &Touch{Service: e.service, Tool: e.tool, Resource: resource}
		touches[key], t.Touched = touch, append(t.Touched, touch)
	}
	touch.Attempts, touch.Last = touch.Attempts+1, e.time
	switch {
	case e.decision == action.Deny:
		touch.Denied++
	case e.outcome == action.Done:
		touch.Executed++
	case e.outcome != action.NotRun:
		touch.Unknown++
	}
}
