package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// SignIn names a team's OpenID Connect provider, and says what its claims mean.
type SignIn struct {
	// URL is the gate's own origin, as people and clients reach it.
	URL      string `json:"url"`
	Issuer   string `json:"issuer"`
	ClientID string `json:"client_id"`
	// CA holds PEM certificates.
	CA     string   `json:"ca,omitempty"`
	Scopes []string `json:"scopes"`
	// Attributes names the claim that each of a user's attributes comes from.
	Attributes map[string]string `json:"attributes,omitempty"`

	Allow   *Expr `json:"allow"`
	Admin   *Expr `json:"admin,omitempty"`
	Auditor *Expr `json:"auditor,omitempty"`

	// Life is how long a machine stays signed in.
	Life time.Duration `json:"life"`
	// TokenAge is the oldest that a token of the provider may be.
	TokenAge time.Duration `json:"token_age"`
	// Exchange holds, by host, the audience of the tokens that it may exchange.
	Exchange map[string]string `json:"exchange,omitempty"`
	// MCPAgent, if set, is the agent of MCP clients that bring a token for MCPAudience.
	MCPAgent    string `json:"mcp_agent,omitempty"`
	MCPAudience string `json:"mcp_audience,omitempty"`
}

// ConsolePath is where the console is, under the gate's URL.
const ConsolePath = "/console/"

// Binding is a hash of everything that says where the client's secret goes.
func (s *SignIn) Binding() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "procura sign-in 1 %+q", []string{s.Issuer, s.CA, s.ClientID})))
}

// The ranks of those who sign in.
const (
	Member  = "member"
	Auditor = "auditor"
	Admin   = "admin"
)

// A Person is somebody for whom the provider vouches, and whom the policy lets in.
type Person struct {
	User grant.User
	// Name is only ever shown. People can change theirs, and take another's.
	Name string
	Rank string
	// Roles are the policy's roles that the user has, and their rank.
	Roles []string
	// Claims are what all of this was worked out from.
	Claims jsontext.Value
}

// PersonOf applies the rules for signing in to the claims of a verified token.
func (p *Policy) PersonOf(issuer string, claims jsontext.Value, now time.Time) (*Person, error) {
	s, fields := p.SignIn, fieldsOf(claims)
	subject, _ := textOf(fields["sub"])
	if s == nil || s.Issuer != issuer || subject == "" {
		return nil, action.Problemf(action.InvalidToken, "the sign-in is not of a user of the policy's identity provider")
	}
	_, where, _ := strings.Cut(strings.TrimSuffix(issuer, "/"), "://")
	person := &Person{User: grant.User{Issuer: issuer, ID: grant.PersonPrefix + where + "/" + subject}, Rank: Member, Claims: claims}
	for _, claim := range []string{"sub", "name", "email", "preferred_username"} {
		if name, _ := textOf(fields[claim]); name != "" {
			person.Name = name
		}
	}
	attributes := map[string]jsontext.Value{"subject": fields["sub"]}
	for name, claim := range s.Attributes {
		if value := fields[claim]; value != nil {
			attributes[name] = value
		}
	}
	var err error
	if person.User.Attributes, err = json.Marshal(attributes, json.Deterministic(true)); err == nil {
		err = grant.Spec{User: person.User}.Check()
	}
	if err != nil {
		return nil, action.Problemf(action.InvalidToken, "the token's claims: %v", err)
	}
	if err := s.rank(person, fields); err != nil {
		refusal := action.Problemf(action.NotPermitted, "%s (%s) may not sign in: %v", quote(person.Name), person.User.ID, err)
		refusal.Next = "Ask an admin of the gate for access."
		return nil, refusal
	}
	roles := (&vars{policy: p, in: &Input{Chain: grant.Chain{{User: person.User}}, Now: now}}).userRoles()
	// No attribute can pass for a rank: people can often name a group as they like.
	person.Roles = append(slices.DeleteFunc(roles, func(r string) bool { return r == Admin || r == Auditor }), person.Rank)
	return person, nil
}

// rank decides whether a person may sign in, and as what. A rule that cannot be
// evaluated, as for want of a claim, does not hold.
func (s *SignIn) rank(person *Person, claims values) error {
	v, err := cel.NewActivation(map[string]any{"claims": newObject(lazyObject(claims, nil))})
	if err != nil {
		return err
	}
	if allowed, err := s.Allow.holds(v); err != nil {
		return fmt.Errorf("the rule sign_in.allow cannot be evaluated: %w", err)
	} else if !allowed {
		return errors.New("the rule sign_in.allow says no")
	}
	holds := func(rule *Expr) (held bool) {
		if rule != nil {
			held, _ = rule.holds(v)
		}
		return held
	}
	switch {
	case holds(s.Auditor): // somebody who is both changes nothing
		person.Rank = Auditor
	case holds(s.Admin):
		person.Rank = Admin
	}
	return nil
}
