package upstream

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/testenv"
)

const secret = "s3cret/Key+0123456789"

var get = Request{Method: http.MethodGet, Path: "/items"}

// serve returns a client and a real HTTPS service that speaks HTTP/1 or 2.
func serve(t testing.TB, version int, handler http.HandlerFunc) (*Client, Target) {
	ca, server := testenv.NewCA(t), httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = version == 2
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue()}}
	server.StartTLS()
	c := NewClient()
	t.Cleanup(server.Close)
	t.Cleanup(c.Close)
	return c, Target{URL: server.URL, CA: ca.PEM, Auth: "bearer"}
}

func overBoth(t *testing.T, test func(t *testing.T, version int)) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("http", version), func(t *testing.T) { test(t, version) })
	}
}

func mustDo(t testing.TB, c *Client, target Target, r Request) *Response {
	t.Helper()
	resp, err := c.Do(t.Context(), target, secret, r)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func wantError(t *testing.T, err error, sent bool, status int, text string) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Sent != sent || e.Status != status || !strings.Contains(e.Error(), text) {
		t.Errorf("got %#v (%v), want sent=%v, status %d and %q", e, err, sent, status, text)
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if strings.Contains(err.Error(), "s3cret") {
			t.Errorf("the error holds the secret: %v", err)
		}
	}
}

func gzipped(s string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return out.String()
}

// answer replies with a status, a body, and headers as name, value, ….
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestEachAuthIsSentAndNeverEchoed(t *testing.T) {
	pair := base64.StdEncoding.EncodeToString([]byte("ana:" + secret))
	seen := make(chan string, 1)
	c, target := serve(t, 2, func(w http.ResponseWriter, r *http.Request) {
		echo := r.Header.Get("Authorization") + "|" + r.Header.Get("X-Key") + "|" + r.URL.RawQuery
		seen <- echo
		answer(200, gzipped(`"`+echo+`"`), "X-Echo", echo, "Content-Encoding", "gzip")(w, r)
	})
	for auth, want := range map[string]string{
		"bearer":       "Bearer " + secret + "|theirs|a=1&k%65y=theirs",
		"login":        "Bearer " + secret + "|theirs|a=1&k%65y=theirs",
		"basic:ana":    "Basic " + pair + "|theirs|a=1&k%65y=theirs",
		"header:x-key": "|" + secret + "|a=1&k%65y=theirs",
		"query:key":    "|theirs|a=1&key=" + url.QueryEscape(secret),
		"none":         "|theirs|a=1&k%65y=theirs",
	} {
		target.Auth = auth
		resp := mustDo(t, c, target, Request{Method: "GET", Query: "a=1&k%65y=theirs", Header: http.Header{"authorization": {"theirs"}, "X-Key": {"theirs"}}})
		if got := <-seen; got != want {
			t.Errorf("%s sent %q, want %q", auth, got, want)
		}
		want = strings.NewReplacer(secret, redact.Marker, pair, redact.Marker, url.QueryEscape(secret), redact.Marker).Replace(want)
		if string(resp.Body) != `"`+want+`"` || resp.Header.Get("X-Echo") != want {
			t.Errorf("%s returned %s and %v", auth, resp.Body, resp.Header)
		}
	}
}

func TestRequestIsSentAsGiven(t *testing.T) {
	overBoth(t, func(t *testing.T, version int) {
		c, target := serve(t, version, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, `"%d %s %s %d %s%s"`, r.ProtoMajor, r.Method, r.RequestURI, r.ContentLength, body, r.Header.Get("X-Hop")+r.Header.Get("Proxy-Authorization"))
		})
		target.URL += "/a%2fpi/"
		header := http.Header{"Connection": {"x-hop"}, "X-Hop": {"1"}, "Proxy-Authorization": {"token"}}
		for want, r := range map[string]Request{
			"GET /a%2fpi/@s%2fp/%41|b?q=%2f+ 0 ": {Method: "GET", Path: "/@s%2fp/%41|b", Query: "q=%2f+", Header: header},
			"POST /a%2fpi 0 ":                    {Method: "POST", Write: true},
			"PUT /a%2fpi/x 2 {}":                 {Method: "PUT", Path: "/x", Body: []byte("{}"), Write: true},
			"PUT /a%2fpi 3 abc":                  {Method: "PUT", BodyStream: strings.NewReader("abc"), Length: 3, Write: true},
			"PUT /a%2fpi -1 abc":                 {Method: "PUT", BodyStream: strings.NewReader("abc"), Length: -1, Write: true},
		} {
			if got := string(mustDo(t, c, target, r).Body); got != fmt.Sprintf(`"%d %s"`, version, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		if len(header) != 3 {
			t.Errorf("the caller's header became %v", header)
		}
	})
}

func TestRepliesThatPass(t *testing.T) {
	full := `"` + strings.Repeat("a", maxReply-2) + `"`
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
		body    string
	}{
		"empty":        {answer(204, ""), 204, ""},
		"not modified": {answer(304, "", "Content-Encoding", "br"), 304, ""},
		"BOM":          {answer(200, "\ufeff{}"), 200, "{}"},
		"error page":   {answer(401, "<p>bad key "+secret), 401, "<p>bad key [redacted]"},
		"at the limit": {answer(200, gzipped(full), "Content-Encoding", "GZIP"), 200, full},
	} {
		client, target := serve(t, 1, c.handler)
		if resp := mustDo(t, client, target, get); resp.Status != c.status || string(resp.Body) != c.body {
			t.Errorf("%s: got %d %.50q", name, resp.Status, resp.Body)
		}
	}
}

func TestReplyHeaders(t *testing.T) {
	c, target := serve(t, 1, answer(200, gzipped("{}"), "Content-Encoding", "gzip", "Set-Cookie", "s=1", "Date", "today",
		"Connection", "X-Hop", "X-Hop", "1", "Keep-Alive", "timeout=5", "Content-Type", "application/json"))
	if diff := cmp.Diff(http.Header{"Date": {"today"}, "Content-Type": {"application/json"}}, mustDo(t, c, target, get).Header); diff != "" {
		t.Error(diff)
	}
}

func TestRepliesThatAreRefused(t *testing.T) {
	over := strings.Repeat("1", maxReply+1) // valid JSON wherever it is cut
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
		text    string
	}{
		"redirect":      {answer(302, "", "Location", "/moved/"+secret+"?signature=s3cret"), 302, `"/moved/[redacted]"`},
		"HTML":          {answer(200, "<p>", "Content-Type", "text/"+secret), 200, "not with valid JSON"},
		"half JSON":     {answer(200, `{"a":`), 200, "not with valid JSON"},
		"too large":     {answer(200, over), 200, "over the limit of 8 MiB"},
		"said too much": {answer(200, "1", "Content-Length", "99999999999"), 200, "over the limit"},
		"gzip bomb":     {answer(200, gzipped(over), "Content-Encoding", "gzip"), 200, "over the limit"},
		"truncated":     {answer(200, "123", "Content-Length", "5"), 200, "cut short"},
		"half gzip":     {answer(500, gzipped("123")[:20], "Content-Encoding", "gzip"), 500, "cut short"},
		"brotli":        {answer(500, "x", "Content-Encoding", "br"), 500, `encoded as "br"`},
		"two encodings": {answer(500, gzipped(gzipped(secret)), "Content-Encoding", "gzip", "Content-Encoding", "gzip"), 500, "encoded as"},
		"gzipped twice": {answer(500, gzipped(gzipped(secret)), "Content-Encoding", "gzip"), 500, "compressed data"},
		"not HTTP": {func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "%s\r\n\r\n", r.URL.RawQuery)
			conn.Close()
		}, 0, "key=[redacted]"},
	} {
		t.Run(name, func(t *testing.T) {
			client, target := serve(t, 1, c.handler)
			target.Auth = "query:key"
			_, err := client.Do(t.Context(), target, secret, get)
			wantError(t, err, true, c.status, c.text)
		})
	}
}

func TestCallsThatAreNeverSent(t *testing.T) {
	c, good := serve(t, 1, func(http.ResponseWriter, *http.Request) { t.Error("the service was called") })
	closed := fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	for text, target := range map[string]Target{
		"--ca":           {URL: good.URL, CA: testenv.NewCA(t).PEM, Auth: "bearer"},
		"certificate":    {URL: good.URL, Auth: "bearer"},
		"no certificate": {URL: good.URL, CA: "junk", Auth: "bearer"},
		"unknown auth":   {URL: good.URL, CA: good.CA, Auth: "header:"},
		"refused":        {URL: "http://" + closed, Auth: "query:key"},
		"use https":      {URL: "ftp://" + closed, Auth: "bearer"},
		"not of the":     {URL: "https://ana:s3cret@" + closed, Auth: "bearer"},
	} {
		_, err := c.Do(t.Context(), target, secret, get)
		wantError(t, err, false, 0, text)
	}
	for _, r := range []Request{{Path: "x"}, {Path: "//x"}, {Path: "/a b"}, {Path: "/a?b"}, {Path: "/a\r\n"}, {Query: "a#b"}} {
		_, err := c.Do(t.Context(), good, secret, r)
		wantError(t, err, false, 0, "escaped")
	}
	_, err := c.Do(t.Context(), good, "", get)
	wantError(t, err, false, 0, "procura connect")
	if _, err := c.newService("http://service.test", roots{}); err == nil {
		t.Error("plain http is accepted beyond loopback")
	}
}

func TestTimeoutAndCancel(t *testing.T) {
	arrived := make(chan bool, 2)
	c, target := serve(t, 1, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "1")
		w.(http.Flusher).Flush()
		arrived <- true
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancelCause(t.Context())
	revoked := errors.New("revoked")
	go func() { <-arrived; cancel(revoked) }()
	_, err := c.Do(ctx, target, secret, get)
	if e, ok := errors.AsType[*Error](err); !ok || !e.Sent || !errors.Is(err, revoked) {
		t.Errorf("a cancelled call gave %v", err)
	}
	c.timeout = 50 * time.Millisecond
	if _, err := c.Do(t.Context(), target, secret, get); !errors.Is(err, errTimeout) {
		t.Errorf("an endless reply gave %v", err)
	}
}

// net/http reads the proxy variables once, so the call is made by a new process.
func TestHTTPSProxyIsHonoured(t *testing.T) {
	if ca := os.Getenv("TEST_SERVICE_CA"); ca != "" {
		mustDo(t, NewClient(), Target{URL: "https://service.localhost", CA: ca, Auth: "bearer"}, get)
		return
	}
	ca := testenv.NewCA(t)
	service := ca.Serve(answer(200, "{}"), "service.localhost")
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host + r.Header.Get("Authorization"))
		tunnel(t, w, service.Listener.Addr().String())
	}))
	defer proxy.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^TestHTTPSProxyIsHonoured$")
	cmd.Env = append(os.Environ(), "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=", "TEST_SERVICE_CA="+ca.PEM)
	testenv.Must(t, cmd)
	if asked.Load() != "CONNECT service.localhost:443" {
		t.Errorf("the proxy was asked %v", asked.Load())
	}
}

func tunnel(t *testing.T, w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer far.Close()
	near, _, _ := http.NewResponseController(w).Hijack()
	defer near.Close()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
}

// BenchmarkDo sets a call beside the bare reverse proxy's, service included.
func BenchmarkDo(b *testing.B) {
	c, target := serve(b, 1, answer(200, "["+strings.Repeat(`{"id":1001,"status":"delivered"},`, 31)+"{}]"))
	b.Run("upstream", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			mustDo(b, c, target, get)
		}
	})
	b.Run("ReverseProxy", func(b *testing.B) {
		s, _ := c.service(target, secret)
		proxy, req := httputil.NewSingleHostReverseProxy(s.base), httptest.NewRequest("GET", "/items", nil)
		proxy.Transport = s.pool.reads
		b.ReportAllocs()
		for b.Loop() {
			proxy.ServeHTTP(&httptest.ResponseRecorder{}, req)
		}
	})
}
