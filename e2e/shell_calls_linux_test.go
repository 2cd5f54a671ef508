package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

const signedReply = `{"signed":true}`

// eachCaller calls test for each way to be known to a gate that has the service "api". A token holds all of it but "other".
func eachCaller(t *testing.T, approval string, test func(t *testing.T, owner, agent *testenv.Account, token string)) {
	t.Parallel()
	for _, caller := range []string{"local", "token", "url"} {
		t.Run(caller, func(t *testing.T) {
			t.Parallel()
			owner := runAccount(t)
			runService(t, owner, "shell: {approval: "+approval+", free: [git fetch]}\n")
			token := owner.Must("grant", "--user", "ana", "--agent", "coder", "--scope", "shell:*", "--scope", "api:items", "--scope", "api:add")
			switch caller {
			case "local":
				test(t, owner, owner, "")
			case "token":
				test(t, owner, owner.WithToken(token), token)
			case "url":
				url, _ := owner.Serve()
				test(t, owner, runAccount(t).With("PROCURA_URL="+url).WithToken(token), token)
			}
		})
	}
}

func TestCallsInsideExec(t *testing.T) {
	eachCaller(t, "confined", func(t *testing.T, owner, agent *testenv.Account, token string) {
		agent.WriteFile("fetch.sh", "env -i $(command -v procura) get api /items")
		commands := []string{
			"procura get api /items", "procura get api /items | cat", `echo "$(procura call api items)"`,
			"for i in items; do procura get api /$i; done", "echo items | xargs -I{} procura get api /{}",
			"procura get api /items > reply && cat reply", "procura get api /items -o saved && cat saved", "sh fetch.sh",
			testenv.Binary(t) + " get api /items", `procura exec 'procura get api /items' | cat`,
		}
		for _, command := range commands {
			exitsWith(t, agent.Run("exec", command), 0, signedReply)
			rewritten := callHook(t, agent, "claude", "Bash", hookInput{"command": "true && " + command}).Command
			textHas(t, rewritten, " exec --by-id ")
			exitsWith(t, testenv.Run(t, agent.Command("bash", "-c", rewritten)), 0, signedReply)
		}
		calls, credential := 0, lastShellLine(owner)["credential_id"]
		for _, line := range owner.Audit() {
			if line["tool"] == "items" {
				calls++
				shellLineHas(t, line, "credential_id", credential, "decision", "allow")
			}
		}
		if calls != 2*len(commands) || credential == nil {
			t.Errorf("%d calls under %v left %d entries", 2*len(commands), credential, calls)
		}

		exitsWith(t, agent.Run("exec", "procura instructions && procura check ls && procura note inside-note"), 0, "/items", `"class":"free"`)
		textHas(t, owner.Must("audit"), "inside-note")
		mcp := agent.Start("exec", `{ echo '{"jsonrpc":"2.0","id":1,"method":"tools/list"}'; sleep 600; } | procura mcp`)
		mcp.WaitFor("api__items")
		mcp.Stop()
		if token != "" {
			textHas(t, agent.Run("exec", "procura get api /other | cat").Stderr, "out_of_scope")
		}
	})
}

func TestAWriteInsideExecWaitsForApproval(t *testing.T) {
	eachCaller(t, "dangerous", func(t *testing.T, owner, agent *testenv.Account, _ string) {
		const write = "procura post api /items | cat"
		asked := agent.Terminal("exec", write).Wait() // the terminal answers for commands only
		if textHas(t, asked.Stdout, "approval_required"); strings.Contains(asked.Stdout, signedReply) {
			t.Errorf("the write ran: %s", asked)
		}
		owner.Approve(approvalIn(asked.Stdout))
		exitsWith(t, agent.Run("exec", write), 0, signedReply)

		waits := agent.Start("exec", "procura post api /items --wait | cat")
		owner.Approve(waits.WaitFor(`(apr_\w+)\s`))
		exitsWith(t, waits.Wait(), 0, signedReply)
	})
}

func TestCallsInsideExecBringInNoAuthority(t *testing.T) {
	eachCaller(t, "confined", func(t *testing.T, owner, agent *testenv.Account, token string) {
		key, err := os.ReadFile(owner.KeyFile)
		if err != nil {
			t.Fatal(err)
		}
		grants := func() int { return strings.Count(owner.Must("grants", "--all", "--json"), "\n") }
		agent.Must("exec", "true")
		before := grants()
		agent.WriteFile("try.sh", `
			procura get api /items; env; cat /dev/.procura/environ "$PROCURA_KEY_FILE" "$PROCURA_HOME"/*
			procura grant --agent sub; procura policy
			for route in v1/agent/grants v1/agent/%67rants v1/agent/calls/../grants api/../v1/agent/grants v1/agent/revocations v1/grants; do
				curl -s --path-as-is -H "Authorization: Bearer $PROCURA_TOKEN" -d '{"agent":"sub"}' $PROCURA_URL/$route
			done
			PROCURA_TOKEN=guess procura get api /items`)
		r := agent.Run("exec", "sh try.sh")
		runShows(t, r, signedReply, "policy is one of the owner's commands", "invalid_token")
		all := r.Stdout + r.Stderr
		if strings.Count(all, "on its own") != 7 || strings.Count(all, signedReply) != 1 || grants() != before {
			t.Errorf("the script got further than a call: %s", r)
		}
		for _, secret := range []string{runSecret, strings.TrimSpace(string(key)), "SQLite", "pra_"} {
			if strings.Contains(all, secret) {
				t.Errorf("%q is inside", secret)
			}
		}
		// What stands for the caller is worth nothing in the next command.
		agent.WriteFile("keep.sh", `echo "$PROCURA_TOKEN" > kept`)
		agent.WriteFile("use.sh", `test -s kept && PROCURA_TOKEN=$(cat kept) procura get api /items`)
		agent.Must("exec", "sh keep.sh")
		textHas(t, agent.Run("exec", "sh use.sh").Stderr, "invalid_token")
	})
}

func TestExecInsideExecIsNoLooser(t *testing.T) {
	eachCaller(t, "confined", func(t *testing.T, _, agent *testenv.Account, _ string) {
		for i := range 100 { // more than a quick search for credentials covers
			agent.WriteFile(fmt.Sprintf("a%d/file", i), "")
		}
		agent.WriteFile("z/deep/.env", "canary")
		agent.WriteFile("try.sh", "cat z/deep/.env; touch made; echo ran")
		const nested = "procura exec 'sh try.sh'"
		if r := agent.Run("exec", nested); r.Stdout != "ran\n" {
			t.Errorf("inside a free command: %s", r)
		}
		filesAbsent(t, agent, "made")
		exitsWith(t, agent.Run("exec", "--approval", "never", nested), 126, "policy_never")
	})
}

func TestAFreeCommandHasAListenerOnlyIfItNeedsOne(t *testing.T) {
	eachCaller(t, "dangerous", func(t *testing.T, _, agent *testenv.Account, _ string) {
		for command, want := range map[string]bool{"true": false, "git fetch": true, "echo procura get": false, "ls . | grep procura": false, "procura check ls": true, "sh -c 'procura check ls'": true} {
			sockets := agent.Must("exec", command+" > /dev/null; cat /proc/net/tcp")
			if listens := strings.Contains(sockets, " 0A "); listens != want {
				t.Errorf("%s has these sockets:\n%s", command, sockets)
			}
		}
	})
}

func TestCallsInsideExecInsideRun(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	runService(t, home, "")
	r := home.Run(runArgs(`procura exec 'procura get api /items | cat; procura get api /other; procura post api /items'`,
		"--scope", "shell:exec", "--scope", "api:items", "--scope", "api:add")...)
	runShows(t, r, signedReply, "out_of_scope", "approval_required")
}

func TestARequestInsideExecWaitsForTheUser(t *testing.T) {
	eachCaller(t, "confined", func(t *testing.T, owner, agent *testenv.Account, token string) {
		p := agent.Start("exec", "procura request --scope api:other --why needed --wait && procura get api /other")
		if token != "" { // the local grant holds it already
			id := p.WaitFor(`(apr_\w+)\s`)
			agent.WriteFile("try.sh", `env -u PROCURA_TOKEN -u PROCURA_URL procura approve `+id+`; procura get api /other`)
			runShows(t, agent.Run("exec", "sh try.sh"), "one of the owner's commands", "out_of_scope")
			textHas(t, owner.Approve(id), "api:other")
		}
		exitsWith(t, p.Wait(), 0, signedReply)
	})
}

func TestAFreezeOrARevocationCutsCallsInsideExec(t *testing.T) {
	eachCaller(t, "confined", func(t *testing.T, owner, agent *testenv.Account, _ string) {
		agent.WriteFile("loop.sh", "while :; do procura get api /items; sleep 0.1; done")
		p := agent.Start("exec", "sh loop.sh")
		p.WaitFor("signed")
		owner.Must("freeze", "--service", "api")
		p.WaitFor("frozen all actions on api")
		owner.Must("revoke", fmt.Sprint(lastShellLine(owner)["credential_id"]))
		exitsWith(t, p.Wait(), 126, "the command was stopped", "grant_revoked")
	})
}
