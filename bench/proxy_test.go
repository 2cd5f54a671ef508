package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// BenchmarkConnect times calls through CONNECT, each checked against a rule and
// flushed to the log first, beside iron-proxy (PROCURA_BENCH_IRON_PROXY) adding
// the same key with its log going to a file.
func BenchmarkConnect(b *testing.B) {
	home, ca := newHome(b), testenv.NewCA(b)
	reply := replying(1 << 10)
	service := ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+secret {
			w.WriteHeader(http.StatusUnauthorized)
		}
		reply.ServeHTTP(w, r)
	})).URL
	service = strings.Replace(service, "127.0.0.1", "localhost", 1) // the peer needs a server name
	connect(home, ca, service, 10, aRule)
	home.Apply(home.Must("policy") + "\nlimits: {rate: 0}\n")
	token := home.Must("grant", "--user", "ana", "--agent", "bench", "--service", "api", "--scope", "items:read")
	address, _ := home.Serve()
	target := service + "/items5/7"
	all := []contender{throughProxy(b, "procura", strings.Replace(address, "//", "//agent:"+token+"@", 1), home.Must("ca"), target)}
	if peer := os.Getenv("PROCURA_BENCH_IRON_PROXY"); peer != "" {
		address, authority := startIronProxy(b, peer, ca)
		all = append(all, throughProxy(b, "iron-proxy", address, authority, target))
	}
	for _, connections := range []int{32, 1} {
		b.Run(fmt.Sprint(connections), func(b *testing.B) { throughput(b, connections, all...) })
	}
}

// throughProxy is a contender that keeps one HTTP/1.1 connection for each worker.
func throughProxy(b *testing.B, name, proxy, authority, target string) contender {
	proxyURL, err := url.Parse(proxy)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM([]byte(authority)) {
		b.Fatalf("%s has no URL or no CA: %v", name, err)
	}
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxyURL), TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 32}}
	return contender{name, func() error {
		resp, err := client.Get(target)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("the answer is %s", resp.Status)
		}
		return err
	}}
}

// ironProxyConfig puts every listener on loopback, and lets it reach only there.
const ironProxyConfig = `
dns: {enabled: false}
proxy: {http_listen: "127.0.0.1:0", https_listen: "127.0.0.1:0", tunnel_listen: "%s", upstream_deny_cidrs: []}
metrics: {listen: "127.0.0.1:0"}
tls: {ca_cert: ca.crt, ca_key: ca.key}
log: {level: info}
transforms:
  - {name: allowlist, config: {domains: [localhost]}}
  - name: secrets
    config:
      secrets:
        - source: {type: env, var: KEY}
          inject: {header: Authorization, formatter: "Bearer {{ .Value }}"}
          rules: [{host: localhost, methods: [GET], paths: ["/items5/*"]}]
`

func startIronProxy(b *testing.B, program string, ca *testenv.CA) (proxy, authority string) {
	home := testenv.BareHome(b).With("KEY="+secret, "SSL_CERT_FILE="+ca.File)
	testenv.Must(b, home.Command(program, "generate-ca", "--outdir", home.Dir, "--alg", "ed25519"))
	address := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(b))
	cmd := home.Command(program, "-config", home.WriteFile("proxy.yaml", fmt.Sprintf(ironProxyConfig, address)))
	log, err := os.Create(filepath.Join(home.Dir, "log"))
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	testenv.Start(b, cmd).WaitUntil("listening", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	certificate, err := os.ReadFile(filepath.Join(home.Dir, "ca.crt"))
	if err != nil {
		b.Fatal(err)
	}
	return "http://" + address, string(certificate)
}
