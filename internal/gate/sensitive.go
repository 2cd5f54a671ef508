package gate

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/store"
)

// A session is watched for the sensitive values of its latest replies, up to
// both of these.
const (
	maxWatched  = 4096
	maxReadings = 256
)

// watching is an attempt's part in the watch for sensitive values.
type watching struct {
	watchKey     []byte // nil unless the session has read some
	watched      *redact.Watch
	holdsWatched bool // one is in the arguments
}

// watchKey returns the key that a session's values are hashed under. The secret
// part is sealed, so the store alone does not let anyone try out salaries.
func (g *Gate) watchKey(session string, keyed bool) ([]byte, error) {
	if !keyed {
		return []byte(session), nil
	}
	secret, err := g.Vault.Own("watch", func() (string, error) { return rand.Text(), nil })
	if err != nil {
		return nil, fmt.Errorf("this session has read sensitive values, and watching for them needs the store's key: %w", err)
	}
	return []byte(secret + session), nil
}

// noteSensitive stores hashes of a reply's sensitive values, before the agent
// gets them. If that fails, the reply must be withheld.
func (p *permit) noteSensitive(tool *policy.Tool, body []byte) (err error) {
	values := redact.Values(body, tool.Sensitive)
	if len(values) == 0 {
		return nil
	}
	r := action.Reading{ActionID: p.id, Service: p.in.Call.Service, Tool: tool.Name}
	if read := p.history.Read; len(read) > 0 {
		r.Keyed = read[0].Keyed
	} else {
		r.Keyed, _ = p.gate.Vault.Check() // watchKey reports a key that cannot be loaded
	}
	key, err := p.gate.watchKey(p.chain[0].Session, r.Keyed)
	if err != nil {
		return err
	}
	if r.Digests, r.Lengths = redact.NewWatch(key).Digests(values, maxWatched); len(r.Digests) == 0 {
		return nil
	}
	same := func(old action.Reading) bool { return old.Service == r.Service && slices.Equal(old.Digests, r.Digests) }
	if read := p.history.Read; len(read) > 0 && same(read[len(read)-1]) {
		return nil
	}
	return p.gate.Store.Update(func(tx *store.Tx) error {
		old, err := tx.History(p.chain[0])
		if err != nil {
			return err
		}
		h := *old
		h.Read = latest(append(slices.DeleteFunc(slices.Clone(h.Read), same), r))
		return tx.SetHistory(p.chain[0], &h)
	})
}

// latest returns the newest readings that fit the bounds.
func latest(read []action.Reading) []action.Reading {
	values := 0
	for i, r := range slices.Backward(read) {
		if values += len(r.Digests) / redact.DigestSize; values > maxWatched || len(read)-i > maxReadings {
			return read[i+1:]
		}
	}
	return read
}

// loadWatchKey runs outside the head's lock, since it may wait for the keychain.
func (g *Gate) loadWatchKey(t *attempt) (err error) {
	if t.history != nil && len(t.history.Read) > 0 {
		t.watchKey, err = g.watchKey(t.chain[0].Session, t.history.Read[0].Keyed)
	}
	return err
}

func watchFor(key []byte, read []action.Reading) *redact.Watch {
	w := redact.NewWatch(key)
	for i, r := range read {
		w.Add(i, r.Digests, r.Lengths)
	}
	return w
}

// findCarried looks in the arguments for values that the session read, on their
// way elsewhere. A value may go back to its own service in a read, or in a tool
// that has sensitive fields itself; a command that only reads sends nothing.
func (t *attempt) findCarried() {
	t.in.Carries, t.watched, t.holdsWatched = nil, nil, false
	if t.watchKey == nil {
		return
	}
	t.watched = watchFor(t.watchKey, t.history.Read)
	call, tool := &t.in.Call, t.tool()
	mayReturn := call.Effect == action.Read || tool != nil && len(tool.Sensitive) > 0
	redact.Rewrite(call.Args, func(s redact.Scalar) string {
		if call.Service == action.Shell && s.Field != "command" {
			return s.Text // the rest is the classifier's
		}
		t.watched.Hide(s.Text, func(source int) {
			t.holdsWatched = true
			if r := t.history.Read[source]; !mayReturn || r.Service != call.Service && call.Service != action.Shell {
				t.in.Carries = &action.Bypass{Way: action.BySending, Of: r.ActionID, Service: r.Service, Tool: r.Tool}
			}
		})
		return s.Text
	})
}

// hideWatched keeps the values that a session read out of its later entries.
func (t *attempt) hideWatched(d *audit.Details) {
	if t.watched == nil || !t.holdsWatched && len(t.in.Call.Args) > 0 {
		return
	}
	hide := func(text string) string { return t.watched.Hide(text, func(int) {}) }
	d.Reason = hide(d.Reason)
	t.policy.HideInLogged(d.Input, hide)
	for i, f := range d.Facts {
		if text := f.Text(); hide(text) != text {
			d.Facts[i].Value = hide(text)
		}
	}
}

// Unwatched returns a function that takes out of any text the sensitive values
// that a session is watched for, whoever in it read them.
func (g *Gate) Unwatched(session string) (func(string) string, error) {
	histories, err := g.Store.Histories(session)
	if err != nil {
		return nil, err
	}
	var watches []*redact.Watch
	for _, h := range histories {
		if len(h.Read) == 0 {
			continue
		}
		key, err := g.watchKey(session, h.Read[0].Keyed)
		if err != nil {
			return nil, err
		}
		watches = append(watches, watchFor(key, h.Read))
	}
	return func(text string) string {
		for _, w := range watches {
			text = w.Hide(text, func(int) {})
		}
		return text
	}, nil
}

// UnwatchedNote returns a note without its session's sensitive values. One that
// is too long is left for RecordNote to refuse.
func (g *Gate) UnwatchedNote(session string, n Note) (Note, error) {
	hide, err := g.Unwatched(session)
	if err != nil || len(n.Text)+len(n.Data) > maxNote {
		return n, err
	}
	n.Text = hide(n.Text)
	n.Data, _ = redact.Rewrite(n.Data, func(s redact.Scalar) string { return hide(s.Text) })
	return n, nil
}
