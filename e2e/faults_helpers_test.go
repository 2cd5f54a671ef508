package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/testenv"
)

const faultKey = "fault-key-0123456789"

// A faultRig is a home whose service takes writes to /w/ID, each ID meant once.
type faultRig struct {
	*testenv.Account
	t      *testing.T
	api    *itemsAPI
	token  string
	writes atomic.Int64
	heard  sync.Map // all that callers were told
}

func newFaultRig(t *testing.T, home *testenv.Account) *faultRig {
	f := &faultRig{Account: home, t: t, api: newItemsAPI(t)}
	f.api.HandleFunc("/w/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"echo":%q}`, r.Header.Get("Authorization"))
	})
	f.Apply(`version: 1
services:
  api:
    url: ` + f.api.url + `
    ca: ` + f.api.ca.File + `
    tools:
      write: {request: "POST /w/{id}", ask: false}
      stream: {request: "POST /s/{id}", ask: false, response: stream}
      asked: {request: "POST /asked/{id}"}
limits: {rate: 1000000}
`)
	f.WithStdin(faultKey).Must("connect", "api")
	f.token = f.grant("--ttl", "1h")
	return f
}

func (f *faultRig) grant(flags ...string) string {
	return f.Must(append([]string{"grant", "--user", "ana", "--agent", "bot", "--scope", "api:*"}, flags...)...)
}

func (f *faultRig) nextPath() string { return fmt.Sprint("/w/", f.writes.Add(1)) }

// write makes a new write from the command line.
func (f *faultRig) write() testenv.Result { return f.told(f.Run("post", "api", f.nextPath())) }

func (f *faultRig) told(r testenv.Result) testenv.Result {
	f.heard.Store(r.Stdout+r.Stderr, true)
	return r
}

// post makes a write through a server. The status is 0 if no whole answer came.
func (f *faultRig) post(ctx context.Context, gate, path string) (status int, said string) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, gate+"/api/api"+path, nil)
	req.Header.Set("Authorization", "Bearer "+f.token)
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	f.heard.Store(string(body), true)
	if err != nil {
		return 0, err.Error()
	}
	return reply.StatusCode, string(body)
}

// load writes through a server from several callers until stop is called.
func (f *faultRig) load(gate string, answered func(status int, said string)) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				answered(f.post(context.WithoutCancel(ctx), gate, f.nextPath()))
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
	}
}

// held requires what must hold after any fault, and returns the admitted actions by path.
func (f *faultRig) held() map[string]map[string]any {
	f.t.Helper()
	admitted := map[string]map[string]any{}
	for _, entry := range f.Audit("--decision", "allow") {
		admitted[fmt.Sprint(entry["resource"])] = entry
	}
	seen := map[string]bool{}
	for _, request := range f.api.requests() {
		path := strings.TrimPrefix(request, "POST ")
		if outcome := admitted[path]["outcome"]; seen[path] || outcome != "done" && outcome != "unknown" {
			f.t.Errorf("the service received %s (before: %v), whose outcome in the log is %v", request, seen[path], outcome)
		}
		seen[path] = true
	}
	for path, entry := range admitted {
		if entry["outcome"] == "done" && !seen[path] {
			f.t.Errorf("%s is logged as done, and the service never received it", path)
		}
	}
	f.Must("audit", "verify")
	keptNowhere(f.t, f.Account, faultKey)
	for said := range f.heard.Range {
		if strings.Contains(said.(string), faultKey) {
			f.t.Errorf("the key came out in %.300s", said)
		}
	}
	return admitted
}
