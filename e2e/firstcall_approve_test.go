package e2e

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func postItem(name string) []string {
	return []string{"post", "api", "/items", "-d", `{"name":"` + name + `"}`}
}

func TestOnlyAPersonAtATerminalApproves(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	agent := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "helper", "--service", "api", "--scope", "api:*"))
	id := waitingFor(t, agent, postItem("lamp")...)

	exitsWith(t, home.WithStdin("y\n").Run("approve", id), 1, "needs a terminal")
	exitsWith(t, agent.Terminal("approve", id).Wait(), 3, "owner's commands")
	own := agent.Terminal(postItem("lamp")...)
	own.Type("y\n")
	exitsWith(t, own.Wait(), 4, id)
	api.wantRequests(t)

	home.Approve(id)
	waitingFor(t, agent, postItem("sofa")...)
	waitingFor(t, home, postItem("lamp")...) // the same call, under another grant
	agent.Must(postItem("lamp")...)
	exitsWith(t, home.Terminal("approve", id).Wait(), 1, "spent")
	if shown := home.Approve(waitingFor(t, agent, postItem("lamp")...)); !strings.Contains(shown, "already ran") {
		t.Errorf("the second confirmation does not tell of the first:\n%s", shown)
	}
	api.wantRequests(t, `POST /items {"name":"lamp"}`)
}

func TestAConfirmationShowsEscapesAndObeysNone(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	shown := home.Approve(waitingFor(t, home, postItem(`a\u001b[2J\u009b\u202eb\rc\nRefund 9`)...))
	if strings.ContainsAny(shown, "\x1b\u009b\u202e") || strings.Contains(shown, "\rc") || strings.Contains(shown, "\nRefund") {
		t.Errorf("the agent's text reached the terminal as it was: %q", shown)
	}
	if !strings.Contains(shown, `[2J`) || !strings.Contains(shown, `\u202e`) || !strings.Contains(shown, "agent's own words") {
		t.Errorf("the agent's text is not shown, or not as the agent's: %q", shown)
	}
}

func TestWaitingCallsAreAnsweredAsTheyArrive(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	person := home.Terminal("approve")
	person.WaitFor("Waiting for actions")
	for _, c := range []struct {
		item, answer string
		exit         int
	}{{"lamp", "y", 0}, {"sofa", "", 3}, {"desk", "yikes", 3}} {
		call := home.Start(append(postItem(c.item), "--wait")...)
		person.WaitFor(c.item)
		person.Answer("[y/N]", c.answer)
		exitsWith(t, call.Wait(), c.exit)
	}
	person.Type("\x04")
	exitsWith(t, person.Wait(), 0)
	api.wantRequests(t, `POST /items {"name":"lamp"}`)
}

func TestRejectEndsAWait(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	call := home.Start(append(postItem("lamp"), "--wait")...)
	id := call.WaitFor(`(apr_\w+)\s`)
	home.Must("reject", id)
	exitsWith(t, call.Wait(), 3, string(action.ApprovalRejected))
	stoppedWith(t, home.Run(postItem("lamp")...), 3, action.ApprovalRejected)
	exitsWith(t, home.Terminal("approve", id).Wait(), 1, "rejected")
	exitsWith(t, home.Run("reject", "apr_none"), 1, "no approval apr_none")
	api.wantRequests(t)
}

func TestABadTokenIsNeverTheLocalGrant(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	grant := func(flags ...string) (agent *testenv.Account, id string) {
		var issued map[string]string
		out := home.Must(append([]string{"grant", "--json", "--user", "ana", "--agent", "helper", "--service", "api", "--scope", "api:*"}, flags...)...)
		if err := json.Unmarshal([]byte(out), &issued); err != nil {
			t.Fatal(err)
		}
		return home.WithToken(issued["token"]), issued["credential_id"]
	}
	expired, _ := grant("--ttl", "1ms")
	usedUp, _ := grant("--uses", "1")
	usedUp.Must("get", "api", "/items/1")
	revoked, id := grant()
	revoked.Must("get", "api", "/items/2")
	exitsWith(t, home.Run("grants"), 0, id)
	home.Must("revoke", id)

	for agent, code := range map[*testenv.Account]action.Code{
		home.WithToken(""): action.InvalidToken, home.WithToken("pra_wrong"): action.InvalidToken,
		expired: action.GrantExpired, usedUp: action.GrantUsedUp, revoked: action.GrantRevoked,
	} {
		stoppedWith(t, agent.Run("get", "api", "/items"), 3, code)
		stoppedWith(t, agent.Run("policy"), 3, action.Blocked)
	}
	api.wantRequests(t, "GET /items/1", "GET /items/2")
	if denied := home.Audit("--decision", "deny"); len(denied) != 5 {
		t.Errorf("the log has %d refusals, want 5: %v", len(denied), denied)
	}
}

func TestTheLocalGrantStaysRevoked(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	home.Must("get", "api", "/items/1")
	if log := home.Audit("-n", "1"); log[0]["agent_id"] != "local" || log[0]["user_id"] == "" {
		t.Errorf("a call without a token is logged as %v", log[0])
	}
	exitsWith(t, home.Run("revoke", "local"), 0, "procura grant --local")
	for range 2 {
		stoppedWith(t, home.Run("get", "api", "/items/2"), 3, action.GrantRevoked)
	}
	home.Must("grant", "--local")
	home.Must("get", "api", "/items/3")

	home.Apply(home.Must("policy") + "\nagents:\n  helper: {scopes: ['api:*']}\n")
	stoppedWith(t, home.Run("get", "api", "/items/4"), 3, action.OutOfScope)
	api.wantRequests(t, "GET /items/1", "GET /items/3")
}
