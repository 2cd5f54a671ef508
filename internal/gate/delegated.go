package gate

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

const (
	// tokenLife is the most that a delegated token lasts.
	tokenLife = time.Minute
	// tokenIssuer is its iss. Which gate signed it is told by the key.
	tokenIssuer = "procura"
	// HostPrefix and a host's name make the issuer of that host's users.
	HostPrefix = "host:"
)

// claims are those of RFC 9068, with the act of RFC 8693.
type claims struct {
	Issuer     string `json:"iss"`
	Subject    string `json:"sub"`
	Audience   string `json:"aud"`
	Client     string `json:"client_id"`
	Actor      *actor `json:"act"`
	Scope      string `json:"scope"`
	ID         string `json:"jti"`
	Issued     int64  `json:"iat"`
	Expires    int64  `json:"exp"`
	UserIssuer string `json:"user_issuer"`
	Session    string `json:"session_id"`
	Action     string `json:"action_id"`
}

// An actor is an agent, with the one that delegated to it inside.
type actor struct {
	Subject string `json:"sub"`
	Actor   *actor `json:"act,omitzero"`
}

func actors(chain grant.Chain) *actor {
	if len(chain) == 0 {
		return nil
	}
	return &actor{chain[0].Agent, actors(chain[1:])}
}

// delegatedToken signs a token for one request to one service.
func (g *Gate) delegatedToken(out *Outgoing) (string, error) {
	signer, err := g.signer()
	if err != nil {
		return "", err
	}
	own, now := out.Chain[0], g.Store.Now()
	payload, err := json.Marshal(claims{
		Issuer: tokenIssuer, Subject: own.User.Name(), Audience: out.Service.Name, Scope: out.Scope,
		Client: out.Chain[len(out.Chain)-1].Agent, Actor: actors(out.Chain),
		ID: action.NewID("jti"), Issued: now.Unix(), Expires: now.Add(tokenLife).Unix(),
		UserIssuer: own.User.Issuer, Session: own.Session, Action: out.ActionID,
	})
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// lookupScope returns the scope that a lookup's token carries: that of the tool
// for the same GET. The action's own is never signed before it is admitted.
func (t *attempt) lookupScope(l policy.Lookup) string {
	read := &action.Action{Service: l.Service, Method: l.Request.Method, Path: l.Request.Path, Query: l.Request.Query}
	call, _, _ := t.policy.Match(read, t.chain, t.in.Now)
	if call.Effect != action.Read {
		call.Scope = ""
	}
	return cmp.Or(call.Scope, "lookup")
}
