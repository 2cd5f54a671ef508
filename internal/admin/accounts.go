package admin

import (
	"context"
	"errors"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

// ProviderSlot is where the gate's secret as a client of the provider is kept.
func ProviderSlot(s *policy.SignIn) vault.Slot {
	return vault.Slot{Service: "procura:sign-in", Binding: s.Binding()}
}

// SetProviderSecret stores the gate's secret as a client of the provider.
func (a Admin) SetProviderSecret(s *policy.SignIn, secret string) error {
	if secret = strings.TrimSpace(secret); secret == "" || strings.ContainsAny(secret, "\r\n") {
		return errors.New("enter the client's secret alone, on one line")
	}
	row, err := a.Gate.Vault.Seal(ProviderSlot(s), vault.Secret{ClientSecret: secret})
	if err != nil {
		return err
	}
	return a.Gate.Store.Update(func(tx *store.Tx) error { return a.putSecret(tx, row) })
}

// ConsentService returns a service to which the person may connect an account by consent.
func (v *Visitor) ConsentService(name string) (*policy.Service, error) {
	p, err := v.admin.Gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	s, problem := p.Service(name)
	switch {
	case v.Rank == policy.Auditor:
		return nil, action.Problemf(action.NotPermitted, "an auditor changes nothing")
	case problem != nil || !s.ByConsent():
		return nil, action.Problemf(action.NotPermitted, "%.100q is not a service that users connect by consent", name)
	}
	return s, nil
}

// Consented stores the tokens that a service gives for the person's consent.
func (v *Visitor) Consented(ctx context.Context, s *policy.Service, code upstream.Code) error {
	g := v.admin.Gate
	secret, err := g.RedeemOAuth(ctx, s, code)
	if err != nil {
		return err
	}
	row, err := g.Vault.Seal(vault.Slot{Service: s.Name, User: v.User.ID, Binding: s.Binding()}, secret)
	if err != nil {
		return err
	}
	return v.update(audit.KindSecret, func(tx *store.Tx) error { return v.admin.putSecret(tx, row) })
}
