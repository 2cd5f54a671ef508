package review_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const session = "ses_test"

// A world is a real gate under testdata/policy.yaml, which plays the lines of
// testdata/trajectories.txt.
type world struct {
	testing.TB
	gate    *gate.Gate
	owner   admin.Admin
	open    func() *gate.Gate // as another process would
	policy  string
	session string
	ahead   atomic.Int64
	grants  map[string]gate.Issued
}

var serial atomic.Int64

func serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/salaries/ana":
		fmt.Fprint(w, `{"salary":91250.0,"iban":"DE89 3704 0044 0532 0130 00","tax_id":"4711"}`)
	case "/people/ana", "/people/ben":
		fmt.Fprint(w, `{"team":"finance"}`)
	case "/people/eve":
		fmt.Fprint(w, `{"team":"press"}`)
	case "/people/bne":
		w.WriteHeader(http.StatusNotFound)
	case "/reports/lost":
		panic(http.ErrAbortHandler)
	case "/salaries/many":
		fmt.Fprintf(w, `{"salary":%d}`, 500_000+serial.Add(1))
	default:
		fmt.Fprint(w, `{}`)
	}
}

func newWorld(t testing.TB) *world {
	services := httptest.NewServer(http.HandlerFunc(serve))
	t.Cleanup(services.Close)
	w := &world{TB: t, session: session, grants: map[string]gate.Issued{}}
	text, err := os.ReadFile("testdata/policy.yaml")
	w.must(err)
	w.policy = strings.ReplaceAll(string(text), "URL", services.URL)
	now := func() time.Time {
		return time.Date(2027, 1, 4, 8, 58, 0, 0, time.UTC).Add(time.Duration(w.ahead.Add(int64(time.Millisecond))))
	}
	options, keys := store.Options{Dir: t.TempDir(), Now: now, Throwaway: true}, vault.Keys{File: filepath.Join(t.TempDir(), "key")}
	w.open = func() *gate.Gate {
		g, err := gate.Open(options, keys)
		w.must(err)
		t.Cleanup(func() { w.must(g.Close()) })
		return g
	}
	w.gate = w.open()
	w.owner = admin.Admin{Gate: w.gate, By: "olga"}
	w.apply(w.policy)
	w.play("grant ana ana")
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) parse(text string) *policy.Policy {
	w.Helper()
	p, err := policy.Parse("policy.yaml", []byte(text), nil)
	w.must(err)
	return p
}

func (w *world) apply(text string) {
	_, err := w.owner.Apply(w.parse(text), true)
	w.must(err)
}

func (w *world) as(name string) gate.Caller { return gate.Caller{Token: w.grants[name].Token} }

func (w *world) play(script string) {
	w.Helper()
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" {
			w.step(line)
		}
	}
}

func (w *world) step(line string) {
	w.Helper()
	var err error
	switch f := strings.Fields(line); {
	case f[0] == "grant":
		w.grants[f[1]], err = w.owner.Grant(grant.Spec{User: grant.User{ID: f[2]}, Agent: "office", Session: w.session, Scopes: f[3:], Life: time.Hour}, "")
	case f[0] == "sub":
		w.grants[f[1]], err = w.gate.Delegate(w.as(f[2]), grant.Spec{Agent: f[1], Scopes: f[3:]})
	case f[0] == "request":
		if p := action.AsProblem(w.gate.Request(w.Context(), w.as(f[1]), gate.Request{Scopes: f[2:], Why: "the task"})); p.Code != action.ApprovalRequired {
			err = p
		}
	case f[0] == "note":
		err = w.gate.Note(w.as(f[1]), gate.Note{Text: strings.Join(f[2:], " ")})
	case f[0] == "approve" || f[0] == "reject":
		a := w.pending()
		_, err = w.owner.Answer(a.ID, a.Digest, f[0] == "approve")
	case f[0] == "wait":
		var d time.Duration
		d, err = time.ParseDuration(f[1])
		w.ahead.Add(int64(d))
	case f[0] == "freeze":
		err = w.owner.Freeze(grant.Freeze{Service: f[1], Tool: f[2]})
	case f[0] == "unfreeze":
		_, _, err = w.owner.Unfreeze(grant.Freeze{}, true)
	case f[0] == "policy":
		w.apply(w.policy + "limits: {max_depth: 3}\n")
	case f[1] == "times":
		n, _ := strconv.Atoi(f[0])
		for i := range n {
			w.step(strings.Replace(strings.Join(f[2:], " "), "/N", "/"+strconv.Itoa(i), 1))
		}
	default:
		w.attempt(line)
	}
	w.must(err)
}

func (w *world) pending() *action.Approval {
	w.Helper()
	pending, err := w.owner.Pending()
	if err != nil || len(pending) == 0 {
		w.Fatalf("no approval is waiting: %v", err)
	}
	return pending[len(pending)-1]
}

// attempt acts, and holds the log's last line against what follows the arrow.
func (w *world) attempt(line string) {
	w.Helper()
	what, want, _ := strings.Cut(line, " -> ")
	f := strings.SplitN(what, " ", 3)
	who, door, _ := strings.Cut(f[0], "@")
	// The log says what came of each.
	if tool := map[string]string{"sh": action.ToolExec, "read": action.ToolRead, "write": action.ToolWrite}[f[1]]; tool != "" {
		_, _ = w.gate.Advise(w.Context(), w.as(who), proposal(tool, f[2]))
	} else {
		_, _ = w.gate.Do(w.Context(), w.as(who), call(cmp.Or(door, "api"), f[1], f[2]))
	}
	l := w.last()
	if got := strings.TrimSpace(cmp.Or(string(l.Code), string(l.Decision)) + " " + string(l.Bypass)); got != want {
		w.Fatalf("%s: got %s (%s)", line, got, l.Reason)
	}
	if l.Decision == action.Ask && l.Bypass != "" && !strings.Contains(strings.Join(w.pending().Warnings, " "), l.BypassOf) {
		w.Fatalf("%s: the person is not shown %s: %q", line, l.BypassOf, w.pending().Warnings)
	}
}

func call(door, service, rest string) *action.Action {
	if service, tool, named := strings.Cut(service, "."); named {
		return &action.Action{Kind: action.MCP, Door: door, Service: service, Tool: tool, Args: []byte(rest)}
	}
	f := append(strings.SplitN(rest, " ", 3), "")
	path, query, _ := strings.Cut(f[1], "?")
	return &action.Action{Kind: action.HTTP, Door: door, Service: service, Method: f[0], Path: path, Query: query, Body: action.BodyOf([]byte(f[2]))}
}

func proposal(tool, text string) *gate.Proposal {
	env := shell.Env{Project: "/home/ana/project", Home: "/home/ana"}
	args := action.ShellArgs{Cwd: env.Project, Project: env.Project, Runs: action.InClient}
	var v shell.Verdict
	if tool == action.ToolExec {
		args.Command, v = text, shell.Classify(text, env)
	} else {
		args.Files, v = []string{env.Project + "/" + text}, shell.ClassifyFile(text, tool == action.ToolWrite, env)
	}
	args.Class, args.Reason, args.Confinable, args.Paths = string(v.Class), v.Reason, v.Confinable, v.Paths
	return &gate.Proposal{Door: "hook", Tool: tool, Args: args}
}

func (w *world) last() (line audit.Line) {
	w.gate.Store.Flush()
	for m, err := range audit.Search(w.Context(), w.gate.Store, audit.Query{Last: 1}) {
		w.must(err)
		line = m.Line()
	}
	return line
}

// bytesOfLog returns the details of every entry.
func (w *world) bytesOfLog() (text string) {
	w.must(w.gate.Store.Rows(1, 1<<40, func(r store.Row) error {
		text += string(r.Details)
		return nil
	}))
	return text
}
