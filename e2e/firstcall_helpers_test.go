package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

// itemsKey has characters that each encoding spells in its own way.
const itemsKey = `k3y/With+odd="chars"&0123456789`

// An itemsAPI is an HTTPS service that remembers what it was sent. It answers
// {"ok":true} wherever a test has not given it a route.
type itemsAPI struct {
	*http.ServeMux
	url string
	ca  *testenv.CA

	mu   sync.Mutex
	seen []string // "METHOD URI BODY"
}

func newItemsAPI(t *testing.T, names ...string) *itemsAPI {
	api := &itemsAPI{ServeMux: http.NewServeMux(), ca: testenv.NewCA(t)}
	api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"ok":true}`) })
	api.url = api.ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		api.mu.Lock()
		api.seen = append(api.seen, strings.TrimSpace(r.Method+" "+r.RequestURI+" "+string(body)))
		api.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		api.ServeHTTP(w, r)
	}), names...).URL
	return api
}

func (api *itemsAPI) requests() []string {
	api.mu.Lock()
	defer api.mu.Unlock()
	return slices.Clone(api.seen)
}

func (api *itemsAPI) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	if got := api.requests(); !slices.Equal(got, want) {
		t.Errorf("the service received %q, want %q", got, want)
	}
}

// connectArgs is the command that connects the service under a name.
func (api *itemsAPI) connectArgs(name string, more ...string) []string {
	return append([]string{
		"connect", name, "--url", api.url, "--ca", api.ca.File,
		"--allow", "GET /items?limit,page", "--allow", "GET /items/{id}", "--allow", "POST /items",
	}, more...)
}

// connectedHome returns a new account in which a new service is connected as "api".
func connectedHome(t *testing.T) (*testenv.Account, *itemsAPI) {
	t.Helper()
	home, api := testenv.Home(t), newItemsAPI(t)
	home.WithStdin(itemsKey).Must(api.connectArgs("api")...)
	return home, api
}

// exitsWith requires an exit code, and each of some texts in either output.
func exitsWith(t *testing.T, r testenv.Result, code int, texts ...string) {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit code %d, got %s", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("want %q in %s", text, r)
		}
	}
}

// stoppedWith requires a refusal in its one form: a line of JSON on stderr.
func stoppedWith(t *testing.T, r testenv.Result, exit int, code action.Code) (p action.Problem) {
	t.Helper()
	exitsWith(t, r, exit)
	err := json.Unmarshal([]byte(r.Stderr), &p)
	if err != nil || p.Code != code || p.Detail == "" || p.Next == "" || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
		t.Fatalf("want the problem %s alone (%v), got %s", code, err, r)
	}
	return p
}

// waitingFor makes a call that must wait, and returns its approval's id.
func waitingFor(t *testing.T, home *testenv.Account, args ...string) string {
	t.Helper()
	return stoppedWith(t, home.Run(args...), 4, action.ApprovalRequired).ApprovalID
}

// allAtOnce starts n commands before it waits for any.
func allAtOnce(n int, start func(i int) *testenv.Process) (results []testenv.Result) {
	var running []*testenv.Process
	for i := range n {
		running = append(running, start(i))
	}
	for _, p := range running {
		results = append(results, p.Wait())
	}
	return results
}

// filesUnder returns the content of every file in a folder, by its path.
func filesUnder(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// keptNowhere requires that no file of the account, and nothing that the
// owner's commands print, holds any of the secrets.
func keptNowhere(t *testing.T, home *testenv.Account, secrets ...string) {
	t.Helper()
	places := filesUnder(t, filepath.Dir(home.Home))
	for _, command := range []string{"audit", "audit export", "policy", "instructions", "grants --all --json", "doctor"} {
		r := home.Run(strings.Fields(command)...)
		if r.Stdout == "" {
			t.Fatalf("procura %s printed nothing: %s", command, r)
		}
		places["procura "+command] = r.Stdout + r.Stderr
	}
	for place, content := range places {
		for _, secret := range secrets {
			if strings.Contains(content, secret) {
				t.Errorf("%s holds %q", place, secret)
			}
		}
	}
}
