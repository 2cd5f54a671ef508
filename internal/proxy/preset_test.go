//nolint:bodyclose // read closes it
package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/procura/procura/internal/preset"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/testenv/agents"
)

// github stands in for a GitHub Enterprise Server, as far as gh needs one.
func github(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	switch _, password, _ := r.BasicAuth(); {
	case strings.Contains(r.URL.Path, ".git/") && password == secret:
		fmt.Fprint(w, "refs")
	case r.Header.Get("Authorization") != "Bearer "+secret:
		http.Error(w, "{}", http.StatusUnauthorized)
	case strings.Contains(string(body), "IssueList"):
		fmt.Fprint(w, `{"data":{"repository":{"hasIssuesEnabled":true,"issues":{"totalCount":1,"nodes":[{"number":7,"title":"A fault"}]}}}}`)
	case r.URL.Path == "/api/graphql":
		fmt.Fprint(w, `{"data":{}}`)
	default:
		fmt.Fprint(w, `{"login":"ana","temp_clone_token":"minted"}`)
	}
}

func TestGitHubPreset(t *testing.T) {
	t.Parallel()
	home, ca := testenv.Home(t), testenv.NewCA(t)
	address := strings.Replace(ca.Serve(http.HandlerFunc(github)).URL, "127.0.0.1", "localhost", 1)
	home.WithStdin(secret).Must("connect", "github", "--url", address+"/api/v3", "--ca", ca.File)
	w := start(t, home)
	address = strings.Replace(address, "localhost", "localhost.", 1) // Go uses no proxy for what it knows to be loopback
	host := hostOf(address)
	agent := w.agent(testenv.BareHome(t)).With("GH_HOST="+host, "GH_ENTERPRISE_TOKEN=placeholder", "GH_NO_UPDATE_NOTIFIER=1")
	get := func(path string) answer { return read(w.client(true).Get(address + path)) }

	w.wantText(testenv.Must(t, agent.Command("gh", "api", "user")), "ana")
	w.wantText(testenv.Must(t, agent.Command("gh", "issue", "list", "--repo", "octo/site")), "A fault")
	w.want(get("/octo/other.git/info/refs?service=git-upload-pack"), 200, "")
	w.wantText(get("/api/v3/repos/octo/other").body, `"temp_clone_token":"***"`)
	w.wantQuestions(0)
	held := testenv.Start(t, agent.Command("gh", "api", "graphql", "-f", "query=mutation { x: closeIssue { id } }"))
	w.wantText(home.Approve(w.question()), "closeIssue")
	if r := held.Wait(); r.Code != 0 {
		t.Error(r)
	}
	for _, path := range []string{"/user/keys", "/app/installations/1/access_tokens", "/authorizations", "/repos/octo/site/keys", "/repos/octo/site/hooks",
		"/repos/octo/site/actions/runners/registration-token", "/repos/octo/site/collaborators/x", "/repos/octo/site/actions/secrets/x"} {
		if got := read(w.client(true).Post(address+"/api/v3"+path, "application/json", strings.NewReader("{}"))); got.status != 403 {
			t.Errorf("%s: %v", path, got)
		}
	}

	home.Must("connect", "github", "--repo", "octo/site")
	home.WithStdin(secret).Must("connect", "github") // a new token keeps the limit
	w.want(get("/api/v3/repos/Octo/site/pulls?state=open"), 200, "")
	w.want(get("/octo/site.git/info/refs?service=git-upload-pack"), 200, "")
	w.want(get("/api/v3/repos/octo/other/pulls"), 403, "not_permitted")
	w.want(get("/octo/other.git/info/refs?service=git-upload-pack"), 403, "not_permitted")
	for _, args := range [][]string{{"api", "graphql", "-f", "query={viewer{login}}"}, {"api", "search/code?q=x"}, {"api", "repositories/1/issues"}} {
		held := testenv.Start(t, agent.Command("gh", args...))
		home.Must("reject", w.question())
		w.wantText(held.Wait().Stdout, "approval_rejected")
	}

	home.Must("disconnect", "github")
	if left := home.Must("policy"); strings.Contains(left, "github") {
		t.Errorf("the policy still has:\n%s", left)
	}
}

func TestConnectingPresets(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t).WithStdin(secret)
	for _, args := range []string{"gitea", "openai --repo a/b", "github --repo site", `github --repo a/b"]`, "github --repo a/b --auth bearer", "github --url https://me:pw@a.test"} {
		if r := home.Run(strings.Fields("connect " + args)...); r.Code == 0 || !strings.Contains(r.Stderr, "--") {
			t.Errorf("connect %s: %s", args, r)
		}
	}
	home.Must("connect", "openai", "--url", "https://a.test/v1", "--allow", "GET /only")
	home.Must("connect", "openai", "--url", "https://b.test/v1")
	if got := home.Must("policy"); strings.Contains(got, "responses") || !strings.Contains(got, "https://b.test/v1") {
		t.Errorf("a service of the owner's own became:\n%s", got)
	}
	home.Must("disconnect", "openai")
	all := preset.All()
	for _, p := range all {
		if args := []string{"connect", p.Name}; p.NeedsURL {
			home.Must(append(args, "--url", "https://forge.test")...)
		} else {
			home.Must(args...)
		}
	}
	if got := strings.Count(home.Must("instructions"), "\nService "); len(all) != 5 || got != 7 {
		t.Errorf("%d presets gave %d services", len(all), got)
	}
}

func TestModelPresetsFitTheClients(t *testing.T) {
	for client, name := range map[agents.Client]string{agents.Claude: "anthropic", agents.Codex: "openai", agents.Gemini: "gemini", agents.OpenCode: "openai"} {
		t.Run(string(client), func(t *testing.T) {
			t.Parallel()
			if !testenv.Isolate(t) {
				return
			}
			home, model := testenv.Home(t), agents.NewModel(t)
			home.WithStdin(secret).Must("connect", name, "--url", model.URL)
			w := start(t, home)
			agent := agents.New(t, client, testenv.UnprivilegedHome(t), "http://"+w.listen+"/api/"+name)
			agent.Key = w.grant.Token
			w.wantText(agent.Run().Stdout, agents.Done)
			for _, r := range model.Requests() {
				if r.Key != secret || name == "anthropic" && r.Header.Get("Anthropic-Version") == "" {
					t.Errorf("%s arrived with %v", r.Path, r.Header)
				}
			}
			for _, line := range home.Audit() {
				if line["kind"] == "http" && line["decision"] != "allow" {
					t.Errorf("%v: %v", line["resource"], line["reason"])
				}
			}
		})
	}
}
