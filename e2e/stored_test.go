package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/upstream"
	"github.com/procura/procura/internal/vault"
)

var writeHome = flag.String("write-home", "", "first write testdata/homes/`NAME` with this version; never replace one that was released")

const (
	storedHomes = "testdata/homes"
	// storedKey seals only the made-up secrets below.
	storedKey                = "7e577e577e577e577e577e577e577e577e577e577e577e577e577e577e577e57\n"
	storedShared, storedAnas = "made-up-shared-secret", "made-up-secret-of-ana"
	storedAccount            = "DE00123456789012345678"
)

// storedFacts are what the version that wrote a home said about it.
type storedFacts struct {
	Written                                     time.Time
	Policy, Checkpoint, Root, CA, JWKS          string
	Parent, Child, Revoked, HostKey             string
	PendingApproval, SpentApproval, SpentAction string
	Log                                         []map[string]any
	// History says that it also has a freeze, a rejection and a sensitive reply.
	History bool
}

// Every later version must open each of these homes whole.
func TestStoredHomes(t *testing.T) {
	t.Parallel()
	if *writeHome != "" {
		writeStoredHome(t, filepath.Join(storedHomes, *writeHome))
	}
	dirs, _ := filepath.Glob(storedHomes + "/*")
	if len(dirs) == 0 {
		t.Fatal("there is no stored home")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var was storedFacts
			if err := json.Unmarshal([]byte(filesUnder(t, dir)[filepath.Join(dir, "facts.json")]), &was); err != nil {
				t.Fatal(err)
			}
			checkStoredRecord(t, copyStoredHome(t, dir), was)
			checkStoredAuthority(t, copyStoredHome(t, dir), was)
		})
	}
}

func copyStoredHome(t *testing.T, dir string) *testenv.Account {
	home := testenv.Home(t)
	if err := os.CopyFS(home.State, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	home.KeyFile = filepath.Join(home.State, "test.key")
	return home.With("PROCURA_KEY_FILE=" + home.KeyFile)
}

func checkStoredRecord(t *testing.T, home *testenv.Account, was storedFacts) {
	for command, want := range map[string]string{"policy": was.Policy, "audit checkpoint": was.Checkpoint, "ca": was.CA, "jwks": was.JWKS} {
		if got := home.Must(strings.Fields(command)...); got != want {
			t.Errorf("procura %s prints\n%s\nand printed\n%s", command, got, want)
		}
	}
	exitsWith(t, home.Run("audit", "verify", "--against", home.WriteFile("kept", was.Checkpoint)), 0, was.Root, "erasure")
	log := home.Audit()
	if len(log) != len(was.Log) {
		t.Fatalf("the log has %d lines, and had %d", len(log), len(was.Log))
	}
	for i, line := range was.Log {
		for name, want := range line { // a later version may show more
			if got := storedJSON(t, log[i][name]); got != storedJSON(t, want) {
				t.Errorf("line %d has the %s %s, and had %v", i+1, name, got, want)
			}
		}
	}
}

// storedService stands in for the service, which ended with the test that wrote
// the home. It answers with the secret of the grant's user, or else the shared one.
type storedService struct{ vault *vault.Vault }

func (s storedService) Send(_ context.Context, out *gate.Outgoing) (*upstream.Response, error) {
	slot := vault.Slot{Service: out.Service.Name, Binding: out.Service.Binding()}
	if user := out.Chain[0].User; user.ID == "ana" {
		slot.User = user.Name()
	}
	secret, err := s.vault.Open(slot)
	return &upstream.Response{Status: 200, Body: []byte(secret.Value)}, err
}

// checkStoredAuthority goes on from the moment at which the home was written.
func checkStoredAuthority(t *testing.T, home *testenv.Account, was storedFacts) {
	g := gateAt(t, home, &was.Written)
	g.Sender = storedService{g.Vault}
	do := func(token, method, path string) (string, *action.Problem) {
		reply, err := g.Do(t.Context(), gate.Caller{Token: token}, &action.Action{Kind: action.HTTP, Service: "api", Method: method, Path: path})
		if err != nil {
			return string(action.AsProblem(err).Code), action.AsProblem(err)
		}
		return string(reply.Body), &action.Problem{}
	}
	want := func(token, method, path, answer string) string {
		t.Helper()
		got, problem := do(token, method, path)
		if got != answer {
			t.Fatalf("%s %s: got %s (%s), want %s", method, path, got, problem.Detail, answer)
		}
		return problem.ApprovalID
	}
	want(was.Child, "POST", "/orders/1", "out_of_scope")
	want(was.Child, "GET", "/items/0", "not_permitted")
	want(was.Child, "GET", "/items/2", storedAnas)
	want(was.Child, "GET", "/items/3", "grant_used_up")
	want(was.Revoked, "GET", "/items/1", "grant_revoked")

	owner := admin.Admin{Gate: g, By: "ana"}
	again, err := owner.Approval(want(was.Parent, "POST", "/orders/spent", "approval_required"))
	if err != nil || again.ID == was.SpentApproval || !strings.Contains(strings.Join(again.Warnings, ""), was.SpentAction) {
		t.Errorf("repeating what was approved and ran asks %+v: %v", again, err)
	}
	pending, err := owner.Approval(want(was.Parent, "POST", "/orders/pending", "approval_required"))
	if err != nil || pending.ID != was.PendingApproval {
		t.Fatalf("repeating what waits asks %+v: %v", pending, err)
	}
	if _, err := owner.Answer(pending.ID, pending.Digest, true); err != nil {
		t.Fatal(err)
	}
	want(was.Parent, "POST", "/orders/pending", storedAnas)

	if was.History {
		want(was.Parent, "GET", "/frozen", "frozen")
		want(was.Parent, "POST", "/orders/rejected", "approval_rejected")
		passesOn, err := owner.Approval(want(was.Parent, "POST", "/orders/"+storedAccount, "approval_required"))
		if err != nil || !strings.Contains(strings.Join(passesOn.Warnings, ""), "sensitive") {
			t.Errorf("passing on what was read asks %+v: %v", passesOn, err)
		}
	}
	stored, err := g.Store.Policy()
	if err != nil {
		t.Fatal(err)
	}
	if parsed, err := policy.Parse("policy", stored.YAML(), nil); err != nil || policy.Diff(stored, parsed) != nil {
		t.Errorf("the stored policy no longer means what its text says: %v", err)
	}

	host, err := admin.HostOf(g, was.HostKey)
	if err != nil {
		t.Fatal(err)
	}
	issued, err := host.Grant(grant.Spec{User: grant.User{ID: "cai"}, Agent: "bot"})
	if err != nil {
		t.Fatal(err)
	}
	want(issued.Token, "GET", "/items/1", storedShared)
	if _, err := owner.Revoke(store.Selector{Agent: "bot", User: "ana"}); err != nil {
		t.Fatal(err)
	}
	want(was.Child, "GET", "/items/1", "grant_revoked")
	g.Store.Flush()
	home.Must("audit", "verify", "--against", home.WriteFile("kept", was.Checkpoint))
}

func writeStoredHome(t *testing.T, dir string) {
	home, api := testenv.Home(t), newItemsAPI(t)
	home.WriteFile(home.KeyFile, storedKey)
	home.In(home.Home).WriteFile("ca.pem", api.ca.PEM)
	home.In(home.Home).WriteFile("policy.yaml", `version: 1
services:
  api:
    url: `+api.url+`
    ca: ca.pem
    tools:
      item: {request: "GET /items/{id}", scope: read, when: 'args.id != "0"'}
      order: {request: "POST /orders/{id}", scope: order}
      frozen: {request: GET /frozen, scope: read}
      account: {request: GET /account, scope: read, sensitive: [iban]}
      refund:
        request: POST /refunds/{id}
        body: {amount: required int, tags: [string]}
        set: {query.by: user.id}
        lookup: GET /items/{id}
        when: {own: record.owner == user.id}
        ask: args.amount > 10
        show: {Item: record.name}
        mask: [card.number]
  notes:
    mcp: {command: [notes-server], read: [/srv/notes], hosts: [notes.localhost]}
    tools: {find: {effect: read}}
    pins: {find: '{"name":"find","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}'}
users: {ana: {department: finance}}
shell: {approval: always, blocked: [deploy]}
`)
	api.HandleFunc("/account", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"iban":%q}`, storedAccount) })
	home.In(home.Home).Must("apply", "policy.yaml")
	home.WithStdin(storedShared).Must("connect", "api")
	home.WithStdin(storedAnas).Must("connect", "api", "--user", "ana")
	was := storedFacts{
		HostKey: home.Must("host", "add", "site", "--agent", "bot"),
		Parent:  home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "read,order"),
		Revoked: home.Must("grant", "--user", "ben", "--agent", "bot", "--scope", "read"),
	}
	parent := home.WithToken(was.Parent)
	was.Child = parent.Must("grant", "--agent", "helper", "--scope", "read", "--uses", "2")
	home.WithToken(was.Child).Must("get", "api", "/items/1")
	home.WithToken(was.Revoked).Must("get", "api", "/items/1")
	home.Must("audit", "erase", "--user", "ben")
	was.SpentApproval = waitingFor(t, parent, "post", "api", "/orders/spent")
	home.Approve(was.SpentApproval)
	parent.Must("post", "api", "/orders/spent")
	was.SpentAction = home.Audit("-n", "1")[0]["action_id"].(string)
	parent.Must("get", "api", "/account")
	home.Must("freeze", "--tool", "frozen")
	home.Must("reject", waitingFor(t, parent, "post", "api", "/orders/rejected"))
	was.History = true
	was.PendingApproval = waitingFor(t, parent, "post", "api", "/orders/pending")

	was.Policy, was.CA, was.JWKS = home.Must("policy"), home.Must("ca"), home.Must("jwks")
	was.Checkpoint, was.Log, was.Written = home.Must("audit", "checkpoint"), home.Audit(), time.Now().UTC()
	was.Root = strings.Split(was.Checkpoint, "\n")[2]
	files := filesUnder(t, home.State)
	if files[filepath.Join(home.State, store.File+"-wal")] != "" {
		t.Fatal("the database is not in one file")
	}
	kept, err := filepath.Abs(dir)
	if err != nil {
		t.Fatal(err)
	}
	home.In(kept).WriteFile(store.File, files[filepath.Join(home.State, store.File)])
	home.In(kept).WriteFile("test.key", storedKey)
	home.In(kept).WriteFile("facts.json", storedJSON(t, was)+"\n")
}

func storedJSON(t *testing.T, v any) string {
	text, err := json.Marshal(v, json.Deterministic(true), jsontext.Multiline(true))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
