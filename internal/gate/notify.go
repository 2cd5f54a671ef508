package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/vault"
)

// ConsoleSetting holds the address of the console that is open on this machine.
const ConsoleSetting = "console address"

const (
	webhookTimeout = 10 * time.Second
	// webhookGrace is how long a process that is ending waits for its messages.
	webhookGrace = 1500 * time.Millisecond
)

// announce tells people of the approval that an attempt has just committed, if
// it is a new one. The call neither waits for the webhook nor learns of a failure.
func (g *Gate) announce(t *attempt) {
	a, to := t.approval, t.policy.Notify
	if !t.asked || a.InClient {
		return
	}
	if g.OnPending != nil {
		g.OnPending()
	}
	if to.Webhook == "" {
		return
	}
	g.notifying.Go(func() {
		if secret, err := g.Vault.Open(vault.WebhookSlot(to.Webhook)); err == nil {
			_ = PostWebhook(context.Background(), secret.Value, g.message(a, t.policy))
		}
	})
}

// message holds no fact and none of the agent's words, and its link signs nobody in.
func (g *Gate) message(a *action.Approval, p *policy.Policy) string {
	open, _ := g.Store.Setting(ConsoleSetting) // the command does without it
	if p.SignIn != nil {
		open = p.SignIn.URL + strings.TrimSuffix(policy.ConsolePath, "/")
	}
	where := "`procura approve " + a.ID + "`"
	if console := cmp.Or(p.Notify.Console, open); console != "" {
		where = console + "/#/approvals/" + a.ID
	}
	return fmt.Sprintf("%s waits for %s to approve %s on %s: %s",
		inert(a.Agents[len(a.Agents)-1]), inert(a.Approver), inert(a.Tool), inert(a.Service), where)
}

// inert returns a name as code, in which no chat finds a link, a mention or markup.
func inert(name string) string {
	return fmt.Sprintf("`%.64s`", strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("-_.", c) {
			return c
		}
		return '_'
	}, name))
}

// PostWebhook sends a message in Slack's form. Its error never holds the URL.
func PostWebhook(ctx context.Context, address, text string) error {
	body, err := json.Marshal(map[string]any{"text": text, "unfurl_links": false})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return fmt.Errorf("reaching the webhook: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %d", resp.StatusCode)
	}
	return nil
}

func (g *Gate) awaitMessages() {
	sent := make(chan struct{})
	go func() {
		g.notifying.Wait()
		close(sent)
	}()
	select {
	case <-sent:
	case <-time.After(webhookGrace):
	}
}
