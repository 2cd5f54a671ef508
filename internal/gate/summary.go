package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
)

// A Summary counts the actions of a grant and its descendants.
type Summary struct {
	Allowed int `json:"allowed"`
	Asked   int `json:"asked"`
	Refused int `json:"refused"`
	// Refusals names the first few things that were refused.
	Refusals []string `json:"refusals"`
}

const maxRefusalsNamed = 3

// Summarize reads the caller's own summary from the log, even if its grant has ended.
func (g *Gate) Summarize(ctx context.Context, c Caller) (*Summary, error) {
	credential, err := g.identify(c)
	if err != nil {
		return nil, err
	}
	if credential == "" {
		return nil, errUnknownToken()
	}
	own, err := g.Store.Chain(credential)
	if err != nil {
		return nil, err
	}
	s, asked := new(Summary), map[string]bool{}
	for m, err := range audit.Search(ctx, g.Store, audit.Query{Session: own[0].Session, Since: own[0].Created.Add(-time.Second)}) {
		if err != nil {
			return nil, err
		}
		if !m.IsAction() {
			continue
		}
		chain, _ := g.Store.Chain(m.Credential) // one that has been swept away is left out
		if slices.ContainsFunc(chain, func(link *grant.Grant) bool { return link.ID == credential }) {
			s.count(&m.Entry, asked)
		}
	}
	s.Asked = len(asked)
	return s, nil
}

func (s *Summary) count(e *audit.Entry, asked map[string]bool) {
	switch e.Decision {
	case action.Allow:
		s.Allowed++
	case action.Ask:
		asked[cmp.Or(e.ApprovalID, e.ActionID)] = true
	default:
		s.Refused++
		name := strings.TrimSpace(e.Audience + " " + e.Tool)
		if e.Details != nil && e.Details.Input != nil && (e.Tool == "" || e.Audience == action.Tunnels) {
			name = e.Audience + " " + e.Details.Input.Call.Resource
		}
		if len(s.Refusals) < maxRefusalsNamed && !slices.Contains(s.Refusals, name) {
			s.Refusals = append(s.Refusals, name)
		}
	}
}
