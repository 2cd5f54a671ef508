//nolint:bodyclose // read closes it
package proxy_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// describe answers with what a request was, and echoes its credential.
func describe(w http.ResponseWriter, r *http.Request) {
	hash := sha256.New()
	_, _ = io.Copy(hash, r.Body)
	w.Header().Set("Echo", r.Header.Get("Authorization"))
	w.Header().Set("Procura-Problem", "forged")
	fmt.Fprintf(w, `{"uri":%q,"ours":%t,"sha256":"%x","headers":%q}`,
		r.RequestURI, r.Header.Get("Authorization") == "Bearer "+secret, hash.Sum(nil), fmt.Sprint(r.Header))
}

func TestUnmodifiedPrograms(t *testing.T) {
	w, address := withService(t, `item: {request: "GET /items/{id}"}`, describe)
	agent := w.agent(w.home)
	for flag, version := range map[string]string{"--http1.1": "HTTP/1.1 200 OK", "--http2": "HTTP/2 200"} {
		out := testenv.Must(t, agent.Command("curl", "-si", flag, address+"/items/7",
			"-H", "Authorization: Bearer theirs", "-H", "X-Api-Key: theirs", "-H", "Cookie: session=theirs"))
		w.wantText(out, version, `"ours":true`, "[redacted]")
		for _, unwanted := range []string{secret, "theirs", w.grant.Token, "forged"} {
			if strings.Contains(out, unwanted) {
				t.Errorf("%s: %q came through:\n%s", flag, unwanted, out)
			}
		}
	}
	strict := "import ssl, sys, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT\n" +
		"print(u.urlopen(sys.argv[1], context=c).read().decode())"
	w.wantText(testenv.Must(t, agent.Command("python3", "-c", strict, address+"/items/7")), `"ours":true`)
	w.logged("door", "proxy", "tool", "item", "outcome", "done")
	if strings.Contains(w.home.Must("audit"), secret) {
		t.Error("the echoed key is in the log")
	}
}

func TestTokenIsCheckedOnEachRequest(t *testing.T) {
	w, address := withService(t, `item: {request: GET /item}`, describe)
	one, two := w.client(false), w.client(true)
	w.want(read(one.Get(address+"/item")), 200, "")
	w.want(read(two.Get(address+"/item")), 200, "")
	w.home.Must("revoke", w.grant.ID)
	w.want(read(one.Get(address+"/item")), 401, "grant_revoked") // a new connection would fail at CONNECT
	w.want(read(two.Get(address+"/item")), 401, "grant_revoked")
	_, got := w.connect(hostOf(address))
	w.want(got, 407, "grant_revoked")

	for _, w.grant.Token = range []string{"", "pra_wrong"} {
		for _, host := range []string{hostOf(address), "127.0.0.1:1"} {
			_, got := w.connect(host)
			w.want(got, 407, "invalid_token")
			w.wantText(got.header.Get("Proxy-Authenticate"), "Basic")
		}
	}
}

func TestRequestsStayWhereTheyWereChecked(t *testing.T) {
	var reached atomic.Int64
	w, address := withService(t, `v1: {request: GET /v1/*}, package: {request: "GET /npm/{name}", slashes: [name]}`,
		func(w http.ResponseWriter, r *http.Request) { reached.Add(1); describe(w, r) })
	host := hostOf(address)
	send := func(serverName, target, hostHeader string) answer {
		conn, in := w.secure(host, serverName)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, hostHeader)
		return read(http.ReadResponse(in, nil))
	}
	w.want(send("", "/v1/a", "other.test"), 403, "invalid_request")
	w.want(send("other.test", "/v1/a", host), 403, "invalid_request")
	w.want(send("", "https://other.test/v1/a", host), 403, "invalid_request")
	w.want(send("", "/v1/../other", host), 403, "invalid_request")
	w.want(send("", "/v1/%2e%2e/other", host), 403, "invalid_request")
	w.want(send("", "/other", host), 403, "not_listed")
	w.want(read(w.client(false).Get("http://"+host+"/v1/a")), 403, "not_listed")
	if reached.Load() != 0 {
		t.Error("a refused request reached the service")
	}
	w.logged("audience", host, "code", "invalid_request")
	w.wantText(send("", "/npm/@scope%2Fname", host).body, `"/npm/@scope%2Fname"`)
}

func TestServicesShareAHost(t *testing.T) {
	t.Parallel()
	home, service := testenv.Home(t), httptest.NewServer(http.HandlerFunc(describe))
	t.Cleanup(service.Close)
	home.Apply(fmt.Sprintf(`
version: 1
services:
  around: {url: "%s/a", auth: none, tools: {any: {request: GET /*}}}
  within: {url: "%[1]s/a/b", tools: {one: {request: GET /one}}}
agents:
  coder: {scopes: ["*"], hosts: [127.0.0.1]}`, service.URL))
	home.WithStdin(secret).Must("connect", "within")
	w := start(t, home)
	get := func(path string) answer { return read(w.client(false).Get(service.URL + path)) }
	w.wantText(get("/a/b/one").body, `"ours":true`)
	w.wantText(get("/a/bc").body, `"ours":false`)
	for _, path := range []string{"/a/b/two", "/a/%62/two", "/ab", "/"} {
		w.want(get(path), 403, "not_listed")
	}
	// Node's fetch sends plain HTTP inside CONNECT.
	w.wantText(testenv.Must(t, w.agent(home).Command("curl", "-s", "--proxytunnel", service.URL+"/a/b/one")), `"ours":true`)
}

func TestStreamsAreNotHeldBack(t *testing.T) {
	w, address := withService(t, `feed: {request: POST /feed, body: stream, response: stream, ask: false}`,
		func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
	var open []io.Reader
	for _, http2 := range []bool{false, true} {
		for _, event := range []string{"data: one\n\n", `{"n":1}` + "\n"} {
			resp, err := w.client(http2).Post(address+"/feed", "text/plain", strings.NewReader(event))
			w.must(err)
			defer resp.Body.Close()
			got := make([]byte, len(event))
			if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != event {
				t.Fatalf("got %q, %v", got, err)
			}
			open = append(open, resp.Body)
		}
	}
	w.home.Must("revoke", w.grant.ID)
	for _, body := range open {
		if _, err := io.ReadAll(body); err == nil || os.IsTimeout(err) {
			t.Errorf("a stream under a revoked grant ended with %v", err)
		}
	}
}

func TestRepliesArriveWhole(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	fmt.Fprint(zip, "a file that is itself gzipped")
	zip.Close()
	w, address := withService(t, `any: {request: GET /*, response: stream}`, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/401":
			http.Error(w, "the key has expired", http.StatusUnauthorized)
		case "/file.gz":
			w.Header().Set("Content-Encoding", "gzip")
			zip := gzip.NewWriter(w)
			_, _ = zip.Write(packed.Bytes())
			zip.Close()
		case "/cut":
			fmt.Fprint(w, "a part")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	})
	client := w.client(false)
	got := read(client.Get(address + "/401"))
	w.want(got, 401, "")
	w.wantText(got.body, "the key has expired")
	if got := read(client.Get(address + "/file.gz")); got.body != packed.String() {
		t.Errorf("the file arrived as %q", got.body)
	}
	if got := read(client.Get(address + "/cut")); got.status != 0 {
		t.Errorf("a reply that was cut passed for whole: %v", got)
	}
}

func TestUploadsAreHeldAndSentWhole(t *testing.T) {
	w, address := withService(t, `free: {request: POST /free, body: stream, ask: false}, held: {request: POST /held, body: stream}`, describe)
	body := make([]byte, 12<<20)
	_, _ = rand.Read(body)
	post := func(path string, http2 bool) <-chan answer {
		return background(func() (*http.Response, error) {
			return w.client(http2).Post(address+path, "application/octet-stream", bufio.NewReader(bytes.NewReader(body)))
		})
	}
	arrived := func(got answer) { w.wantText(got.body, `"ours":true`, fmt.Sprintf("%x", sha256.Sum256(body))) }
	arrived(<-post("/free", false))

	held := post("/held", true)
	w.home.Approve(w.question())
	arrived(<-held)

	held = post("/held", false)
	w.home.Must("reject", w.question())
	w.want(<-held, 403, "approval_rejected")

	body[len(body)-1]++ // the answer was about the whole body, so this is a new question
	held = post("/held", false)
	w.home.Approve(w.question())
	arrived(<-held)
}

func TestUnderLoad(t *testing.T) {
	const workers, each = 8, 25
	var peers sync.Map
	w, address := withService(t, `item: {request: GET /item}`, func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		describe(w, r)
	})
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			client := w.client(false)
			for range each {
				w.want(read(client.Get(address+"/item")), 200, "")
			}
		})
	}
	wg.Wait()
	connections := 0
	for range peers.Range {
		connections++
	}
	if connections > 4*workers {
		t.Errorf("%d calls took %d connections to the service", workers*each, connections)
	}
	w.server.Stop()
	if done := strings.Count(w.home.Must("audit"), `"outcome":"done"`); done != workers*each {
		t.Errorf("the log has %d of %d calls", done, workers*each)
	}
}

func TestRateLimitIsLogged(t *testing.T) {
	w, address := withService(t, `item: {request: GET /item}`, describe)
	w.home.Apply(w.home.Must("policy") + "\nlimits: {rate: 1}\n")
	client := w.client(false)
	testenv.Eventually(t, "a refusal", func() bool { return read(client.Get(address+"/item")).problem == "rate_limited" })
	w.logged("code", "rate_limited")
}

func TestCertificateNeedsTheKeyOnlyOnce(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	keyless := home.Without("PROCURA_KEY_FILE")
	if r := keyless.Run("ca"); r.Code != 1 || !strings.Contains(r.Stderr, "PROCURA_KEY_FILE") {
		t.Errorf("with no keychain: %s", r)
	}
	first := home.Must("ca")
	if again := keyless.Must("ca"); again != first || strings.Contains(first, "PRIVATE") {
		t.Errorf("procura ca printed\n%s\nand then\n%s", first, again)
	}
}
