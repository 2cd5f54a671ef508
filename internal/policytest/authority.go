package policytest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

// chain returns the grants of a situation, the root first, and makes those that
// no earlier step has.
func (p *play) chain(g *Given) (chain []gate.Issued, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// An issuer of its own keeps a test's users from being warned of what another's did.
	user := grant.User{ID: g.User, Issuer: cmp.Or(g.Issuer, p.session)}
	session := strings.TrimSuffix(p.session+"_"+g.Session, "_")
	if g.Attributes != nil {
		user.Attributes = encode(g.Attributes)
	}
	if !slices.Contains(p.sessions, session) {
		p.sessions = append(p.sessions, session)
	}
	key := fmt.Sprintf("%q %q %q %s", session, user.Issuer, user.ID, user.Attributes)
	for depth, link := range append([]Link{g.Link}, g.Via...) {
		key += fmt.Sprintf("%#v", link)
		issued, made := p.grants[key]
		spec := grant.Spec{
			Agent: link.Agent, Purpose: link.Purpose, Life: link.TTL, Uses: int64(link.Uses),
			Services: link.Services, Scopes: link.Scopes, Resources: link.Resources,
		}
		switch {
		case made:
		case depth == 0:
			spec.User, spec.Session = user, session
			issued, err = p.rig.Grant(spec, "")
		default:
			issued, err = p.rig.Gate.Delegate(gate.Caller{Token: chain[depth-1].Token}, spec)
		}
		if err != nil {
			return nil, err
		}
		p.grants[key], chain = issued, append(chain, issued)
	}
	return chain, nil
}

// changeGrant plays the events that concern the step's own grant.
func (t *turn) changeGrant() error {
	r := t.play.rig
	chain, err := t.play.chain(&t.Given)
	if err != nil {
		return err
	}
	own := chain[len(chain)-1]
	switch {
	case t.Note != "":
		return r.Gate.Note(gate.Caller{Token: own.Token}, gate.Note{Text: t.Note})
	case t.expire:
		return r.Renew(own.Credential, 0)
	}
	_, err = r.Revoke(map[string]store.Selector{
		"grant":   {ID: own.Credential},
		"parent":  {ID: chain[max(0, len(chain)-2)].Credential},
		"session": {Session: own.Session},
		"user":    {User: t.User},
		"agent":   {Agent: t.Agent},
	}[t.Revoke])
	return err
}

// answer is each approval's own approver saying yes or no.
func (r *rig) answer(ids []string, answer string) error {
	for _, id := range ids {
		approval, err := r.Approval(id)
		if err != nil {
			return err
		}
		if _, err := (admin.Admin{Gate: r.Gate, By: approval.Approver}).Answer(id, approval.Digest, answer == "approve"); err != nil {
			return err
		}
	}
	return nil
}
