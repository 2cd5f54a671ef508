package admin

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

// A Bearer is a person whose token from the provider has been verified. The gate
// cannot revoke such a token, so it remembers when its user was revoked.
type Bearer struct {
	*policy.Person
	Issued time.Time
}

// revokedSetting holds the time at which a person was last revoked.
func revokedSetting(user string) string { return "revoked " + user }

// mcpSetting holds the id of the grant of a person's MCP clients, or stopped.
func mcpSetting(user string) string { return "mcp grant " + user }

const stopped = "stopped"

func errStopped(why string) error {
	p := action.Problemf(action.GrantRevoked, "%s", why)
	p.Next = "Stop and tell the user. It stays so until they sign in to the gate again."
	return p
}

// stopPerson ends every way in which a user of the provider could get a new grant
// without coming back to the gate in a browser.
func stopPerson(tx *store.Tx, user string) error {
	if !strings.HasPrefix(user, grant.PersonPrefix) {
		return nil
	}
	return errors.Join(tx.DeleteSignIns(user), tx.Set(revokedSetting(user), tx.Now.Format(time.RFC3339Nano)), tx.Set(mcpSetting(user), stopped))
}

func (b Bearer) check(v *store.View) error {
	text, err := v.Setting(revokedSetting(b.User.ID))
	if err != nil || text == "" {
		return err
	}
	revoked, err := time.Parse(time.RFC3339Nano, text)
	if err == nil && !b.Issued.After(revoked) {
		return errStopped("the token is from before its user was revoked")
	}
	return err
}

// Exchange mints a grant for the user of a token, and returns its scopes. The
// agent may be left out if the host has only one.
func (h Host) Exchange(b Bearer, spec grant.Spec) (issued gate.Issued, scopes grant.Patterns, err error) {
	if spec.User = b.User; spec.Agent == "" && len(h.host.Agents) == 1 {
		spec.Agent = h.host.Agents[0]
	}
	if issued, err = h.mint(spec, b.check); err != nil {
		return issued, nil, err
	}
	chain, err := h.admin.Gate.Store.Chain(issued.Credential)
	if err != nil {
		return issued, nil, err
	}
	return issued, chain[0].Scopes, nil
}

// MCPGrant returns the id of the grant under which a person's MCP clients act.
// It is short and renews itself. Once revoked it stays so, whatever new tokens a
// client fetches by itself, until the person signs in to the gate.
func (b Bearer) MCPGrant(g *gate.Gate, agent string) (id string, err error) {
	current, err := b.mcpGrant(&g.Store.View, agent)
	if err == nil && current != nil && current.Expires.Sub(g.Store.Now()) > grant.DefaultLife/2 {
		return current.ID, nil
	}
	if err == nil {
		err = g.Store.Update(func(tx *store.Tx) (err error) {
			id, err = b.renewMCP(tx, Admin{Gate: g, By: b.User.ID}, agent)
			return err
		})
	}
	return id, g.Refused(audit.Leaf{Kind: audit.KindSignIn, Event: "refused", Door: "mcp", By: b.User.ID, User: b.User.ID}, err)
}

func (b Bearer) renewMCP(tx *store.Tx, a Admin, agent string) (string, error) {
	current, err := b.mcpGrant(&tx.View, agent)
	if err != nil {
		return "", err
	}
	if current == nil || tx.Now.Sub(current.Expires) > gate.Idle {
		issued, err := a.issue(tx, grant.Spec{User: b.User, Agent: agent}, "")
		if err != nil {
			return "", err
		}
		return issued.Credential, tx.Set(mcpSetting(b.User.ID), issued.Credential)
	}
	return current.ID, gate.Renew(tx, current, grant.DefaultLife)
}

// mcpGrant returns nil unless there is a grant for this agent and these attributes.
func (b Bearer) mcpGrant(v *store.View, agent string) (*grant.Grant, error) {
	current, ended, err := lastMCPGrant(v, b.User.ID)
	if err == nil {
		err = b.check(v)
	}
	switch {
	case err != nil:
		return nil, err
	case ended:
		return nil, errStopped("the grant of this user's MCP clients was revoked")
	case current == nil || current.Agent != agent || !bytes.Equal(current.User.Attributes, b.User.Attributes):
		return nil, nil
	}
	return current, nil
}

func lastMCPGrant(v *store.View, user string) (g *grant.Grant, ended bool, err error) {
	id, err := v.Setting(mcpSetting(user))
	if err != nil || id == "" || id == stopped {
		return nil, id == stopped, err
	}
	chain, err := v.Chain(id)
	if err != nil {
		return nil, false, err
	}
	return chain[0], chain[0].Revoked, nil
}

// resumeMCP lets a person's MCP clients in again, under a new grant.
func resumeMCP(tx *store.Tx, user string) error {
	if _, ended, err := lastMCPGrant(&tx.View, user); err != nil || !ended {
		return err
	}
	return tx.Set(mcpSetting(user), "")
}
