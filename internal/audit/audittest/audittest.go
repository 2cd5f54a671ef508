// Package audittest fills a log with entries like the gate's, for tests and benchmarks.
package audittest

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

const (
	// A session has sessionActions actions, and sessionsAtOnce of them take turns.
	sessionActions = 50
	sessionsAtOnce = 20
	users          = 1000
)

// Grant returns the grant of session n. Its user's attributes and its purpose
// hold Private of that user.
func Grant(n int, now time.Time) *grant.Grant {
	user := fmt.Sprintf("user%d", n%users)
	return &grant.Grant{
		ID: fmt.Sprintf("cred_%016d", n), Session: fmt.Sprintf("ses_%016d", n), Agent: "shop-assistant", Instance: fmt.Sprintf("inst_%016d", n),
		User: grant.User{Issuer: grant.OwnerIssuer, ID: user, Attributes: jsontext.Value(`{"name":"` + Private(user) + `"}`)},
		Host: "shop", Purpose: "help " + Private(user), Created: now, Expires: now.Add(grant.DefaultLife),
		Services: grant.Patterns{"shop"}, Scopes: grant.Patterns{"orders:read", "returns:create"}, Resources: grant.Patterns{"*"},
	}
}

// Private is text that is in a user's details and in no leaf.
func Private(user string) string { return "private-" + user + "-end" }

// SessionOf returns the number of the session that Fill gives action i.
func SessionOf(i int) int {
	return i/(sessionActions*sessionsAtOnce)*sessionsAtOnce + i%sessionsAtOnce
}

// Action returns the entry of action i under a grant.
func Action(i int, g *grant.Grant, decision action.Verdict) *audit.Entry {
	leaf := audit.About(action.HTTP, g)
	leaf.ActionID, leaf.Door, leaf.Audience, leaf.Tool, leaf.Scope = fmt.Sprintf("act_%016d", i), "api", "shop", "get_order", "orders:read"
	leaf.PolicyVersion, leaf.Decision, leaf.Confirmation = fmt.Sprintf("%064d", 1), decision, audit.NotRequired
	details := &audit.Details{Reason: "allowed by the policy", Ruled: decision, Facts: action.Facts{{Name: "owner", Value: g.User.ID}}}
	if decision != action.Allow {
		leaf.Outcome = action.NotRun
	}
	if decision == action.Deny {
		leaf.Code, leaf.Rule, details.Reason = action.NotPermitted, "own_order", "the rule own_order is false"
	}
	details.Input = &policy.Input{
		Call: policy.Call{
			Kind: action.HTTP, Door: leaf.Door, Service: leaf.Audience, Tool: leaf.Tool, Scope: leaf.Scope, Effect: action.Read,
			Resource: fmt.Sprintf("order/%d", i), Args: fmt.Appendf(nil, `{"order":"%d"}`, i),
		},
		Chain:   grant.Chain{g},
		Records: map[string]jsontext.Value{"": fmt.Appendf(nil, `{"customer_id":%q}`, g.User.ID)},
		Now:     g.Created,
	}
	return &audit.Entry{Leaf: leaf, Details: details}
}

// Fill logs so many actions, with their grants' entries and their outcomes. One
// in 13 is refused, and one in 9973 never gets its outcome.
func Fill(s *store.Store, actions int) error {
	const batch = sessionActions * sessionsAtOnce
	for from := 0; from < actions; from += batch {
		err := s.Update(func(tx *store.Tx) error {
			grants := map[int]*grant.Grant{}
			for i := from; i < min(from+batch, actions); i++ {
				if err := fill(tx, i, grants); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func fill(tx *store.Tx, i int, grants map[int]*grant.Grant) error {
	g := grants[SessionOf(i)]
	if g == nil {
		g = Grant(SessionOf(i), tx.Now)
		grants[SessionOf(i)] = g
		leaf := audit.About(audit.KindGrant, g)
		leaf.Event, leaf.By = "created", g.Host
		if err := audit.Record(tx, leaf, "granted by "+g.Host, g); err != nil {
			return err
		}
	}
	if i%13 == 12 {
		return audit.Append(tx, Action(i, g, action.Deny))
	}
	e := Action(i, g, action.Allow)
	if err := audit.Append(tx, e); err != nil || i%9973 == 9972 {
		return err
	}
	return audit.Append(tx, &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindOutcome, Of: e.Seq, Outcome: action.Done, Status: new(200)}})
}
