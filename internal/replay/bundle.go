package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

// Format is the version of the bundles that this binary reads and writes.
const Format = 1

// Limits on a bundle.
const (
	MaxBundle   = 64 << 20
	maxEntries  = 20_000
	maxPolicies = 64
)

// A Bundle is one session, de-identified, with all that it takes to decide its
// actions again. It is not signed: `procura audit export` is the proof.
type Bundle struct {
	Format  int    `json:"procura_bundle"`
	Procura string `json:"procura_version"`
	Session string `json:"session_id"`
	// Policies holds each version's YAML, and so the tools' schemas.
	Policies map[string]string `json:"policies"`
	Entries  []*Entry          `json:"entries"`

	policies versions
}

func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))
}

func compact(v jsontext.Value) jsontext.Value {
	v = v.Clone()
	_ = v.Compact(lenient()) // what is not JSON is compared as it is
	return v
}

// Make bundles the entries of q's session.
func Make(ctx context.Context, g *gate.Gate, q audit.Query) (*Bundle, error) {
	b := &Bundle{Format: Format, Policies: map[string]string{}, policies: versions{}}
	stored := versions{}
	for m, err := range audit.Search(ctx, g.Store, q) {
		if err == nil && m.IsAction() {
			_, err = stored.get(g.Store, m.PolicyVersion)
		}
		if err != nil {
			return nil, err
		}
		if b.Entries = append(b.Entries, entryOf(m)); len(b.Entries) > maxEntries || len(stored) > maxPolicies {
			return nil, fmt.Errorf("a bundle holds up to %d entries under %d policies; take part of the session with --since and --until", maxEntries, maxPolicies)
		}
	}
	if len(b.Entries) == 0 || q.Session == "" {
		return nil, fmt.Errorf("the log has nothing of the session %.100q; `procura review` lists the sessions", q.Session)
	}
	return b, b.deidentify(g, stored)
}

func (b *Bundle) deidentify(g *gate.Gate, stored versions) error {
	d, err := newDisguise(g, b.Entries, stored)
	if err != nil {
		return err
	}
	b.Session = d.text(b.Entries[0].Line.Session)
	for _, version := range slices.Sorted(maps.Keys(stored)) {
		text, err := d.policy(stored[version])
		if err != nil {
			return fmt.Errorf("de-identifying the policy: %w", err)
		}
		b.Policies[version] = string(text)
	}
	if err := b.parsePolicies(); err != nil {
		return fmt.Errorf("de-identifying the policy: %w", err)
	}
	for _, e := range b.Entries {
		then, disguised := stored[e.Line.PolicyVersion], b.policies[e.Line.PolicyVersion]
		reproduced := e.isAction() && e.replay(then, then).Status == Same
		d.entry(e, then)
		// A rule can look inside a name. Its decision must not pass for a forgery.
		if reproduced && e.replay(disguised, disguised).Status == Differs {
			e.Input.Withheld = append(e.Input.Withheld, "a name or a sensitive value that a rule looks into")
		}
	}
	return nil
}

// JSON returns the file that Read reads.
func (b *Bundle) JSON() ([]byte, error) {
	out, err := json.Marshal(b, lenient())
	if len(out) > MaxBundle {
		return nil, fmt.Errorf("a bundle may take up to %d MiB; take part of the session with --since and --until", MaxBundle>>20)
	}
	return out, err
}

// Read checks a bundle's form. Its contents are anybody's.
func Read(data []byte) (*Bundle, error) {
	var head struct {
		Format  int       `json:"procura_bundle"`
		Entries []skipped `json:"entries"`
	}
	switch err := json.Unmarshal(data, &head, lenient()); {
	case len(data) > MaxBundle || len(head.Entries) > maxEntries:
		return nil, fmt.Errorf("a bundle may take up to %d MiB and hold up to %d entries", MaxBundle>>20, maxEntries)
	case err != nil:
		return nil, fmt.Errorf("this is not a whole bundle, as `procura bundle` writes it: %w", err)
	case head.Format > Format:
		return nil, fmt.Errorf("this bundle has format %d, which only a newer procura can read", head.Format)
	case head.Format != Format:
		return nil, errors.New("this is not a bundle; `procura bundle SESSION` writes one")
	}
	b := &Bundle{policies: versions{}}
	if err := json.Unmarshal(data, b, lenient()); err != nil {
		return nil, fmt.Errorf("the bundle is damaged: %w", err)
	}
	if err := b.parsePolicies(); err != nil {
		return nil, fmt.Errorf("the bundle is damaged: %w", err)
	}
	for i, e := range b.Entries {
		if e == nil || e.isAction() && b.policies[e.Line.PolicyVersion] == nil {
			return nil, fmt.Errorf("the bundle is damaged: entry %d is empty, or its policy is missing", i+1)
		}
	}
	return b, nil
}

// skipped lets entries be counted before any memory is spent on them.
type skipped struct{}

func (*skipped) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return dec.SkipValue() }

func (b *Bundle) parsePolicies() (err error) {
	if len(b.Policies) > maxPolicies {
		return fmt.Errorf("it may hold up to %d policies", maxPolicies)
	}
	for version, text := range b.Policies {
		if b.policies[version], err = policy.Parse(fmt.Sprintf("policy %.12s", version), []byte(text), nil); err != nil {
			return err
		}
	}
	return nil
}

// PolicyOf returns the policy that an action of the bundle was decided under.
func (b *Bundle) PolicyOf(e *Entry) *policy.Policy { return b.policies[e.Line.PolicyVersion] }
