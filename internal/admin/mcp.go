package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

// editMCP sets those of an MCP server's settings that the connection gives.
func (c Connection) editMCP(e *policy.Editor) {
	set := func(key string, value any, given bool) {
		if given {
			e.Set(value, "services", c.Name, "mcp", key)
		}
	}
	m := cmp.Or(c.MCP, &policy.MCPServer{})
	set("url", m.URL, m.URL != "")
	set("command", m.Command, len(m.Command) > 0)
	set("env", m.Env, len(m.Env) > 0)
	set("secrets", m.Secrets, len(m.Secrets) > 0)
	set("read", m.Read, len(m.Read) > 0)
	set("write", m.Write, len(m.Write) > 0)
	set("hosts", m.Hosts, len(m.Hosts) > 0)
}

// EnvCredentials returns the values of a local server's `secrets`, as they are entered.
func EnvCredentials(values map[string]string) (*Credentials, error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] == "" {
			return nil, fmt.Errorf("the value of %s is empty", name)
		}
	}
	secret, err := json.Marshal(gate.NewServerSecret(values), json.Deterministic(true))
	if err != nil { // it would quote the value
		return nil, fmt.Errorf("a value of %s is not text", strings.Join(slices.Sorted(maps.Keys(values)), ", "))
	}
	return &Credentials{Secret: string(secret)}, nil
}

// An Offer is a tool, prompt or resource that an MCP server has or the policy lists.
type Offer struct {
	// Tool is its name in the policy, or the one that it would get there.
	Tool string
	// Offer has as its Pin what the server says now, which is nil if it has gone.
	policy.Offer
	// Listed says that the policy has it, and Pinned is what was accepted, if anything.
	Listed bool
	Pinned jsontext.Value
	// Reads makes accepting it give it `effect: read`.
	Reads bool
}

// Changed reports whether the server now defines it otherwise than was accepted.
func (o *Offer) Changed() bool {
	return o.Pin != nil && o.Pinned != nil && !bytes.Equal(o.Pin, o.Pinned)
}

// Offers starts or calls an MCP server as a user, by default the owner, and
// returns what it has beside what the policy lists.
func (a Admin) Offers(ctx context.Context, s *policy.Service, user string) (offers []*Offer, err error) {
	taken := map[string]bool{}
	for _, t := range s.Tools() {
		taken[t.Name] = true
	}
	for _, kind := range []action.OfferKind{action.OfferedTool, action.OfferedPrompt, action.OfferedResource} {
		now, err := a.Gate.Offered(ctx, s, grant.User{Issuer: grant.OwnerIssuer, ID: cmp.Or(user, a.By)}, kind)
		if err != nil {
			return nil, fmt.Errorf("asking %s what it offers: %w", s.Name, err)
		}
		unlisted := maps.Clone(now)
		for _, t := range s.Tools() {
			if name := t.Offer.Name; t.Offer.Kind == kind {
				offers = append(offers, &Offer{Tool: t.Name, Offer: policy.Offer{Kind: kind, Name: name, Pin: now[name]}, Listed: true, Pinned: t.Offer.Pin})
				delete(unlisted, name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(unlisted)) {
			o := &Offer{Tool: kind.ToolName(name), Offer: policy.Offer{Kind: kind, Name: name, Pin: now[name]}}
			if kind == action.OfferedResource {
				if o.Tool = kind.ToolName(policy.NameFor(name)); taken[o.Tool] {
					o.Tool += fmt.Sprintf("-%.3x", sha256.Sum256([]byte(name)))
				}
				taken[o.Tool] = true
			}
			offers = append(offers, o)
		}
	}
	return offers, nil
}

// Accept lists offers and pins them as they were seen. It returns the changes to the policy.
func (a Admin) Accept(service string, offers []*Offer) ([]string, error) {
	return a.Edit("connect", func(e *policy.Editor) error {
		for _, o := range offers {
			if e.Pin(service, o.Tool, &o.Offer); o.Reads && o.Kind == action.OfferedTool {
				e.Set(string(action.Read), "services", service, "tools", o.Tool, "effect")
			}
		}
		return nil
	})
}

// ChangeDigest names a set of changed definitions, so that a yes covers only what was seen.
func ChangeDigest(changed []*Offer) string {
	h := sha256.New()
	for _, o := range changed {
		fmt.Fprintf(h, "%q %s %s\n", o.Tool, o.Pinned, o.Pin)
	}
	return fmt.Sprintf("%.12x", h.Sum(nil))
}
