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
	"sync/atomic"
	"testing"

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
