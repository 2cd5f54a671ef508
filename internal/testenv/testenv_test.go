package testenv

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// ending records how a helper ended a test.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skip(...any)           { e.how = "skipped"; runtime.Goexit() }
func (e *ending) Fatalf(string, ...any) { e.how = "failed"; runtime.Goexit() }

func TestNeed(t *testing.T) {
	onPath := t.TempDir()
	for _, name := range []string{"claude", "claude.exe", "some-tool", "some-tool.exe"} {
		check(t, os.WriteFile(filepath.Join(onPath, name), nil, 0o755))
	}
	t.Setenv("PATH", onPath)
	t.Setenv("PROCURA_TEST_TOOLS", t.TempDir())
	for _, c := range []struct{ program, ci, want string }{
		{"some-tool", "true", "found"},
		{"absent", "", "skipped"},
		{"absent", "true", "failed"},
		{"claude", "", "skipped"},
	} {
		t.Setenv("CI", c.ci)
		e, done := &ending{t, "found"}, make(chan struct{})
		go func() {
			defer close(done)
			Need(e, c.program)
		}()
		<-done
		if e.how != c.want {
			t.Errorf("%s with CI=%q: %s, want %s", c.program, c.ci, e.how, c.want)
		}
	}
}

func TestAccountIsCleanAndNotRoot(t *testing.T) {
	t.Setenv("PROCURA_TOKEN", "the developer's own")
	a := BareHome(t).DropRoot()
	a.WriteFile("notes/a", "one")
	script := `test "$(id -u)" != 0 && cat >>notes/a && cat notes/a; echo "$PROCURA_TOKEN$EXTRA" >&2; exit 7`
	got := Run(t, a.With("EXTRA=x").WithStdin(" two").Command("sh", "-c", script))
	if want := (Result{"one two", "x\n", 7}); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestTerminal(t *testing.T) {
	script := `printf 'sure? [y/N] '; read answer </dev/tty; echo "got $answer"`
	p := StartOnTerminal(t, BareHome(t).DropRoot().Command("sh", "-c", script))
	p.Answer("[y/N]", "y")
	if r := p.Wait(); r.Code != 0 || !strings.Contains(r.Stdout, "got y") {
		t.Error(r)
	}
}

func TestCA(t *testing.T) {
	ca := NewCA(t)
	server := ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	if resp, err := NewCA(t).Client().Get(server.URL); err == nil {
		resp.Body.Close()
		t.Error("another authority's client accepted the certificate")
	}
	if got := Must(t, BareHome(t).DropRoot().Command("curl", "-sS", "--cacert", ca.File, server.URL)); got != "hello" {
		t.Errorf("curl got %q", got)
	}
}

func TestPostgres(t *testing.T) {
	db := Postgres(t)
	db.Query("create table kept as select 42 as n")
	db.Restart()
	if got := db.Query("select n from kept"); got != "42" {
		t.Errorf("after a restart the table holds %q", got)
	}
	if got := Postgres(t).Query("select count(*) from pg_tables where tablename = 'kept'"); got != "0" {
		t.Errorf("a second database sees %s of the first one's tables", got)
	}
}

func TestGitea(t *testing.T) {
	ca := NewCA(t)
	ana := GiteaTLS(t, ca).User("ana")
	repo := ana.Repo("notes")
	if id, secret := ana.OAuthApp("http://127.0.0.1/back"); id == "" || secret == "" {
		t.Errorf("the application's id is %q and its secret %q", id, secret)
	}
	account := BareHome(t).With("GIT_SSL_CAINFO=" + ca.File)
	for scope, want := range map[string]bool{"read:repository": true, "read:issue": false} {
		url := strings.Replace(repo, "://", "://ana:"+ana.Token(scope)+"@", 1)
		r := Run(t, account.Command("git", "ls-remote", url))
		if got := strings.Contains(r.Stdout, "refs/heads/main"); got != want {
			t.Errorf("with scope %s: %s", scope, r)
		}
	}
}

func TestIsolate(t *testing.T) {
	if !Isolate(t) {
		return
	}
	interfaces, err := net.Interfaces()
	check(t, err)
	var up []string
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			up = append(up, i.Name)
		}
	}
	if len(up) != 1 || up[0] != "lo" {
		t.Errorf("the interfaces that are up are %v", up)
	}
}
