package server

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/upstream"
)

// A pipeListener has one connection, in memory, so that a test's clock can run ahead.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// dialPipe serves handler under the gate's limits. closed gets the time that
// passed until the server gave the connection up.
func dialPipe(t *testing.T, handler http.HandlerFunc) (client net.Conn, closed <-chan time.Duration) {
	client, conn := net.Pipe()
	l, ended, begun := make(pipeListener, 1), make(chan time.Duration, 1), time.Now()
	l <- conn
	srv := HTTP(t.Context(), new(sync.RWMutex), handler)
	srv.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			ended <- time.Since(begun)
		}
	}
	go func() { _ = srv.Serve(l) }()
	t.Cleanup(func() { _, _ = client.Close(), srv.Close() })
	return client, ended
}

func TestAStalledCallerIsCutOff(t *testing.T) {
	const get, post = "GET /x HTTP/1.1\r\nHost: gate\r\n\r\n", " HTTP/1.1\r\nHost: gate\r\nContent-Length: 9\r\n\r\n{"
	s := New(nil) // no request gets as far as the gate
	s.Handle("/door", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
	doors := s.ServeHTTP
	stream := func(w http.ResponseWriter, _ *http.Request) {
		WriteReply(w, &gate.Reply{Response: upstream.Response{Status: http.StatusOK, Stream: io.NopCloser(strings.NewReader("event"))}})
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		sent    string
		reads   bool
		limit   time.Duration
	}{
		"in its headers":           {doors, "GET /x HTTP/1.1\r\n", true, headerTimeout},
		"in its body":              {doors, "POST /v1/agent/notes" + post, true, stallTimeout + drainTimeout},
		"at another door":          {doors, "POST /door" + post, true, stallTimeout},
		"in a body that is unread": {doors, "POST /nowhere" + post, true, drainTimeout},
		"before a refusal":         {doors, get, false, stallTimeout},
		"before a stream":          {stream, get, false, stallTimeout},
		"between requests":         {doors, get, true, idleTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, closed := dialPipe(t, c.handler)
				_, _ = io.WriteString(client, c.sent)
				if c.reads {
					go func() { _, _ = io.Copy(io.Discard, client) }()
				}
				select {
				case after := <-closed:
					if after < c.limit || after > c.limit+time.Second {
						t.Errorf("closed after %s, want %s", after, c.limit)
					}
				case <-time.After(time.Hour):
					t.Error("the connection is still open")
				}
			})
		})
	}
}

func TestASlowBodyAndALongCallAreNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := dialPipe(t, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(BodyOf(w, r))
			if time.Sleep(5 * stallTimeout); string(body) != "abc" || err != nil || r.Context().Err() != nil {
				t.Errorf("read %q: %v, %v", body, err, r.Context().Err())
			}
		})
		for _, part := range []string{"POST / HTTP/1.1\r\nHost: gate\r\nContent-Length: 3\r\n\r\n", "a", "b", "c"} {
			_, _ = io.WriteString(client, part)
			time.Sleep(stallTimeout - time.Second)
		}
		wantStatus(t, client, http.StatusOK)
	})
}

func TestHeadersAreLimited(t *testing.T) {
	for size, status := range map[int]int{120 << 10: http.StatusOK, 140 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		synctest.Test(t, func(t *testing.T) {
			client, closed := dialPipe(t, func(http.ResponseWriter, *http.Request) {})
			go func() {
				_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: gate\r\nX: "+strings.Repeat("x", size)+"\r\n\r\n")
			}()
			wantStatus(t, client, status)
			<-closed
		})
	}
}

func wantStatus(t *testing.T, client net.Conn, status int) {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != status {
		t.Errorf("got %s, want %d", reply.Status, status)
	}
}
