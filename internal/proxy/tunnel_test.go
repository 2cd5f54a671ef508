package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/godbus/dbus/v5"

	"github.com/procura/procura/internal/testenv"
)

// echo serves connections that send back what they get, and counts them.
func echo(t *testing.T) (address string, accepted *atomic.Int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	accepted = new(atomic.Int64)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			accepted.Add(1)
			go func() { _, _ = io.Copy(conn, conn); conn.Close() }()
		}
	}()
	return l.Addr().String(), accepted
}

func withHosts(t *testing.T, home *testenv.Account, hosts ...string) *world {
	home.Apply(`{version: 1, agents: {coder: {scopes: ["*"], hosts: ["` + strings.Join(hosts, `", "`) + `"]}}}`)
	return start(t, home)
}

func (w *world) echoes(conn net.Conn, got answer) {
	w.Helper()
	if w.want(got, 200, ""); w.Failed() {
		w.FailNow()
	}
	fmt.Fprintln(conn, "hello")
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "hello\n" {
		w.Fatalf("the tunnel gave %q, %v", line, err)
	}
}

func TestTunnel(t *testing.T) {
	t.Parallel()
	listed, _ := echo(t)
	unlisted, reached := echo(t)
	site := httptest.NewServer(http.HandlerFunc(describe))
	t.Cleanup(site.Close)
	home := testenv.Home(t)
	home.Must("ca")
	w := withHosts(t, home.Without("PROCURA_KEY_FILE"), listed, hostOf(site.URL)) // a tunnel needs no key

	conn, got := w.connect(listed)
	w.echoes(conn, got)
	fmt.Fprint(conn, "last words")
	w.must(conn.(*net.TCPConn).CloseWrite())
	if rest, err := io.ReadAll(conn); string(rest) != "last words" {
		t.Errorf("after a half-close: %q, %v", rest, err)
	}
	w.logged("audience", "tunnel", "resource", listed, "outcome", "done")

	got = read(w.client(false).Get(site.URL + "/page?a=1;b")) //nolint:bodyclose // read closes it
	w.want(got, 200, "")
	if w.wantText(got.body, `"/page?a=1;b"`); strings.Contains(got.body, "Authorization") {
		t.Errorf("the proxy's password went on: %s", got.body)
	}

	_, got = w.connect(unlisted)
	if w.want(got, 403, "blocked"); reached.Load() != 0 {
		t.Error("a loopback port that the owner did not name was reached")
	}
	w.wantQuestions(0)

	conn, got = w.connect(listed)
	w.echoes(conn, got)
	w.home.Must("revoke", w.grant.ID)
	_, _ = io.Copy(io.Discard, conn) // it returns once the tunnel is cut
	testenv.Eventually(t, "the cut in the log", func() bool { return strings.Contains(w.home.Must("audit"), "the tunnel was cut") })
}

// machineProxy stands for a company's proxy, which leads every name to one listener.
func machineProxy(t *testing.T) (variable string) {
	target, _ := echo(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=" {
			http.Error(w, "", http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", target)
		near, _, err2 := http.NewResponseController(w).Hijack()
		if err != nil || err2 != nil {
			t.Error(err, err2)
			return
		}
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(server.Close)
	return "HTTPS_PROXY=http://me:pw@" + hostOf(server.URL)
}

// It is isolated, so that not even the look-up of a name can leave the machine.
func TestOtherHostsAskOnce(t *testing.T) {
	t.Parallel()
	if !testenv.Isolate(t) {
		return
	}
	w := withHosts(t, testenv.Home(t).With(machineProxy(t)), "*.listed.test")
	w.echoes(w.connect("www.listed.test:443"))
	w.wantQuestions(0)

	connect := func(w *world, address string) <-chan answer {
		done := make(chan answer, 1)
		go func() { _, got := w.connect(address); done <- got }()
		return done
	}
	first, second := connect(w, "other.test:443"), connect(w, "OTHER.test.:443")
	w.wantText(w.home.Approve(w.question()), "other.test:443", "rest of the session")
	w.want(<-first, 200, "")
	w.want(<-second, 200, "")
	w.echoes(w.connect("other.test:443"))
	w.wantQuestions(1)

	later := w.newGrant()
	held := connect(later, "other.test:443")
	w.home.Must("reject", w.question())
	w.want(<-held, 403, "approval_rejected")

	w.home.Apply(w.home.Must("policy")[:len(w.home.Must("policy"))-1] + ", shell: {approval: never}}")
	w.want(<-connect(w, "third.test:443"), 403, "policy_never")
	w.wantQuestions(2)
}

// desktop is a notification service, which never answers.
type desktop chan string

func (d desktop) Notify(_ string, _ uint32, _, _, body string, _ []string, _ map[string]dbus.Variant, _ int32) (uint32, *dbus.Error) {
	d <- body
	select {}
}

func TestHeldRequestIsAnnounced(t *testing.T) {
	t.Parallel()
	home, service := testenv.Home(t), httptest.NewServer(http.HandlerFunc(describe))
	t.Cleanup(service.Close)
	address := testenv.Start(t, home.Command("dbus-daemon", "--session", "--print-address",
		"--address=unix:path="+filepath.Join(testenv.TempDir(t), "bus"))).WaitFor(`(unix:\S+)\n`)
	bus, err := dbus.Connect(address)
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close()
	home.Must("connect", "api", "--url", service.URL, "--auth", "none", "--allow", "POST /items")
	w, shown := start(t, home.With("DBUS_SESSION_BUS_ADDRESS="+address)), make(desktop, 1)
	w.must(bus.Export(shown, "/org/freedesktop/Notifications", "org.freedesktop.Notifications"))
	_, err = bus.RequestName("org.freedesktop.Notifications", 0)
	w.must(err)

	held := background(func() (*http.Response, error) {
		return w.client(false).Post(service.URL+"/items", "application/json", strings.NewReader("{}"))
	})
	id := w.question()
	testenv.Eventually(t, "a notification", func() bool { return len(shown) > 0 })
	w.wantText(<-shown, "procura approve "+id)
	w.home.Approve(id)
	w.want(<-held, 200, "")
}
