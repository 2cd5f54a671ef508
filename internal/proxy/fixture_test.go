package proxy_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/testenv"
)

const secret = "sk-service-key-5f4e3d2c1b0a"

// A world is `procura serve` in a new home, and one agent's grant on it.
type world struct {
	*testing.T
	home   *testenv.Account
	server *testenv.Process
	listen string // the proxy's HOST:PORT
	caFile string
	roots  *x509.CertPool
	grant  struct {
		Token string `json:"token"`
		ID    string `json:"credential_id"`
	}
	answered []string
}

// start serves a home, and grants the agent "coder" all that it may hold.
func start(t *testing.T, home *testenv.Account) *world {
	w := &world{T: t, home: home, roots: x509.NewCertPool()}
	ca := home.Must("ca")
	w.caFile = home.WriteFile("procura-ca.pem", ca)
	w.roots.AppendCertsFromPEM([]byte(ca))
	address, server := home.Serve()
	w.listen, w.server = strings.TrimPrefix(address, "http://"), server
	return w.newGrant()
}

// withService starts a world whose service "api" is handler, with the given tools.
func withService(t *testing.T, tools string, handler http.HandlerFunc) (w *world, address string) {
	t.Parallel()
	home, ca := testenv.Home(t), testenv.NewCA(t)
	address = ca.Serve(handler).URL
	home.Apply(fmt.Sprintf("version: 1\nservices:\n  api:\n    url: %s\n    ca: %s\n    tools: {%s}\n", address, ca.File, tools))
	home.WithStdin(secret).Must("connect", "api")
	return start(t, home), address
}

// newGrant returns the world as it is to an agent in another session.
func (w *world) newGrant() *world {
	other := *w
	w.must(json.Unmarshal([]byte(w.home.Must("grant", "--user", "ana", "--agent", "coder", "--service", "*", "--scope", "*", "--json")), &other.grant))
	return &other
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) proxyURL() *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword("agent", w.grant.Token), Host: w.listen}
}

// agent returns an account whose programs use the proxy and trust only its CA.
func (w *world) agent(home *testenv.Account) *testenv.Account {
	proxy := w.proxyURL().String()
	return home.With("https_proxy="+proxy, "http_proxy="+proxy, "GIT_SSL_CAINFO="+w.caFile, "CURL_CA_BUNDLE="+w.caFile,
		"SSL_CERT_FILE="+w.caFile, "GIT_TERMINAL_PROMPT=0")
}

func (w *world) client(http2 bool) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(w.proxyURL()), TLSClientConfig: &tls.Config{RootCAs: w.roots}, ForceAttemptHTTP2: http2}
	w.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: testenv.Patience}
}

// An answer is a whole response. problem is set if it is the gate's own.
type answer struct {
	status        int
	problem, body string
	header        http.Header
}

func read(resp *http.Response, err error) answer {
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{resp.StatusCode, resp.Header.Get("Procura-Problem"), string(body), resp.Header}
}

// background starts a request that may be held.
func background(send func() (*http.Response, error)) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- read(send()) }() //nolint:bodyclose // read closes it
	return done
}

// connect sends CONNECT, and returns the connection with the proxy's answer.
func (w *world) connect(address string) (net.Conn, answer) {
	conn, err := net.Dial("tcp", w.listen)
	if err != nil {
		return nil, answer{body: err.Error()}
	}
	w.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n",
		address, base64.StdEncoding.EncodeToString([]byte("agent:"+w.grant.Token)))
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // read closes it
	if err == nil && resp.StatusCode == http.StatusOK {
		return conn, answer{status: http.StatusOK}
	}
	return conn, read(resp, err)
}

// secure opens an intercepted connection, on which a test writes its own bytes.
func (w *world) secure(address, serverName string) (*tls.Conn, *bufio.Reader) {
	w.Helper()
	conn, got := w.connect(address)
	if got.status != http.StatusOK {
		w.Fatalf("CONNECT %s: %v", address, got)
	}
	secure := tls.Client(conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	return secure, bufio.NewReader(secure)
}

// asked returns the ids of all approvals so far.
func (w *world) asked() (ids []string) {
	for _, line := range w.home.Audit() {
		if id, _ := line["approval_id"].(string); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// question waits for the next approval.
func (w *world) question() string {
	w.Helper()
	var ids []string
	testenv.Eventually(w, "a question", func() bool { ids = w.asked(); return len(ids) > len(w.answered) })
	w.answered = ids[:len(w.answered)+1]
	return w.answered[len(w.answered)-1]
}

func (w *world) wantQuestions(n int) {
	w.Helper()
	if ids := w.asked(); len(ids) != n {
		w.Errorf("the person was asked %d times, not %d", len(ids), n)
	}
}

// logged waits for a line of the log that has each of the fields, given as name and value.
func (w *world) logged(fields ...any) {
	w.Helper()
	testenv.Eventually(w, fmt.Sprint("a line with ", fields), func() bool {
		return slices.ContainsFunc(w.home.Audit(), func(line map[string]any) bool {
			for pair := range slices.Chunk(fields, 2) {
				if line[pair[0].(string)] != pair[1] {
					return false
				}
			}
			return true
		})
	})
}

func (w *world) wantText(got string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func (w *world) want(got answer, status int, problem string) {
	w.Helper()
	if got.status != status || got.problem != problem {
		w.Errorf("got %d %q, want %d %q: %.400s", got.status, got.problem, status, problem, got.body)
	}
}

func hostOf(address string) string { return address[strings.Index(address, "//")+2:] }
