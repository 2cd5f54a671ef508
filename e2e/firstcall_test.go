package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

func TestGiteaIssuesWithAScopedToken(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	forge := testenv.GiteaTLS(t, ca)
	ana := forge.User("ana")
	ana.Repo("notes")
	const issues = "/repos/ana/notes/issues"
	ana.API("POST", issues, map[string]string{"title": "An old one"}, nil)
	token := ana.Token("write:issue")

	home := testenv.Home(t)
	home.WithStdin(token).Must("connect", "gitea", "--url", forge.URL+"/api/v1", "--ca", ca.File,
		"--allow", "GET /repos/{owner}/{repo}/issues?limit,page", "--allow", "POST /repos/{owner}/{repo}/issues")
	exitsWith(t, home.Run("get", "gitea", issues), 0, "An old one")

	wantIssues := func(n int) {
		t.Helper()
		var list []any
		if ana.API("GET", issues, nil, &list); len(list) != n {
			t.Fatalf("gitea has %d issues, want %d", len(list), n)
		}
	}
	open := []string{"post", "gitea", issues, "-d", `{"title":"From the agent"}`}
	id := waitingFor(t, home, open...)
	wantIssues(1)
	if shown := home.Approve(id); !strings.Contains(shown, `"From the agent"`) {
		t.Errorf("the confirmation lacks the title:\n%s", shown)
	}
	exitsWith(t, home.Run(open...), 0, `"number":2`)
	wantIssues(2)

	exitsWith(t, home.Run("get", "gitea", issues+"?limit=1"), 0, "procura get gitea '"+issues+"?limit=1&page=2'")
	stoppedWith(t, home.Run("get", "gitea", issues+"/1"), 3, action.NotListed) // which the token allows
	stoppedWith(t, home.Run("delete", "gitea", issues+"/1"), 3, action.NotListed)
	wantIssues(2)
	home.Must("audit", "verify")
	keptNowhere(t, home, token)
}

func TestConnectAsksOnATerminal(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t), newItemsAPI(t)
	exitsWith(t, home.Run("get", "api", "/items"), 3, "procura connect")
	api.HandleFunc("/items", requireCredential(func(r *http.Request) bool { return r.Header.Get("X-Key") == itemsKey }))
	p := home.Terminal("connect", "api", "--ca", api.ca.File)
	p.Answer("Base URL", api.url)
	p.Answer("Auth", "header:X-Key")
	p.Answer("Allow a request", "GET /items")
	p.Answer("Allow a request", "")
	p.Answer("(hidden)", itemsKey)
	r := p.Wait()
	if exitsWith(t, r, 0, "Connected api"); strings.Contains(r.Stdout, itemsKey) {
		t.Errorf("the terminal showed the secret: %s", r)
	}
	home.Must("get", "api", "/items")
}

func TestEachExitCode(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	api.HandleFunc("/items/gone", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"error":"gone"}`, http.StatusGone) })
	api.Handle("/items/moved", http.RedirectHandler("/items/elsewhere", http.StatusFound))

	if r := home.Run("get", "api", "/items?page=2"); r != (testenv.Result{Stdout: `{"ok":true}`}) {
		t.Errorf("a call that works: %s", r)
	}
	stoppedWith(t, home.Run("get", "api", "/items/moved"), 1, action.UpstreamFailed)
	exitsWith(t, home.Run("apply", "missing.yaml"), 1, "missing.yaml")
	for _, usage := range []string{"get api", "get api /items --nope", "gett", "revoke", "grant --user ana"} {
		exitsWith(t, home.Run(strings.Fields(usage)...), 2, "--help")
	}
	stoppedWith(t, home.Run("get", "api", "/items?admin=1"), 3, action.NotListed)
	waitingFor(t, home, "post", "api", "/items", "-d", "{}")
	r := home.Run("get", "api", "/items/gone")
	if exitsWith(t, r, 5, "410"); !strings.Contains(r.Stdout, `{"error":"gone"}`) {
		t.Errorf("the service's error is not on stdout: %s", r)
	}
	api.wantRequests(t, "GET /items?page=2", "GET /items/moved", "GET /items/gone")
}

func TestOutputFileIsWholeOrUntouched(t *testing.T) {
	t.Parallel()
	home, api := testenv.Home(t), newItemsAPI(t)
	large := strings.Repeat("\x00\xffbinary\n", 1<<20) // over the limit of a buffered reply
	api.HandleFunc("/files/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		fmt.Fprint(w, large)
		if r.PathValue("name") == "cut" {
			panic(http.ErrAbortHandler)
		}
	})
	api.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `"`+strings.Repeat("a", 8<<20)+`"`) })
	home.Apply("version: 1\nservices:\n  api:\n    url: " + api.url + "\n    ca: " + api.ca.File + `
    auth: none
    tools:
      file: {request: 'GET /files/{name}', response: stream}
      large: {request: GET /large}
`)
	exitsWith(t, home.Run("get", "api", "/files/a", "-o", "no/such/folder"), 1, "no/such/folder")
	api.wantRequests(t)

	home.Must("get", "api", "/files/whole", "-o", "out")
	exitsWith(t, home.Run("get", "api", "/files/cut", "-o", "out"), 1, "incomplete")
	exitsWith(t, home.Run("get", "api", "/large", "-o", "out"), 1, "8 MiB")
	exitsWith(t, home.Run("get", "api", "/unlisted", "-o", "out"), 3)
	if files := filesUnder(t, home.Dir); len(files) != 1 || files[filepath.Join(home.Dir, "out")] != large {
		t.Errorf("the folder has %d files, and should have only the whole download", len(files))
	}
}

func TestNextPageHintCanBePasted(t *testing.T) {
	t.Parallel()
	home, api := connectedHome(t)
	api.HandleFunc("GET /items", func(w http.ResponseWriter, r *http.Request) {
		next := map[string]string{"": api.url + "/items?limit=1&page=2", "2": "https://elsewhere.localhost/items?page=3"}
		w.Header().Set("Link", "<"+next[r.URL.Query().Get("page")]+`>; rel="next"`)
		fmt.Fprint(w, "[]")
	})
	first := home.Run("get", "api", "/items")
	_, hint, found := strings.Cut(first.Stderr, "next page: ")
	if !found || first.Stdout != "[]" {
		t.Fatalf("want the page, and a hint on stderr: %s", first)
	}
	if second := testenv.Run(t, home.Command("sh", "-c", hint)); second != (testenv.Result{Stdout: "[]"}) {
		t.Errorf("want the second page, and no hint at another host: %s", second)
	}
	api.wantRequests(t, "GET /items", "GET /items?limit=1&page=2")
}

func TestTheMachinesProxyIsUsed(t *testing.T) {
	t.Parallel()
	const name = "api.localhost" // unlike localhost itself, it is not exempt from a proxy
	home, api := testenv.Home(t), newItemsAPI(t, name)
	address := strings.TrimPrefix(api.url, "https://")
	tunnels := make(chan string, 8)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels <- r.Method + " " + r.Host + r.Header.Get("Authorization")
		service, err := net.Dial("tcp", address)
		if err != nil {
			t.Error(err)
			return
		}
		defer service.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, service) }()
		_, _ = io.Copy(service, client)
	}))
	defer proxy.Close()

	api.url = "https://" + name
	home.WithStdin(itemsKey).Must(api.connectArgs("api")...)
	home.With("HTTPS_PROXY="+proxy.URL).Must("get", "api", "/items")
	if len(tunnels) != 1 || <-tunnels != "CONNECT "+name+":443" {
		t.Error("want one tunnel to the service, with no credential outside it")
	}
	api.wantRequests(t, "GET /items")
}

func TestCompletionNamesCommandsAndServices(t *testing.T) {
	t.Parallel()
	home, _ := connectedHome(t)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		exitsWith(t, home.Run("completion", shell), 0, "__complete")
	}
	exitsWith(t, home.Run("__complete", "conn"), 0, "connect\t")
	exitsWith(t, home.Run("__complete", "get", ""), 0, "api\n")
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	exitsWith(t, home.Run("--help"), 0, "The agent's commands", "The owner's commands")
	section, entry := regexp.MustCompile(`(?im)^.*commands.*:\n((?:  .*\n?)+)`), regexp.MustCompile(`(?m)^  (\S+)`)
	checked := 0
	var visit func(path ...string)
	visit = func(path ...string) {
		help, name := home.Must(append(path, "--help")...), strings.Join(append([]string{"procura"}, path...), " ")
		_, examples, _ := strings.Cut(help, "Examples:\n")
		if examples, _, _ = strings.Cut(examples, "\nFlags:"); !strings.Contains(examples, name) {
			t.Errorf("%s --help shows no example of it", name)
		}
		checked++
		for _, list := range section.FindAllStringSubmatch(help, -1) {
			for _, sub := range entry.FindAllStringSubmatch(list[1], -1) {
				if sub[1] != "help" && sub[1] != "completion" && sub[1] != "procura" {
					visit(append(path[:len(path):len(path)], sub[1])...)
				}
			}
		}
	}
	if visit(); checked < 20 {
		t.Errorf("found only %d commands", checked)
	}
	if _, err := os.Stat(home.State); err == nil {
		t.Error("--help created the home")
	}
}
