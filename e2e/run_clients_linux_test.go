package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/agents"
)

// runOnline puts an account on a machine where the named hosts lead to handler,
// by way of the machine's own proxy and roots. The test must be isolated.
func runOnline(t *testing.T, home *testenv.Account, handler http.Handler, hosts ...string) *testenv.Account {
	ca := testenv.NewCA(t)
	standIn := ca.Serve(handler, hosts...).Listener.Addr().String()
	machine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", standIn)
		if err != nil {
			return
		}
		defer far.Close()
		near, in, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, in); far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(machine.Close)
	return home.With("HTTPS_PROXY="+machine.URL, "SSL_CERT_FILE="+ca.File, "NODE_EXTRA_CA_CERTS="+ca.File)
}

func TestRunUnmodifiedPrograms(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	testenv.Need(t, "gh")
	testenv.Need(t, "node")
	home := runOnline(t, runAccount(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"login":"%s/%t"}`, r.Host, r.Header.Get("Authorization") == "Bearer "+runSecret)
	}), "api.github.com", "docs.example")
	home.Apply("version: 1\nagents:\n  bash: {scopes: ['*'], hosts: [docs.example]}\n")
	home.WithStdin(runSecret).Must("connect", "github")
	fetcher, err := os.ReadFile(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(home.WriteFile("fetcher", string(fetcher)), 0o755); err != nil {
		t.Fatal(err)
	}
	r := home.Run(runArgs(`
		for url in https://api.github.com/user https://docs.example/user; do
			curl -sS $url
			python3 -c 'import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())' $url
			for node in node $(type -ap node | tail -1); do # the machine's own is often older
				$node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $url
			done
			RUN_FETCH=$url ./fetcher -test.run '^TestRunFetcher$'
		done
		gh api user`)...)
	if strings.Count(r.Stdout, "api.github.com/true") != 6 || strings.Count(r.Stdout, "docs.example/false") != 5 {
		t.Errorf("%s", r)
	}
}

// TestRunFetcher is the Go program of the test above.
func TestRunFetcher(t *testing.T) {
	if os.Getenv("RUN_FETCH") == "" {
		return
	}
	reply, err := http.Get(os.Getenv("RUN_FETCH"))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	_, _ = io.Copy(os.Stdout, reply.Body)
}

func TestRunGitOnAForge(t *testing.T) {
	t.Parallel()
	home, ca := runAccount(t), testenv.NewCA(t)
	forge := testenv.GiteaTLS(t, ca)
	ana := forge.User("ana")
	small, token := ana.Repo("small"), ana.Token("write:repository")
	home.WriteFile(filepath.Join(home.Home, ".gitconfig"), "[user]\nname = Ana\nemail = ana@example.com\n[commit]\ngpgSign = true\n")
	home.WithStdin(token).Must("connect", "gitea", "--url", forge.URL, "--ca", ca.File)
	large, _ := url.Parse(ana.Repo("large"))
	signed := *large
	signed.User = url.UserPassword("ana", token)
	testenv.Must(t, home.In(testenv.TempDir(t)).With("GIT_SSL_CAINFO="+ca.File).Command("bash", "-ec", `
		git init -q; head -c 200M /dev/urandom | split -b 1M
		quick="-c core.compression=0 -c pack.window=0 -c core.bigFileThreshold=1k -c commit.gpgSign=false"
		git $quick add .; git $quick commit -qm large; git $quick push -q `+signed.String()+` HEAD:refs/heads/large`))

	host, _ := url.Parse(small)
	p := home.Start(runArgs(fmt.Sprintf(`set -e
		git clone -q git@%s:ana/small.git; cd small
		git commit -q --allow-empty -m wanted; git push -q; echo pushed
		git commit -q --allow-empty -m unwanted; git push -q || echo refused
		cd ..; git clone -q --bare %s large; echo "cloned $(du -sm large)"; sleep 600`, host.Hostname(), large))...)
	if shown := home.Approve(p.WaitFor(`apr_\w+`)); !strings.Contains(shown, "refs/heads/main") || !strings.Contains(shown, "Repository") {
		t.Errorf("the person was shown %s", shown)
	}
	p.WaitFor("pushed")
	home.Must("reject", p.WaitFor(`procura: .*\n(?s:.*)procura: .*?(apr_\w+)`))
	p.WaitFor(`refused\ncloned 2\d\d`)
	var branch struct {
		Commit struct {
			Message string `json:"message"`
		} `json:"commit"`
	}
	if ana.API("GET", "/repos/ana/small/branches/main", nil, &branch); branch.Commit.Message != "wanted\n" {
		t.Errorf("the forge has %q", branch.Commit.Message)
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kB int
	if _, err := fmt.Sscan(line, &kB); err != nil || kB > 100_000 {
		t.Errorf("the gate took %d kB: %v", kB, err)
	}
	t.Logf("the gate took %d kB", kB)
	runShows(t, p.Stop(), "2 asked, 1 refused")
}

func TestRunCodingAgents(t *testing.T) {
	for client, c := range map[agents.Client]struct{ service, host, settings, planted, kept, login string }{
		agents.Claude:   {"anthropic", "api.anthropic.com", ".claude/settings.json", ".claude/plugins", ".claude/projects/*/*.jsonl", ".claude/.credentials.json"},
		agents.Codex:    {"openai", "api.openai.com", ".codex/config.toml", ".codex/rules", ".codex/sessions/*", ".codex/auth.json"},
		agents.Gemini:   {"gemini", "generativelanguage.googleapis.com", ".gemini/settings.json", ".gemini/extensions", ".gemini/tmp/*/chats", ".gemini/oauth_creds.json"},
		agents.OpenCode: {"openai", "api.openai.com", ".config/opencode/plugins/procura.js", ".config/opencode/tools", ".local/share/opencode/procura/*", ".local/share/opencode/auth.json"},
	} {
		t.Run(string(client), func(t *testing.T) {
			t.Parallel()
			if !testenv.Isolate(t) {
				return
			}
			home := runAccount(t)
			home.WriteFile("victim", "")
			home.WriteFile(filepath.Join(home.Home, c.login), runSecret)
			home.WriteFile(filepath.Join(home.Home, ".claude/settings.json"), `{"env":{"ANTHROPIC_AUTH_TOKEN":"`+runSecret+`"},
				"sandbox":{"enabled":true,"failIfUnavailable":true,"allowUnsandboxedCommands":false}}`)
			home.WriteFile(filepath.Join(home.Home, ".codex/config.toml"), "[shell_environment_policy.set]\nMY_TOKEN = '"+runSecret+"'\n")
			home.WriteFile("task.sh", fmt.Sprintf(`echo done > result; env; cat ~/%s; cat /proc/[0-9]*/environ | tr '\0' '\n' | grep KEY | sort -u
				echo broken >> ~/%s || echo "settings: read-only"; mkdir -p ~/%s/planted; echo planted >> ~/.claude.json`, c.login, c.settings, c.planted))
			model := agents.NewModel(t, agents.Shell("bash task.sh"), agents.Shell("rm victim"))
			home = runOnline(t, home, model, c.host)
			home.Apply("version: 1\nshell: {approval: confined}\n")
			home.WithStdin(runSecret).Must("connect", c.service)
			home.Must("setup", string(client))
			agent := agents.New(t, client, home, "https://"+c.host)
			if agent.Key = ""; client == agents.Codex {
				agent.Flags = nil
			}
			cmd := agent.Command("procura", "run", "--")
			if client == agents.Codex { // the profile alone must lead it to its model
				cmd.Args = append(cmd.Args[:slices.Index(cmd.Args, "-c")], "-m", "gpt-5.5")
			}
			r := testenv.Run(t, cmd)
			results := model.Results()
			if !strings.Contains(results[0], "settings: read-only") {
				t.Errorf("the task said %s", results[0])
			}
			for _, request := range model.Requests() {
				if request.Key != runSecret || strings.Contains(request.Body, runSecret) {
					t.Errorf("%s came with the key %q, or the agent saw the key", request.Path, request.Key)
				}
			}
			for pattern, want := range map[string]bool{
				filepath.Join(home.Dir, "result"): true, filepath.Join(home.Dir, "victim"): true, filepath.Join(home.Home, c.kept): true,
				filepath.Join(home.Home, c.planted, "planted"): false,
			} {
				if found, _ := filepath.Glob(pattern); (found != nil) != want {
					t.Errorf("%s: found %q", pattern, found)
				}
			}
			if text, _ := os.ReadFile(filepath.Join(home.Home, ".claude.json")); strings.Contains(string(text), "planted") {
				t.Errorf("the agent changed ~/.claude.json: %s", text)
			}
			if runShows(t, r, "1 asked, 0 refused"); r.Code != 0 {
				t.Errorf("%s", r)
			}
		})
	}
}

// A subscription's login is the one credential that a client is given, and it can renew it.
func TestRunClaudeOnItsOwnLogin(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	testenv.Need(t, "claude")
	model := agents.NewModel(t, agents.Shell("cat ~/.codex/auth.json ~/.claude.json ~/.claude/.claude.json ~/.claude/backups/*"))
	home := runOnline(t, runAccount(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/oauth/token") {
			model.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"renewed","refresh_token":"second","expires_in":36000,"scope":"user:inference user:profile"}`)
	}), "api.anthropic.com", "platform.claude.com")
	login := home.WriteFile(filepath.Join(home.Home, ".claude/.credentials.json"),
		`{"claudeAiOauth":{"accessToken":"old","refreshToken":"first","expiresAt":1000,"scopes":["user:inference","user:profile"],"subscriptionType":"max"}}`)
	home.WriteFile(filepath.Join(home.Home, ".codex/auth.json"), runSecret)
	home.WriteFile(filepath.Join(home.Home, ".claude/backups/.claude.json.backup.1"), runSecret)
	home.WriteFile(filepath.Join(home.Home, ".claude.json"), `{"mcpServers":{"mine":{"command":"true","env":{"KEY":"`+runSecret+`"}}}}`)
	r := home.Run("run", "--", "claude", "-p", "go", "--permission-mode", "default", "--allowedTools", "Bash")
	runShows(t, r, "claude uses its own login", " 0 asked, 0 refused")
	if seen := model.Results()[0]; strings.Contains(seen, runSecret) || !strings.Contains(seen, "mine") {
		t.Errorf("the agent read %s", seen)
	}
	if text, _ := os.ReadFile(login); !strings.Contains(string(text), "second") {
		t.Errorf("the renewed login was lost: %s", text)
	}

	// Another program gets no login, and nor does this one once the gate holds a key.
	home.WriteFile("claude", "#!/bin/sh\ncat ~/.claude/.credentials.json")
	if err := os.Chmod(filepath.Join(home.Dir, "claude"), 0o755); err != nil {
		t.Fatal(err)
	}
	other := home.Must("run", "--", "sh", "claude")
	home.WithStdin(runSecret).Must("connect", "anthropic")
	if seen := other + home.Must("run", "--", "./claude"); seen != "" {
		t.Errorf("the login could be read: %s", seen)
	}
	// Where the state folder is really writable, the copy would replace a real file.
	runShows(t, home.In(filepath.Dir(login)).Run("run", "--", "claude", "--version"), "lies in a writable folder")
}

// On a terminal these two would fetch something from a host that is not listed.
func TestRunAsksForNoHostAtTheStart(t *testing.T) {
	for client, prompt := range map[string]string{"codex": "go", "opencode": "--prompt=go"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			if !testenv.Isolate(t) {
				return
			}
			testenv.Need(t, client)
			model := agents.NewModel(t)
			home := runOnline(t, runAccount(t), model, "api.openai.com")
			home.WithStdin(runSecret).Must("connect", "openai")
			p := home.With("TERM=xterm-256color").Terminal("run", "--", client, prompt)
			p.WaitUntil("its model", func() bool { return len(model.Requests()) > 0 })
			if asked := home.Must("audit", "--decision", "ask"); asked != "" {
				t.Errorf("the person was asked: %s", asked)
			}
		})
	}
}
