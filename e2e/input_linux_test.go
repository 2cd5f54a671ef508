package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

// numbered returns n lines, each with its number in the format.
func numbered(n int, format string) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, format+"\n", i)
	}
	return lines.String()
}

func TestInputPastALimitIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	agent, before := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "*")), home.Must("policy")
	capped := func(who *testenv.Account, args ...string) testenv.Result { // at 1 GiB of memory and 20 s of CPU
		return testenv.Start(t, who.Command("sh", append([]string{"-c", `ulimit -d 1048576 && ulimit -t 20 && exec procura "$@"`, "sh"}, args...)...)).Wait()
	}
	const endless = "/dev/zero"
	file := func(name, text string) string { return home.WriteFile(name, text) }
	suite := func(name, tests string) string {
		file(name+"/policy.yaml", plainPolicy)
		file(name+"/tests/a.yaml", tests)
		return name
	}
	if err := os.Symlink(endless, home.Dir+"/"+suite("endless", "")+"/tests/b.yaml"); err != nil {
		t.Fatal(err)
	}
	for want, r := range map[string]testenv.Result{
		"/dev/zero is larger than the limit of 4 MiB": capped(home, "apply", endless),
		"ca: /dev/zero is larger":                     capped(home, "apply", file("ca.yaml", plainPolicy+"    ca: "+endless)),
		"64 levels":                                   capped(home, "apply", file("deep.yaml", "users: "+strings.Repeat("[", 100)+strings.Repeat("]", 100))),
		"up to 1000 arguments":                        capped(home, "apply", file("wide.yaml", plainPolicy+"        query:\n"+numbered(100_000, "        - p%d"))),
		"b.yaml is larger":                            capped(home, "test", "endless"),
		"up to 100000 tests": capped(home, "test", suite("square", "matrix:\n- actions:\n"+numbered(20_000, "  - {name: a%d, tool: list}")+
			"  subjects:\n"+numbered(20_000, "  - {user: u%d}"))),
		"limit of 64 MiB":     capped(home, "post", "api", "/items", "-d", "@"+endless),
		"up to 8 MiB":         capped(home, "post", "api", "/items", "-d", "@"+file("long.json", `"`+strings.Repeat("a", 8<<20)+`"`)),
		"up to 100 levels":    capped(home, "post", "api", "/items", "-d", strings.Repeat("[", 101)+strings.Repeat("]", 101)),
		"up to 8192 bytes":    capped(home, "get", "api", "/items/"+strings.Repeat("a", 8<<10)),
		"up to 64 KiB":        capped(home, "get", "api", "/items?page="+strings.Repeat("a", 64<<10)),
		"up to 32 KiB":        capped(agent, "note", strings.Repeat("a", 33<<10)),
		"up to 1000 patterns": capped(agent, "grant", "--scope", strings.Repeat("api:*,", 1000)+"api:*"),
		"up to 1024 bytes":    capped(agent, "grant", "--purpose", strings.Repeat("a", 1025)),
		"up to 2 MiB":         capped(home.WithStdin(strings.Repeat("a", 3<<20)), "check", "--jsonl"),
		"the limit of 64 MiB": capped(home, "replay", endless),
		"up to 20000 entries": capped(home, "replay", file("bundle.json", `{"procura_bundle":1,"entries":[`+strings.Repeat("{},", 20_000)+"{}]}")),
		"limit of 64 KiB":     capped(home, "audit", "verify", "--against", endless),
		"file of up to":       capped(home, "connect", "--from", endless),
	} {
		if r.Code == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("want a refusal that says %q, got %d: %.300s", want, r.Code, r.Stderr)
		}
	}
	if api.wantRequests(t); home.Must("policy") != before {
		t.Error("the policy changed")
	}
	home.Must("audit", "verify")

	// Below the limits the cost is in proportion, so the same caps are ample.
	tools := strings.ReplaceAll(numbered(30_000, `t%[1]d: {request: GET /%[1]d, description: "Hi!"},`), "\n", " ")
	exitsWith(t, capped(home, "apply", "--force", file("line.yaml", "services: {api: {url: 'https://api.localhost', tools: {"+tools+"}}}")), 0)
}

// An unset variable in a script must not turn "this one" into "all".
func TestAnEmptyFlagNeverStandsForEverything(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	agent := home.WithToken(home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "*"))
	for _, line := range []string{
		"disconnect api --user=", "connect api --user=", "revoke --agent bot --user=", "grants --session=", "review --user=",
		"grant --user ana --agent bot --scope * --service=", "audit verify --key=", "key rotate --to=", "test --policy=",
	} {
		exitsWith(t, home.WithStdin("another").Run(strings.Fields(line)...), 2, "cannot be empty")
	}
	agent.Must("get", "api", "/items")
}

func TestAFileIsUploadedAsItIs(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	home.Apply(home.Must("policy") + "\n      upload: {request: PUT /file, body: stream}\n")
	var want []string
	for _, content := range []string{"\xff\xfe\x00\xd8 no text", "\ufeffname,amount\r\n1,2", strings.Repeat("a", 9<<20)} {
		call := []string{"put", "api", "/file", "-d", "@" + home.WriteFile("file", content)}
		home.Approve(waitingFor(t, home, call...))
		home.Must(call...)
		want = append(want, "PUT /file "+content)
	}
	for _, text := range asSaved("{\"name\": \"lampé\"}\n") { // JSON is text, however it was saved
		call := []string{"post", "api", "/items", "-d", "@" + home.WriteFile("file", text)}
		home.Approve(waitingFor(t, home, call...))
		home.Must(call...)
		want = append(want, `POST /items {"name":"lampé"}`)
	}
	for i, got := range api.requests() {
		if strings.ReplaceAll(got, `": "`, `":"`) != want[i] {
			t.Errorf("the service received %.60q, want %.60q", got, want[i])
		}
	}
}

func TestAFreezeNamesSomethingThatExists(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	for _, flags := range []string{"--service shell --tool exce", "--scope shell:wirte", "--scope api:*:x", "--service api --tool exec"} {
		exitsWith(t, home.Run(strings.Fields("freeze "+flags)...), 1, "nothing was frozen")
	}
	for _, flags := range []string{"--service tunnel", "--tool exec", "--scope shell:*"} {
		home.Must(strings.Fields("freeze " + flags)...)
	}
	home.Must("get", "api", "/items")
	home.Must("freeze", "--scope", "api:*")
	stoppedWith(t, home.Run("get", "api", "/items"), 3, action.Frozen)
}
