package audit

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

// A Query selects the entries that match all of its fields that are set.
type Query struct {
	User, Agent, Session, Service string
	ActionID, ApprovalID          string
	// Credentials and Kinds match an entry that has any one of them.
	Credentials []string
	Kinds       []action.Kind
	Decision    action.Verdict
	// Since is included, and Until is not.
	Since, Until time.Time
	// After and Before are sequence numbers, neither of them included.
	After, Before int64

	// Last keeps only so many of the newest matches.
	Last int
	// NewestFirst reverses the order.
	NewestFirst bool
	// LeavesOnly leaves Details nil, which makes a long search much quicker.
	LeavesOnly bool
}

// A Match is an entry with its outcome joined in.
type Match struct {
	Entry
	// Erased says that the entry had details, and that they are gone.
	Erased bool
	// Result is the entry that tells the action's outcome, if one was logged.
	Result *Entry
}

// Search yields the entries that q selects, oldest first, as the log stood
// when it began. An outcome is not yielded by itself. It holds a few blocks in
// memory and no connection while the caller works. An error ends the sequence.
func Search(ctx context.Context, s *store.Store, q Query) iter.Seq2[*Match, error] {
	return func(yield func(*Match, error) bool) {
		r, err := newReader(s, q)
		if err == nil {
			err = r.search(ctx, func(m *Match) bool { return yield(m, nil) })
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// A term is one of a query's conditions on a name: the field has one of the values.
type term struct {
	values []string
	field  func(*Leaf) string
}

func (q *Query) terms() []term {
	one := func(value string) []string {
		if value == "" {
			return nil
		}
		return []string{value}
	}
	var kinds []string
	for _, kind := range q.Kinds {
		kinds = append(kinds, string(kind))
	}
	return slices.DeleteFunc([]term{
		{one(q.ActionID), func(l *Leaf) string { return l.ActionID }},
		{one(q.ApprovalID), func(l *Leaf) string { return l.ApprovalID }},
		{one(q.Session), func(l *Leaf) string { return l.Session }},
		{one(q.User), func(l *Leaf) string { return l.User }},
		{one(q.Agent), func(l *Leaf) string { return l.Agent }},
		{one(q.Service), func(l *Leaf) string { return l.Audience }},
		{one(string(q.Decision)), func(l *Leaf) string { return string(l.Decision) }},
		{q.Credentials, func(l *Leaf) string { return l.Credential }},
		{kinds, func(l *Leaf) string { return string(l.Kind) }},
	}, func(t term) bool { return len(t.values) == 0 })
}

// overlaps reports whether the query's time meets the span from one time to another.
func (q *Query) overlaps(earliest, latest time.Time) bool {
	return !latest.Before(q.Since) && (q.Until.IsZero() || earliest.Before(q.Until))
}

// Kinds lists the kinds of entry that a search can yield.
func Kinds() []action.Kind {
	return []action.Kind{
		action.HTTP, action.MCP, action.Command, action.File,
		KindGrant, KindApproval, KindRevocation, KindFreeze, KindPolicy, KindSecret, KindNote, KindErasure,
		KindHost, KindSignIn, KindFlood, KindConnection, KindStore,
	}
}
