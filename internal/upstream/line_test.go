package upstream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura/internal/testenv"
)

func raw(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// A corked connection holds back what is written to it, while it has a buffer.
type corked struct {
	net.Conn
	held *bytes.Buffer
}

func (c *corked) Write(b []byte) (int, error) {
	if c.held != nil {
		return c.held.Write(b)
	}
	return c.Conn.Write(b)
}

// serveRaw answers the first request with the given TLS records in one piece, and
// each later one with its connection's number. late sends more on the first connection.
func serveRaw(t *testing.T, first ...string) (c *Client, target Target, late func(string)) {
	ca := testenv.NewCA(t)
	config := &tls.Config{Certificates: []tls.Certificate{ca.Issue()}}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c = NewClient()
	t.Cleanup(func() { l.Close(); c.Close() })
	var calls atomic.Int32
	answered := make(chan net.Conn, 1)
	talk := func(n int, socket *corked) {
		conn := tls.Server(socket, config)
		defer socket.Close()
		for in := bufio.NewReader(conn); ; {
			if _, err := http.ReadRequest(in); err != nil {
				return
			}
			if calls.Add(1) > 1 {
				_, _ = io.WriteString(conn, raw(fmt.Sprint(n)))
				continue
			}
			socket.held = new(bytes.Buffer)
			for _, record := range first {
				_, _ = io.WriteString(conn, record)
			}
			_, _ = socket.held.WriteTo(socket.Conn)
			socket.held = nil
			answered <- conn
		}
	}
	go func() {
		for n := 1; ; n++ {
			socket, err := l.Accept()
			if err != nil {
				return
			}
			go talk(n, &corked{Conn: socket})
		}
	}()
	target = Target{URL: "https://" + l.Addr().String(), CA: ca.PEM, Auth: "bearer"}
	return c, target, func(text string) { _, _ = io.WriteString(<-answered, text) }
}

// What a service sends beyond its reply must never answer the next call.
func TestALineIsKeptOnlyIfNothingIsLeftOnIt(t *testing.T) {
	stray := raw(`"stray"`)
	for name, c := range map[string]struct {
		records    []string
		late, next string
	}{
		"clean":           {records: []string{raw("0")}, next: "1"},
		"chunked":         {records: []string{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n0\r\n0\r\n\r\n"}, next: "1"},
		"early hints":     {records: []string{"HTTP/1.1 103 Early Hints\r\n\r\n", raw("0")}, next: "1"},
		"said close":      {records: []string{"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\n0"}, next: "2"},
		"same record":     {records: []string{raw("0") + stray}, next: "2"},
		"the next record": {records: []string{raw("0"), stray}, next: "2"},
		"later":           {records: []string{raw("0")}, late: stray, next: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			client, target, late := serveRaw(t, c.records...)
			if body := string(mustDo(t, client, target, get).Body); body != "0" {
				t.Fatalf("the first reply is %s", body)
			}
			if c.late != "" {
				late(c.late)
			}
			if body := string(mustDo(t, client, target, get).Body); body != c.next {
				t.Errorf("the next reply is %s, want connection %s", body, c.next)
			}
		})
	}
}

func TestALineIsDroppedWithARefusedReply(t *testing.T) {
	for text, reply := range map[string]string{
		"over the limit of 8 MiB": "HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n", // the body has yet to come
		"switch protocols":        "HTTP/1.1 101 Switching Protocols\r\n\r\n",
		"over the limit of 1 MiB": strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 50_000),
	} {
		client, target, _ := serveRaw(t, reply)
		if _, err := client.Do(t.Context(), target, secret, get); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
		if body := string(mustDo(t, client, target, get).Body); body != "2" {
			t.Errorf("after %q, connection %s answered", text, body)
		}
	}
}

func TestACutCallIsNotSentOnAKeptLine(t *testing.T) {
	var calls atomic.Int32
	c, target := serve(t, 1, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	mustDo(t, c, target, get)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.Do(ctx, target, secret, get)
	wantError(t, err, false, 0, "canceled")
	if mustDo(t, c, target, get); calls.Load() != 2 {
		t.Errorf("the service saw %d calls, want 2", calls.Load())
	}
}

func TestAnHTTP2ServiceIsDialledOnce(t *testing.T) {
	ca, dials := testenv.NewCA(t), new(atomic.Int32)
	service := &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ProtoMajor) }),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{ca.Issue()}},
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			dials.Add(1)
			return ctx
		},
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = service.ServeTLS(l, "", "") }()
	defer service.Close()
	c := NewClient()
	defer c.Close()
	for range 3 {
		if body := mustDo(t, c, Target{URL: "https://" + l.Addr().String(), CA: ca.PEM, Auth: "bearer"}, get).Body; string(body) != "2" || dials.Load() != 1 {
			t.Fatalf("HTTP/%s, on connection %d", body, dials.Load())
		}
	}
}

func TestAMalformedReadIsNotSent(t *testing.T) {
	c, target := serve(t, 1, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the service got %v", r.Header) })
	_, err := c.Do(t.Context(), target, "s3cret\nin two lines", get)
	wantError(t, err, false, 0, "invalid header field value")
	for text, r := range map[string]Request{
		"invalid header field name": {Method: http.MethodGet, Header: http.Header{"a b": {"c"}}},
		"invalid method":            {Method: "DELETE /items HTTP/1.1\r\nHost: a\r\n\r\nGET"},
	} {
		_, err := c.Do(t.Context(), target, secret, r)
		wantError(t, err, false, 0, text)
	}
}

// keptLines makes a call, and returns where its connection is kept.
func keptLines(t *testing.T, c *Client, target Target) *lines {
	mustDo(t, c, target, get)
	s, err := c.service(target, secret)
	if err != nil {
		t.Fatal(err)
	} else if s.lines == nil {
		t.Skip("this system has no lines")
	}
	return s.lines
}

// No timer runs while a laptop sleeps, and its connections die without a word.
func TestALineIsNotUsedAfterASleep(t *testing.T) {
	c, target, _ := serveRaw(t, raw("0"))
	l := keptLines(t, c, target).idle[0]
	if l.idled != l.idled.Round(0) {
		t.Error("its age is measured by a clock that stops")
	}
	l.idled = l.idled.Add(-time.Hour)
	if body := string(mustDo(t, c, target, get).Body); body != "2" {
		t.Errorf("connection %s answered", body)
	}
}

func TestIdleLinesAreClosed(t *testing.T) {
	c, target, _ := serveRaw(t, raw("0"))
	ls := keptLines(t, c, target)
	l := ls.idle[0]
	if ls.closeIdle(time.Hour); !l.drained() || !ls.sweep.Stop() {
		t.Error("a new line was closed, or will never be")
	}
	if c.Close(); l.drained() || len(ls.idle) > 0 {
		t.Error("a line outlived its client")
	}
	l = keptLines(t, c, target).idle[0]
	for range maxIdle {
		ls.put(l)
	}
	if len(ls.idle) != maxIdle {
		t.Errorf("%d lines are kept", len(ls.idle))
	}
}

func TestEachCallerGetsItsOwnReply(t *testing.T) {
	overBoth(t, func(t *testing.T, version int) {
		c, target := serve(t, version, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.RawQuery) })
		var wg sync.WaitGroup
		for caller := range 8 {
			wg.Go(func() {
				for n := range 40 {
					ctx, cancel := context.WithCancel(t.Context())
					if n%4 == 0 { // some leave at about the time of their answer
						time.AfterFunc(time.Duration(n)*20*time.Microsecond, cancel)
					}
					r := Request{Method: http.MethodGet, Query: fmt.Sprint(caller*100 + n)}
					if resp, err := c.Do(ctx, target, secret, r); err == nil && string(resp.Body) != r.Query || err != nil && ctx.Err() == nil {
						t.Errorf("call %s got %+v, %v", r.Query, resp, err)
					}
					cancel()
				}
			})
		}
		wg.Wait()
	})
}

// The cut closes it from another goroutine, perhaps during the next call.
func TestALineIsNotKeptIfItsCallWasCutAtTheEnd(t *testing.T) {
	c, target, _ := serveRaw(t, raw("0"))
	ls := keptLines(t, c, target)
	body := &lineBody{lines: ls, line: ls.take(), ended: true, release: func() bool { return false }}
	if body.Close(); len(ls.idle) > 0 {
		t.Error("it was kept")
	}
}
