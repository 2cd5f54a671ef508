package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func TestWebhookGetsALinkAndNoPower(t *testing.T) {
	t.Parallel()
	const secretPath = "/services/T0/B0/hook-secret-5d1c"
	messages, stall := make(chan string, 10), make(chan struct{})
	room := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		messages <- r.URL.Path + " " + string(body)
		if strings.Contains(string(body), "stalls") {
			<-stall
		}
	}))
	defer room.Close()
	defer close(stall)
	next := func() (message string) {
		testenv.Eventually(t, "a message", func() bool { return len(messages) > 0 })
		return <-messages
	}

	home, _ := connectedHome(t)
	inPolicy := home.Run("apply", "--force", home.WriteFile("p.yaml", "version: 1\nnotify: {webhook: "+room.URL+secretPath+"}\n"))
	if exitsWith(t, inPolicy, 1, "procura webhook"); strings.Contains(inPolicy.Stderr, secretPath) {
		t.Errorf("the error repeats the secret: %s", inPolicy)
	}
	home.WriteFile("p.yaml", "") // the test's own copy of the secret
	home.WithStdin(room.URL + secretPath + "\r\n").Must("webhook")
	next()
	origin, _, _ := strings.Cut(home.Start("ui").WaitFor(consoleLink), "/#")

	grant := func(user string) *testenv.Account {
		return home.WithToken(home.Must("grant", "--user", user, "--agent", "helper", "--service", "api", "--scope", "api:post_items"))
	}
	agent := grant("<!channel>@all")
	call := []string{"post", "api", "/items", "-d", `{"name":"agent's words"}`}
	id := waitingFor(t, agent, call...)
	message := next()
	if !strings.HasPrefix(message, secretPath) || !strings.Contains(message, origin+"/#/approvals/"+id) ||
		strings.ContainsAny(message, "<>@!") || strings.Contains(message, "words") || strings.Contains(message, "code=") {
		t.Errorf("the message is %s", message)
	}
	waitingFor(t, agent, call...) // the same approval, and no new message
	id = waitingFor(t, agent, "request", "--scope", "api:get_items", "--why", "to read")
	if message := next(); !strings.Contains(message, id) {
		t.Errorf("the next message is %s, want one about %s", message, id)
	}
	waitingFor(t, grant("stalls"), call...)

	keptNowhere(t, home, secretPath)
	if home.Must("webhook", "--remove"); strings.Contains(home.Must("policy"), room.URL) {
		t.Error("the policy still names the webhook")
	}
}
