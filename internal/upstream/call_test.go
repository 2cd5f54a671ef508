package upstream

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/procura/procura/internal/testenv"
)

// The service takes a request on a reused connection and hangs up, which is when
// net/http sends again.
func TestOnlyReadsAreSentAgain(t *testing.T) {
	idempotent := http.Header{"Idempotency-Key": {"1"}}
	for name, r := range map[string]Request{
		"read":            {Method: "GET"},
		"GET that writes": {Method: "GET", Write: true},
		"key":             {Method: "POST", Header: idempotent, Write: true},
		"key and body":    {Method: "POST", Header: idempotent, Body: []byte("{}"), Write: true},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			c, target := serve(t, 1, func(http.ResponseWriter, *http.Request) {
				if calls.Add(1) == 2 {
					panic(http.ErrAbortHandler)
				}
			})
			mustDo(t, c, target, r)
			_, err := c.Do(t.Context(), target, secret, r)
			if r.Write {
				wantError(t, err, true, 0, "")
				mustDo(t, c, target, get) // gives a stray copy time to arrive
			} else if err != nil {
				t.Error(err)
			}
			if calls.Load() != 3 {
				t.Errorf("the service saw %d calls, want 3", calls.Load())
			}
		})
	}
}

// Over HTTP/2, net/http sends anything again after a PROTOCOL_ERROR, which does
// not promise that the service left the request alone.
func TestWriteIsNotSentAgainAfterAReset(t *testing.T) {
	var calls atomic.Int32
	ca, server := testenv.NewCA(t), httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue()}, NextProtos: []string{"h2"}}
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			framer := http2.NewFramer(conn, conn)
			for err := framer.WriteSettings(); err == nil && calls.Load() < 2; {
				var frame http2.Frame
				if frame, err = framer.ReadFrame(); err == nil && frame.Header().Type == http2.FrameHeaders {
					calls.Add(1)
					err = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeProtocol)
				}
			}
		},
	}
	server.StartTLS()
	c := NewClient()
	_, err := c.Do(t.Context(), Target{URL: server.URL, CA: ca.PEM, Auth: "bearer"}, secret, Request{Method: "DELETE", Write: true})
	c.Close()
	server.Close()
	wantError(t, err, true, 0, "never sent twice")
	if calls.Load() != 1 {
		t.Errorf("the service saw %d calls", calls.Load())
	}
}

// The service has forgotten its idle connections without saying so.
func TestWriteAvoidsStaleConnections(t *testing.T) {
	t.Parallel()
	var known sync.Map
	c, target := serve(t, 1, func(_ http.ResponseWriter, r *http.Request) {
		if _, reused := known.LoadOrStore(r.RemoteAddr, true); reused {
			panic(http.ErrAbortHandler)
		}
	})
	write := Request{Method: "POST", Write: true}
	mustDo(t, c, target, get)
	mustDo(t, c, target, write)
	time.Sleep(2 * time.Second)
	mustDo(t, c, target, write)
}

func TestConnectionsAreKept(t *testing.T) {
	const callers = 16
	var arrived sync.WaitGroup
	var known sync.Map
	var connections atomic.Int32
	c, target := serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
		if _, reused := known.LoadOrStore(r.RemoteAddr, true); !reused {
			connections.Add(1)
		}
		arrived.Done()
		arrived.Wait()
		answer(200, gzipped("{}"), "Content-Encoding", "gzip")(w, r)
	})
	for range 3 {
		var round sync.WaitGroup
		arrived.Add(callers)
		for range callers {
			round.Go(func() {
				if _, err := c.Do(t.Context(), target, secret, get); err != nil {
					t.Error(err)
				}
			})
		}
		round.Wait()
	}
	if connections.Load() != callers {
		t.Errorf("%d callers used %d connections", callers, connections.Load())
	}
}

var getStream = Request{Method: "GET", Stream: true}

func TestStreamDeliversEachEventAtOnce(t *testing.T) {
	overBoth(t, func(t *testing.T, version int) {
		chunks := make(chan string, 2)
		c, target := serve(t, version, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			for chunk := range chunks {
				fmt.Fprint(w, chunk)
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		})
		c.timeout = time.Nanosecond // which a stream is not under
		stream := mustDo(t, c, target, getStream).Stream
		defer stream.Close()
		lines := bufio.NewReader(stream)
		for _, step := range [][2]string{{"one\nkey " + secret[:9], "one\n"}, {secret[9:] + "\n" + secret[:9], "key [redacted]\n"}} {
			chunks <- step[0]
			if got, err := lines.ReadString('\n'); got != step[1] {
				t.Errorf("got %q, %v; want %q", got, err, step[1])
			}
		}
		close(chunks)
		rest, err := io.ReadAll(lines)
		if wantError(t, err, true, 200, ""); len(rest) > 0 {
			t.Errorf("a broken stream ended in %q", rest)
		}
	})
}

func TestStreamIsGunzippedOnceAndHasNoLimit(t *testing.T) {
	archive := gzipped("a file") + strings.Repeat("\x00", maxReply)
	c, target := serve(t, 1, answer(200, gzipped(archive+secret), "Content-Encoding", "gzip"))
	resp := mustDo(t, c, target, getStream)
	defer resp.Stream.Close()
	got, err := io.ReadAll(resp.Stream)
	if err != nil || string(got) != archive+"[redacted]" || resp.Header["Content-Encoding"] != nil {
		t.Errorf("got %d bytes, %v, %v", len(got), resp.Header, err)
	}
}

func TestStreamTimesOutOnlyWhenIdle(t *testing.T) {
	t.Parallel()
	c, target := serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
		answer(200, "one\n", "Content-Length", "100")(w, r)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	resp := mustDo(t, c, target, getStream)
	defer resp.Stream.Close()
	if resp.Header["Content-Length"] != nil {
		t.Error("Content-Length is kept, though filtering may change it")
	}
	resp.Stream.(*stream).call.timeout = time.Second
	if _, err := io.ReadFull(resp.Stream, make([]byte, 4)); err != nil {
		t.Fatal(err)
	}
	time.Sleep(1200 * time.Millisecond)
	if err := resp.Stream.(*stream).call.ctx.Err(); err != nil {
		t.Errorf("a slow reader was cut off: %v", err)
	}
	if _, err := io.ReadAll(resp.Stream); !errors.Is(err, errTimeout) {
		t.Errorf("a silent service gave %v", err)
	}
}
