package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/testenv"
)

const runSecret = "run-secret-7f3a9c1e5b"

func runAccount(t *testing.T) *testenv.Account {
	for _, program := range []string{"bash", "curl", "git", "python3"} { // what the scripts inside call
		testenv.Need(t, program)
	}
	t.Helper()
	if err := sandbox.Available(); err != nil {
		testenv.Skip(t, err.Error())
	}
	return testenv.UnprivilegedHome(t)
}

// runService connects the service "api", and returns its URL. It answers only its secret.
func runService(t *testing.T, home *testenv.Account, morePolicy string) string {
	ca := testenv.NewCA(t)
	url := ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"signed":%t}`, r.Header.Get("Authorization") == "Bearer "+runSecret)
	})).URL
	home.Apply(fmt.Sprintf(`version: 1
services:
  api:
    url: %s
    ca: %s
    tools:
      items: {request: GET /items}
      other: {request: GET /other}
      add: {request: POST /items}
%s`, url, ca.File, morePolicy))
	home.WithStdin(runSecret).Must("connect", "api")
	return url
}

func runArgs(script string, flags ...string) []string {
	return append(append([]string{"run"}, flags...), "--", "bash", "-c", script)
}

func runShows(t *testing.T, r testenv.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("no %q in %s", text, r)
		}
	}
}

// runOutsider listens on the host's loopback, and counts who comes.
func runOutsider(t *testing.T) (address string, reached *atomic.Int32) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	reached = new(atomic.Int32)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			reached.Add(1)
			_, _ = io.WriteString(conn, "hello from outside\n")
			conn.Close()
		}
	}()
	return l.Addr().String(), reached
}

func TestRunHoldsNoSecretAndHasNoOtherWayOut(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	url := runService(t, home, "")
	outsider, reached := runOutsider(t)
	key, err := os.ReadFile(home.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	home.WriteFile(".env", "KEY="+runSecret)
	home.WriteFile(filepath.Join(home.Home, ".config/gh/hosts.yml"), "oauth_token: "+runSecret)
	r := home.With("API_TOKEN=" + runSecret).Run(runArgs(fmt.Sprintf(`
		curl -sS %s/items; echo
		env; cat /proc/[0-9]*/{environ,cmdline} /dev/.procura/* %s
		find %s %s . -type f -size -2000k -exec cat {} +
		curl -sS http://%s; curl -sS --noproxy '' http://%[5]s; curl -sS --noproxy '' -p http://%[5]s
		echo; echo "state: $(ls -A %[4]s)."`, url, home.KeyFile, home.Home, home.State, outsider))...)
	runShows(t, r, `{"signed":true}`, "state: .", "does not name that address", "procura: 1 allowed, 0 asked, 2 refused", outsider+"\n  details")
	if all := r.Stdout + r.Stderr; strings.Contains(all, runSecret) || strings.Contains(all, strings.TrimSpace(string(key))) {
		t.Error("the script found a secret")
	}
	if reached.Load() != 0 {
		t.Error("the script reached a listener outside")
	}
}

// runInside is what holds inside, whichever gate it is.
func runInside(t *testing.T, home *testenv.Account, url string) {
	home.WriteFile("victim", "")
	r := home.Run(runArgs(`
		say() { echo "$1: $(bash -c "$2" 2>&1 </dev/null | tr -d '\n')"; }
		say curl 'curl -sS ` + url + `/items'
		say proxied 'curl -sS --noproxy "" ` + url + `/items'
		say get 'procura get api /items'
		say bare 'env -i $(command -v procura) get api /items'
		say exec 'procura exec "echo hi"'
		say delete 'procura exec "rm victim"'
		say hook 'echo "{\"tool_name\":\"Bash\",\"tool_input\":{\"command\":\"rm victim\"}}" | procura hook claude'
		{
			echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}'
			echo '{"jsonrpc":"2.0","id":2,"method":"tools/list"}'
			for _ in {1..600}; do grep -qs '"id":2' tools && break; sleep 0.1; done
		} | env -i $(command -v procura) mcp > tools; cat tools
		export SUB=$(procura grant --agent sub --scope api:items)
		say sub 'PROCURA_TOKEN=$SUB procura get api /items; PROCURA_TOKEN=$SUB procura get api /other'
		say owner 'env -i $(command -v procura) policy'
		say nested 'procura run -- true'
		for route in v1/grants v1/notes api/../v1/grants metrics console/ ''; do
			echo "route $(curl -s --path-as-is -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $PROCURA_TOKEN" -d {} $PROCURA_URL/$route)"
		done
		exit 7`)...)
	runShows(t, r, `curl: {"signed":true}`, `proxied: {"signed":true}`, `get: {"signed":true}`, `bare: {"signed":true}`, "exec: hi", "api__items",
		"approval_required", `"permissionDecision":"ask"`, `sub: {"signed":true}{`, "out_of_scope", "policy is one of the owner's commands",
		"nested: procura: this is a sandbox already", "6 allowed, 2 asked")
	if r.Code != 7 || strings.Count(r.Stdout, "route 404") < 5 || strings.Contains(r.Stdout, "route 401") {
		t.Errorf("%s", r)
	}
	// Nothing inside takes --approval off, and it also refuses new hosts.
	r = home.Run(runArgs(`procura exec --approval always 'rm victim'; curl -sS http://unlisted.invalid/`, "--approval", "never")...)
	if strings.Count(r.Stdout+r.Stderr, `"code":"policy_never"`) != 2 {
		t.Errorf("under never: %s", r)
	}
}

func TestRunInside(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	runInside(t, home, runService(t, home, ""))
	if r := home.Run("grants"); r.Stdout != "" {
		t.Errorf("grants outlived the program: %s", r)
	}
	if r := home.Run("run", "--", "no-such-program"); r.Code != 127 {
		t.Errorf("%s", r)
	}
}

func TestRunOnATeamsGate(t *testing.T) {
	t.Parallel()
	team, laptop := runAccount(t), runAccount(t)
	url := runService(t, team, "")
	gate, _ := team.Serve()
	token := team.Must("grant", "--user", "ana", "--agent", "laptop", "--scope", "*")
	laptop = laptop.With("PROCURA_URL=" + gate).WithToken(token)
	runInside(t, laptop, url)

	p := laptop.Start(runArgs("env; echo ready; sleep 600")...)
	if p.WaitFor("ready"); strings.Contains(p.Stdout(), token) || !strings.Contains(team.Must("grants"), "bash") {
		t.Errorf("the program does not run under a sub-grant: %s", p.Stdout())
	}
	p.Kill()
	testenv.Eventually(t, "the sub-grant's end", func() bool { return !strings.Contains(team.Must("grants"), "bash") })

	held := laptop.Start(runArgs("curl -sS -X POST " + url + "/items")...)
	team.Approve(held.WaitFor(`add on api .* waits .*(apr_\w+)\s`))
	runShows(t, held.Wait(), `{"signed":true}`)

	team.Apply(team.Must("policy") + "\nshell: {approval: confined}\n")
	r := laptop.Run("exec", "python3 -c 'import os; print(os.environ)'; curl -sS "+url+"/items")
	if runShows(t, r, `{"signed":true}`); strings.Contains(r.Stdout, "pra_") {
		t.Errorf("exec left a token inside: %s", r)
	}
}

func TestRunRenewsAndRevokes(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	for name, kill := range map[string]func(pid int) error{
		"process": func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) },
		"group":   func(pid int) error { return syscall.Kill(-pid, syscall.SIGKILL) },
	} {
		p := home.Start(runArgs("echo ready; sleep 600", "--agent", name, "--ttl", "2s")...)
		p.WaitFor("ready")
		show := func() string { return home.Must("grants", "--all", "--json", "--agent", name) }
		first := show()
		p.WaitUntil("a renewal", func() bool { return show() != first })
		if err := kill(p.Cmd.Process.Pid); err != nil || strings.Contains(first, `"revoked"`) {
			t.Fatal(err, first)
		}
		testenv.Eventually(t, "the revocation", func() bool { return strings.Contains(show(), `"revoked":true`) })
	}
}

func TestRunOpensWhatThePolicyNames(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	database, _ := runOutsider(t)
	port := testenv.FreePort(t)
	notes := filepath.Dir(home.WriteFile(filepath.Join(home.Home, "notes/old"), ""))
	home.Apply(fmt.Sprintf("version: 1\nagents:\n  bash: {scopes: ['*'], hosts: [%q], write: [~/notes], ports: [%d]}\n", database, port))
	p := home.Start(runArgs(fmt.Sprintf(`
		echo new > ~/notes/new; echo new > ~/new; cat < /dev/tcp/%s; echo page > index.html
		python3 -m http.server -b 127.0.0.1 %d & until curl -s localhost:%[2]d; do sleep 0.1; done; wait`, strings.Replace(database, ":", "/", 1), port))...)
	p.WaitFor("hello from outside\n(?s:.*)page")
	if page := testenv.Must(t, home.Command("curl", "-sS", fmt.Sprintf("127.0.0.1:%d", port))); page != "page" {
		t.Errorf("the dev server answered %q", page)
	}
	_, inNotes := os.Stat(filepath.Join(notes, "new"))
	if _, inHome := os.Stat(filepath.Join(home.Home, "new")); inNotes != nil || inHome == nil {
		t.Errorf("writing in the named folder: %v; elsewhere: %v", inNotes, inHome)
	}
	runShows(t, home.Run("run", "--", "true"), "the policy has no agent")
	p.Stop()
}

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	p := home.Terminal(runArgs(`trap 'echo interrupted; exit 9' INT; test -t 1 && read -p 'name? ' name; echo "hello $name"; while sleep 0.1; do :; done`)...)
	p.Answer("name? ", "ana")
	p.WaitFor("hello ana")
	p.Type("\x03")
	r := p.Wait()
	if runShows(t, r, "interrupted", "0 allowed"); r.Code != 9 {
		t.Errorf("%s", r)
	}
}

func TestRunRefusesWithoutASandbox(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	r := testenv.Run(t, home.Command("unshare", "--map-root-user", "sh", "-c", "echo 0 > /proc/sys/user/max_user_namespaces && procura run -- touch ran"))
	runShows(t, r, "touch was not started", "to fix it")
	if _, err := os.Stat(filepath.Join(home.Dir, "ran")); err == nil || r.Code != 1 {
		t.Errorf("%s", r)
	}
}

func TestExecHasTheGateAsItsNetwork(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	url := runService(t, home, "shell: {approval: confined}\n")
	runShows(t, home.Without("PROCURA_KEY_FILE").Run("exec", "touch a && echo no key needed"), "no key needed")
	token := home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "shell:*", "--scope", "api:items")
	script := fmt.Sprintf(`python3 -c 'import os; print(os.environ)'; curl -sS %s/items; curl -sS %[1]s/other`, url)
	if r := home.Run("exec", script); strings.Count(r.Stdout, `{"signed":true}`) != 2 {
		t.Errorf("as the user: %s", r)
	}
	r := home.WithToken(token).Run("exec", script)
	if runShows(t, r, `{"signed":true}`, "out_of_scope"); strings.Contains(r.Stdout, token) {
		t.Error("the token is inside")
	}
	home.WriteFile("routes.sh", `curl -sS -H "Authorization: Bearer $1" "${HTTPS_PROXY##*@}/v1/agent/instructions"`)
	if r := home.Run("exec", "bash routes.sh "+token); !strings.Contains(r.Stdout, "invalid_token") {
		t.Errorf("the routes take a token from outside: %s", r)
	}
}
