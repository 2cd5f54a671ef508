package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/testenv"
)

// PROCURA_TEST_KILLS says how many times.
func TestFaultKilledUnderLoad(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("PROCURA_TEST_KILLS"), "6"))
	if err != nil {
		t.Fatal("PROCURA_TEST_KILLS: ", err)
	}
	f, random, anchor := newFaultRig(t, testenv.Home(t)), rand.New(rand.NewPCG(3, 4)), t.TempDir()
	for i := range kills {
		gate, server := f.Serve()
		var done atomic.Bool
		stop := f.load(gate, func(status int, said string) {
			if done.Store(true); status != 0 && status != http.StatusOK {
				t.Errorf("after %d kills a caller was told %d %s", i, status, said)
			}
		})
		command := f.Start("post", "api", f.nextPath())
		server.WaitUntil("taking calls", done.Load)
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
		f.told(server.Kill())
		f.told(command.Kill())
		stop()
		if i%5 == 4 { // otherwise it is the next server that recovers the database
			f.WriteFile(filepath.Join(anchor, fmt.Sprint(i)), f.Must("audit", "checkpoint"))
		}
	}
	f.WriteFile(filepath.Join(anchor, "last"), f.Must("audit", "checkpoint"))
	f.Must("audit", "verify", "--against", anchor)
	outcomes := map[any]int{}
	for _, entry := range f.held() {
		outcomes[entry["outcome"]]++
	}
	t.Logf("%d kills; the service received %d writes; the log has %v", kills, len(f.api.requests()), outcomes)
}

func TestFaultDamagedDatabase(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	exitsWith(t, f.write(), 0)
	f.Must("backup", "backup.db")
	path := filepath.Join(f.State, store.File)
	whole := []byte(filesUnder(t, f.State)[path])
	const page = 4096
	for name, damaged := range map[string][]byte{
		"empty":          {},
		"truncated":      whole[:len(whole)/2],
		"overwritten":    slices.Concat(whole[:2*page], bytes.Repeat([]byte{0xa5}, 8*page), whole[10*page:]),
		"not a database": bytes.Repeat([]byte("some other file\n"), 1000),
	} {
		f.WriteFile(path, string(damaged))
		for _, r := range []testenv.Result{f.write(), f.told(f.Run("audit", "verify")), f.told(f.Run("backup", name))} {
			if r.Code != 1 || !strings.Contains(r.Stderr, "procura.db is damaged") {
				t.Errorf("%s: %s", name, r)
			}
		}
		if filesUnder(t, f.State)[path] != string(damaged) {
			t.Errorf("%s: what was left of the database was changed", name)
		}
	}
	f.api.wantRequests(t, "POST /w/1")

	// As the message says.
	if err := os.Rename(f.State, f.State+".damaged"); err != nil {
		t.Fatal(err)
	}
	f.Must("restore", "backup.db")
	f.WithToken(f.grant()).Must("post", "api", f.nextPath())
	f.held()
}

func TestFaultLostKey(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	exitsWith(t, f.write(), 0)
	old, ca, jwks := f.WriteFile("old.checkpoint", f.Must("audit", "checkpoint")), f.Must("ca"), f.Must("jwks")
	exitsWith(t, f.Run("key", "reset", "--delete-secrets"), 1, "not lost")

	f.WriteFile(f.KeyFile, strings.Repeat("ab", 32))
	exitsWith(t, f.write(), 1, "but not key", "procura key reset")
	if err := os.Remove(f.KeyFile); err != nil {
		t.Fatal(err)
	}
	exitsWith(t, f.write(), 1, f.KeyFile, "procura key reset")
	exitsWith(t, f.WithStdin(faultKey).Run("connect", "api"), 1, "procura key reset")
	gate, _ := f.Serve()
	if status, said := f.post(t.Context(), gate, f.nextPath()); status != http.StatusServiceUnavailable || !strings.Contains(said, "key file") {
		t.Errorf("a caller was told %d %s", status, said)
	}
	exitsWith(t, f.Run("doctor"), 1, "procura key reset")
	f.api.wantRequests(t, "POST /w/1")
	f.Must("audit", "verify", "--against", old)

	exitsWith(t, f.Run("key", "reset"), 2, "--delete-secrets")
	reset := f.Run("key", "reset", "--delete-secrets")
	exitsWith(t, reset, 0, "procura connect api", "--key ")
	exitsWith(t, f.write(), 1, "not_connected")
	f.WithStdin(faultKey).Must("connect", "api")
	if status, said := f.post(t.Context(), gate, f.nextPath()); status != http.StatusOK {
		t.Errorf("with the old grant and the new key: %d %s", status, said)
	}
	if f.Must("ca") == ca || f.Must("jwks") == jwks {
		t.Error("a public key outlived its private half")
	}
	f.Must("audit", "verify", "--against", f.WriteFile("new.checkpoint", f.Must("audit", "checkpoint")))
	f.Must("audit", "verify", "--against", old, "--key", regexp.MustCompile(`--key (\S+)`).FindStringSubmatch(reset.Stdout)[1])
	exitsWith(t, f.Run("audit"), 0, "key_reset")
	f.held()
}

// badReplies are what a service does with a write that it has taken.
func badReplies() map[string]http.HandlerFunc {
	var member bytes.Buffer
	zip := gzip.NewWriter(&member)
	_, _ = zip.Write(bytes.Repeat([]byte(" "), 4<<20))
	zip.Close()
	begin := func(w http.ResponseWriter, length string) {
		w.Header().Set("Content-Length", length)
		fmt.Fprint(w, `{"echo":"`+faultKey)
		_ = http.NewResponseController(w).Flush()
	}
	return map[string]http.HandlerFunc{
		"reset": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"hang":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"short": func(w http.ResponseWriter, _ *http.Request) { begin(w, "5000") },
		"huge":  func(w http.ResponseWriter, _ *http.Request) { begin(w, "9000000000000") },
		"drip": func(w http.ResponseWriter, r *http.Request) {
			for begin(w, "100000"); r.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				fmt.Fprint(w, " ")
				_ = http.NewResponseController(w).Flush()
			}
		},
		"bomb": func(w http.ResponseWriter, r *http.Request) { // it has no end
			for w.Header().Set("Content-Encoding", "gzip"); r.Context().Err() == nil; time.Sleep(time.Millisecond) {
				_, _ = w.Write(member.Bytes())
			}
		},
	}
}

// The calls that hang or drip wait out the real limit, all at once.
func TestFaultBadService(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	for name, handler := range badReplies() {
		for _, path := range []string{"/w/served-", "/w/command-", "/s/"} {
			f.api.Handle(path+name, handler)
		}
	}
	gate, server := f.Serve()
	cases := map[string]struct{ cause, outcome string }{
		"reset": {"cut short", "unknown"},
		"hang":  {"timed out", "unknown"},
		"drip":  {"timed out", "done"},
		"short": {"cut short", "done"},
		"bomb":  {"over the limit", "done"},
		"huge":  {"over the limit", "done"},
	}
	var callers sync.WaitGroup
	commands := map[string]*testenv.Process{}
	for name, c := range cases {
		commands[name] = f.Start("post", "api", "/w/command-"+name)
		callers.Go(func() {
			if status, said := f.post(t.Context(), gate, "/w/served-"+name); status != http.StatusBadGateway || !strings.Contains(said, c.cause) {
				t.Errorf("%s: a caller was told %d %s", name, status, said)
			}
		})
	}
	if status, said := f.post(t.Context(), gate, "/s/short"); status != 0 {
		t.Errorf("a stream that was cut short ended as if whole: %d %s", status, said)
	}
	if status, said := f.post(t.Context(), gate, "/s/reset"); status != http.StatusBadGateway {
		t.Errorf("a stream that was reset got %d %s", status, said)
	}
	if status, said := f.post(t.Context(), gate, f.nextPath()); status != http.StatusOK {
		t.Errorf("meanwhile a good call got %d %s", status, said)
	}
	callers.Wait()
	for name, c := range cases {
		exitsWith(t, f.told(commands[name].Wait()), 1, "upstream_failed", c.cause)
	}
	exitsWith(t, f.told(server.Stop()), 0)
	admitted := f.held()
	for name, c := range cases {
		for _, door := range []string{"served-", "command-"} {
			if entry := admitted["/w/"+door+name]; entry["outcome"] != c.outcome || !strings.Contains(fmt.Sprint(entry), c.cause) {
				t.Errorf("%s%s is logged as %v", door, name, entry)
			}
		}
	}
}

func TestFaultCallerLeaves(t *testing.T) {
	t.Parallel()
	f := newFaultRig(t, testenv.Home(t))
	gate, server := f.Serve()
	ctx, leave := context.WithCancel(t.Context())
	var arrived atomic.Int64
	streamEnded := make(chan struct{})
	f.api.HandleFunc("/s/left", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the first event")
		_ = http.NewResponseController(w).Flush()
		arrived.Add(1)
		<-r.Context().Done()
		close(streamEnded)
	})
	f.api.HandleFunc("/w/left", func(w http.ResponseWriter, _ *http.Request) {
		arrived.Add(1)
		<-streamEnded // so the gate knows by now that its caller has gone
		time.Sleep(100 * time.Millisecond)
		w.WriteHeader(http.StatusCreated)
	})
	go f.post(ctx, gate, "/s/left")
	go f.post(ctx, gate, "/w/left")
	server.WaitUntil("passing both on", func() bool { return arrived.Load() == 2 })
	leave()

	// Half a request is no request.
	half, err := net.Dial("tcp", strings.TrimPrefix(gate, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer half.Close()
	fmt.Fprintf(half, "POST /api/api/w/half HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n\r\n{}", half.RemoteAddr(), f.token)
	_ = half.(*net.TCPConn).CloseWrite()
	if said, _ := io.ReadAll(half); !bytes.Contains(said, []byte("unexpected EOF")) {
		t.Errorf("half a request got %s", said)
	}

	// A command's reader has left before the reply is printed.
	reader, writer, err := os.Pipe()
	if err != nil || reader.Close() != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	piped := f.Command("procura", "post", "api", "/w/piped")
	piped.Stdout = writer
	exitsWith(t, testenv.Start(t, piped).Wait(), 1)

	exitsWith(t, f.told(server.Stop()), 0)
	if admitted := f.held(); admitted["/w/left"]["status"] != 201.0 || admitted["/w/piped"]["outcome"] != "done" || admitted["/s/left"]["error"] == nil || len(admitted) != 3 {
		t.Errorf("the log has %v", admitted)
	}
}
