package policy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// The stored form is lines of text, so that Load finds one service and one
// tool without decoding the others:
//
//	procura policy 1 VERSION
//	{the settings, as JSON}
//	SERVICE {JSON}                   for each service, by name
//	\tTOOL METHOD PATH {JSON}        for each of its tools, by name
//	(an empty line)
//	the owner's YAML
//
// VERSION is the SHA-256 of what lies between the first and the empty line.
const (
	storedMagic  = "procura policy "
	storedFormat = "1"
)

var errDamaged = errors.New("the stored policy is damaged; apply the policy file again")

// Stored returns the form that Load reads.
func (p *Policy) Stored() []byte { return p.stored }

// Empty returns the policy of a new store: no service, and every default.
func Empty() *Policy {
	p, err := newDocument().seal([]byte("version: 1\n"))
	if err != nil {
		panic(err) // the defaults always encode
	}
	return p
}

// Load reads what Stored wrote, and keeps the slice. Services and tools are
// decoded, and rules compiled, when they are first used.
func Load(stored []byte) (*Policy, error) {
	first, rest, _ := bytes.Cut(stored, []byte("\n"))
	header, ours := strings.CutPrefix(string(first), storedMagic)
	format, version, _ := strings.Cut(header, " ")
	if ours && format != storedFormat {
		return nil, fmt.Errorf("the stored policy has format %s, which this procura cannot read; upgrade procura", quote(format))
	}
	p := &Policy{Version: version, stored: stored, services: map[string]func() (*Service, error){}}
	settings, rest := cutBlock(rest)
	if !ours || json.Unmarshal(settings, p, storedOptions()) != nil {
		return nil, errDamaged
	}
	for len(rest) > 0 && rest[0] != '\n' {
		var block []byte
		block, rest = cutBlock(rest)
		name, body, _ := bytes.Cut(block, []byte(" "))
		p.services[string(name)] = sync.OnceValues(func() (*Service, error) { return decodeService(string(name), body) })
	}
	if len(rest) == 0 {
		return nil, errDamaged
	}
	p.text = rest[1:]
	return p, nil
}

// cutBlock cuts off one line and the indented lines under it.
func cutBlock(b []byte) (block, rest []byte) {
	_, rest, _ = bytes.Cut(b, []byte("\n"))
	for len(rest) > 0 && rest[0] == '\t' {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	return b[:len(b)-len(rest)], rest
}

func decodeService(name string, block []byte) (*Service, error) {
	s := &Service{Name: name, byStart: map[string][]*toolEntry{}}
	first, tools, _ := bytes.Cut(block, []byte("\n"))
	if json.Unmarshal(first, s, storedOptions()) != nil {
		return nil, errDamaged
	}
	for line := range bytes.Lines(tools) {
		f := bytes.SplitN(line[1:], []byte(" "), 4)
		if len(f) != 4 {
			return nil, errDamaged
		}
		r, err := parseRoute(string(f[2]))
		if err != nil {
			return nil, errDamaged
		}
		s.add(&toolEntry{name: string(f[0]), method: string(f[1]), route: r, encoded: f[3]})
	}
	return s, nil
}

func (e *toolEntry) compare(name string) int { return strings.Compare(e.name, name) }

// decode returns the tool, or nil if its line is damaged.
func (e *toolEntry) decode() *Tool {
	e.once.Do(func() {
		if t := (&Tool{Name: e.name}); json.Unmarshal(e.encoded, t, storedOptions()) == nil && t.Ask != nil {
			e.tool = t
		}
	})
	return e.tool
}

// seal stores a checked document and loads it again, so that a policy behaves
// the same whether it was just parsed or came from the store.
func (d *document) seal(text []byte) (*Policy, error) {
	var resolved bytes.Buffer
	var failed error
	line := func(prefix string, v any) {
		b, err := json.Marshal(v, storedOptions())
		failed = errors.Join(failed, err)
		fmt.Fprintf(&resolved, "%s%s\n", prefix, b)
	}
	line("", d.settings)
	for _, name := range slices.Sorted(maps.Keys(d.services)) {
		line(name+" ", d.services[name])
		for _, tool := range slices.Sorted(maps.Keys(d.tools[name])) {
			t := d.tools[name][tool]
			line(fmt.Sprintf("\t%s %s %s ", tool, t.Method, t.Path), t)
		}
	}
	if failed != nil {
		return nil, fmt.Errorf("storing the policy: %w", failed)
	}
	body := resolved.Bytes()
	return Load(fmt.Appendf(nil, "%s%s %x\n%s\n%s", storedMagic, storedFormat, sha256.Sum256(body), body, text))
}

// storedOptions refuses unknown members: one that a newer procura wrote might
// be a restriction, and must not be skipped.
var storedOptions = sync.OnceValue(func() json.Options {
	return json.JoinOptions(
		json.Deterministic(true),
		json.RejectUnknownMembers(true),
		json.WithMarshalers(json.MarshalFunc(func(d time.Duration) ([]byte, error) {
			return json.Marshal(d.String())
		})),
		json.WithUnmarshalers(json.UnmarshalFunc(func(b []byte, d *time.Duration) (err error) {
			*d, err = time.ParseDuration(strings.Trim(string(b), `"`))
			return err
		})),
	)
})
