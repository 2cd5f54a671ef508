package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
	"github.com/procura/procura/internal/vault"
)

// gateAt opens an account's gate with a clock that stands at another time. A test
// cannot set the machine's clock; to the binary, this one's commits are a jump.
func gateAt(t *testing.T, home *testenv.Account, now *time.Time) *gate.Gate {
	g, err := gate.Open(store.Options{Dir: home.State, Now: func() time.Time { return *now }}, vault.Keys{File: home.KeyFile})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

// grantWhileAhead makes a grant while the clock is ahead, and then lets it jump back.
func grantWhileAhead(t *testing.T, home *testenv.Account, by time.Duration) (issued gate.Issued) {
	now := time.Now().Add(by)
	err := gateAt(t, home, &now).Store.Update(func(tx *store.Tx) (err error) {
		issued, err = gate.Issue(tx, grant.Root(grant.Spec{User: grant.User{Issuer: grant.OwnerIssuer, ID: "ben"}, Agent: "bot"}, tx.Now), "ben")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return issued
}

func TestFaultClockJumps(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	url, server := f.Serve()
	long := f.WithToken(f.grant("--ttl", "12h"))
	approved := waitingFor(t, long, "post", "api", "/asked/1")
	f.Approve(approved)
	if status, said := f.post(t.Context(), url, f.nextPath()); status != http.StatusOK {
		t.Fatal(status, said)
	}
	testenv.Eventually(t, "the outcome", func() bool { return f.Audit("-n", "1")[0]["outcome"] == "done" })

	// Two hours pass, and the clock is set back by as much.
	grantWhileAhead(t, f.Account, 2*time.Hour)
	if status, said := f.post(t.Context(), url, f.nextPath()); status != http.StatusUnauthorized || !strings.Contains(said, "grant_expired") {
		t.Fatalf("an expired grant got %d %s", status, said)
	}
	server.WaitFor("the clock was set back")
	if waitingFor(t, long, "post", "api", "/asked/1") == approved {
		t.Error("the expired approval is asked for again")
	}
	exitsWith(t, f.write(), 0)

	// A year forward and back. What was made meanwhile has its own life, not a year's.
	ahead := grantWhileAhead(t, f.Account, 365*24*time.Hour)
	if listed := f.Must("grants", "--json"); !strings.Contains(listed, ahead.Credential) || strings.Contains(listed, `"expires_at":"`+ahead.Expires.Format(time.DateOnly)) {
		t.Errorf("the grants in force are %s", listed)
	}
	f.token = ahead.Token
	if status, said := f.post(t.Context(), url, f.nextPath()); status != http.StatusOK {
		t.Errorf("a grant from while the clock was ahead got %d %s", status, said)
	}
	exitsWith(t, f.write(), 0)
	f.Approve(waitingFor(t, f.Account, "post", "api", "/asked/2"))
	f.Must("post", "api", "/asked/2")
	block, _ := pem.Decode([]byte(f.Must("ca")))
	if ca, err := x509.ParseCertificate(block.Bytes); err != nil || ca.NotBefore.After(time.Now().AddDate(-10, 0, 0)) {
		t.Errorf("a CA that was made while the clock was ahead would not be valid: %v", err)
	}
	server.Stop()
	f.held()
}

func TestFaultClockLeavesNoRateLimitSpent(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	f.Apply(strings.Replace(f.Must("policy"), "1000000", "1", 1))
	now := time.Now().Add(30 * time.Minute)
	g := gateAt(t, f.Account, &now)
	write := func() error {
		_, err := g.Do(t.Context(), gate.Caller{Token: f.token}, &action.Action{Kind: action.HTTP, Service: "api", Method: "POST", Path: f.nextPath()})
		g.Store.Flush()
		return err
	}
	if first, second := write(), write(); first != nil || second == nil {
		t.Fatal(first, second)
	}
	now = time.Now()
	if err := write(); err != nil {
		t.Error(err)
	}
}
