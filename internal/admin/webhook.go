package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// Webhook returns the origin that the policy names, and whether its URL is stored.
func (a Admin) Webhook() (origin string, ready bool, err error) {
	p, err := a.Gate.Store.Policy()
	if err != nil {
		return "", false, err
	}
	row, err := a.Gate.Store.Secret(vault.WebhookSlot("").Service, "")
	return p.Notify.Webhook, row != nil && row.Binding == p.Notify.Webhook, err
}

// SetWebhook seals a webhook's URL and names its origin in the policy, once a
// test message has gone through.
func (a Admin) SetWebhook(ctx context.Context, source, address string) error {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" {
		return errors.New("expected the webhook's whole URL, such as https://hooks.slack.com/services/…")
	}
	origin := u.Scheme + "://" + strings.ToLower(u.Host)
	edit := func(e *policy.Editor) error {
		e.Set(origin, "notify", "webhook")
		return nil
	}
	if _, err := edited(&a.Gate.Store.View, edit); err != nil {
		return err
	}
	row, err := a.Gate.Vault.Seal(vault.WebhookSlot(origin), vault.Secret{Value: u.String()})
	if err != nil {
		return err
	}
	if err := gate.PostWebhook(ctx, u.String(), "Procura will say here when an action waits for approval."); err != nil {
		return fmt.Errorf("nothing was saved: %w", err)
	}
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		_, err := a.edit(tx, source, edit)
		return errors.Join(err, a.putSecret(tx, row))
	})
}

// RemoveWebhook takes the webhook out of the policy, and deletes its URL.
func (a Admin) RemoveWebhook(source string) error {
	return a.Gate.Store.Update(func(tx *store.Tx) error {
		_, err := a.edit(tx, source, func(e *policy.Editor) error { e.Delete("notify", "webhook"); return nil })
		return errors.Join(err, a.deleteSecret(tx, &store.Secret{Service: vault.WebhookSlot("").Service}))
	})
}
