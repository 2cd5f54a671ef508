package gate

import (
	"errors"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// Idle is the pause after which a grant that renews itself gives way to a new one.
const Idle = time.Hour

func errUnknownToken() *action.Problem {
	return action.Problemf(action.InvalidToken, "the token is empty, expired long ago, or is not one that this gate issued")
}

// identify returns the caller's grant, or "" if there is none. A token that is
// empty or wrong is never replaced by the local grant.
func (g *Gate) identify(c Caller) (credential string, err error) {
	if c.Credential != "" {
		return c.Credential, nil
	}
	if c.LocalUser != "" {
		return g.LocalGrant(c.LocalUser)
	}
	credential, err = g.Store.GrantID(grant.HashToken(c.Token))
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return credential, err
}

// LocalSetting names the setting that holds the id of an OS user's local grant.
func LocalSetting(user string) string { return "local grant " + user }

// LocalGrant returns the grant of an OS user's calls that bring no token. It is
// short and renews itself, but once revoked it stays so.
func (g *Gate) LocalGrant(user string) (string, error) {
	current, err := localGrant(&g.Store.View, user)
	if err != nil {
		return "", err
	}
	if current != nil && (current.Revoked || current.Expires.Sub(g.Store.Now()) > grant.DefaultLife/2) {
		return current.ID, nil
	}
	err = g.Store.Update(func(tx *store.Tx) error {
		switch current, err = localGrant(&tx.View, user); {
		case err != nil || current != nil && current.Revoked:
			return err
		case current != nil && tx.Now.Sub(current.Expires) < Idle:
			return Renew(tx, current, grant.DefaultLife)
		}
		current = grant.Root(grant.Spec{User: grant.User{Issuer: grant.OwnerIssuer, ID: user}, Agent: grant.LocalAgent}, tx.Now)
		if _, err := Issue(tx, current, user); err != nil {
			return err
		}
		return tx.Set(LocalSetting(user), current.ID)
	})
	if err != nil {
		return "", err
	}
	return current.ID, nil
}

func localGrant(v *store.View, user string) (*grant.Grant, error) {
	id, err := v.Setting(LocalSetting(user))
	if err != nil || id == "" {
		return nil, err
	}
	chain, err := v.Chain(id)
	if err != nil {
		return nil, err
	}
	return chain[0], nil
}
