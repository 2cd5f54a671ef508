// Package grant defines authority: what a user lets an agent do, and when one
// grant is narrower than another. It is pure; time is passed in.
package grant

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
)

const (
	// DefaultLife is how long a grant lasts unless its maker says otherwise.
	DefaultLife = 15 * time.Minute
	// LocalAgent is the agent of a call that brings no token.
	LocalAgent = "local"
	// OwnerIssuer vouches for the users that the owner names.
	OwnerIssuer = "local"
	// PersonPrefix starts the id of a user of the identity provider. The issuer's
	// address and the subject follow, so that no other user has that id.
	PersonPrefix = "oidc:"
)

// A User is a subject and the party that vouches for it.
type User struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
	// Attributes is a JSON object from a host or an identity provider.
	Attributes jsontext.Value `json:"attributes,omitzero"`
	// Apart says that the issuer's "ana" is not the one whom the owner calls "ana".
	Apart bool `json:"apart,omitzero"`
}

// Name is how the owner's secrets, the policy's users and tool services know the user.
func (u User) Name() string {
	if u.Apart {
		return u.Issuer + "/" + u.ID
	}
	return u.ID
}

// A Grant lets one agent act for one user. Its JSON form is stored.
type Grant struct {
	ID      string `json:"credential_id"`
	Parent  string `json:"parent,omitempty"`
	Depth   int    `json:"depth,omitzero"`
	Session string `json:"session_id"`
	User    User   `json:"user"`
	Agent   string `json:"agent_id"`
	// Instance tells apart running copies of one agent.
	Instance string `json:"agent_instance,omitempty"`
	// Host is the application that minted the root of the chain, if one did.
	Host    string `json:"host,omitempty"`
	Purpose string `json:"purpose,omitempty"`
	// SignIn is the sign-in on a person's machine that started this root grant, if one did.
	SignIn string `json:"sign_in_id,omitempty"`

	Services  Patterns `json:"services"`
	Scopes    Patterns `json:"scopes"`
	Resources Patterns `json:"resources"`

	Created time.Time `json:"created_at"`
	Expires time.Time `json:"expires_at"`
	// Uses is the most actions allowed, descendants' included; 0 is no limit.
	Uses    int64 `json:"uses,omitzero"`
	Used    int64 `json:"used,omitzero"`
	Revoked bool  `json:"revoked,omitzero"`
}

// A Chain is a grant followed by its ancestors, nearest first.
type Chain []*Grant

// Check refuses unless every grant of the chain is in force at now.
func (c Chain) Check(now time.Time) *action.Problem {
	for _, g := range c {
		if g.Revoked {
			return action.Problemf(action.GrantRevoked, "the grant %s was revoked", g.ID)
		}
		if !now.Before(g.Expires) {
			return action.Problemf(action.GrantExpired, "the grant %s expired at %s", g.ID, g.Expires.UTC().Format(time.RFC3339))
		}
	}
	return nil
}

// UsedUp refuses if any grant of the chain has had all of its uses.
func (c Chain) UsedUp() *action.Problem {
	for _, g := range c {
		if g.Uses > 0 && g.Used >= g.Uses {
			return action.Problemf(action.GrantUsedUp, "the grant %s has had all of its %d uses", g.ID, g.Uses)
		}
	}
	return nil
}

// Covers returns an error unless every grant of the chain holds the service,
// the scope and the resource.
func (c Chain) Covers(service, scope, resource string) error {
	for _, g := range c {
		switch {
		case !g.Services.Match(service):
			return fmt.Errorf("the grant does not cover the service %s", service)
		case !g.Scopes.Match(scope):
			return fmt.Errorf("the grant does not hold the scope %s", scope)
		case !g.Resources.Match(resource):
			return fmt.Errorf("the grant does not cover the resource %s", resource)
		}
	}
	return nil
}

// Holds is Covers for some resource or other.
func (c Chain) Holds(service, scope string) bool {
	return !slices.ContainsFunc(c, func(g *Grant) bool { return !g.Services.Match(service) || !g.Scopes.Match(scope) })
}

// Agents lists the chain's agents, the acting one first.
func (c Chain) Agents() []string {
	names := make([]string, len(c))
	for i, g := range c {
		names[i] = g.Agent
	}
	return names
}

// NewToken returns a random bearer token. Each prefix is listed in package
// redact, which keeps such tokens out of the log.
func NewToken(prefix string) string { return prefix + "_" + rand.Text() }

// HashToken returns the only form in which a token is stored.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
