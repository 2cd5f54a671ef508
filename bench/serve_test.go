package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procura/procura"
	"github.com/procura/procura/internal/testenv"
)

// buffers saves the bare proxy the 32 KiB that it would allocate for each call.
type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte {
	if kept, ok := b.Pool.Get().(*[]byte); ok {
		return *kept
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.Pool.Put(&buffer) }

// serveBareProxy is BenchmarkServe's peer, which TestMain runs as a process of
// its own. It adds a key, and checks and logs nothing.
func serveBareProxy(address string) error {
	target, err := url.Parse(address)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(os.Getenv("BARE_PROXY_CA")))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", l.Addr())
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{MaxIdleConnsPerHost: 256, TLSClientConfig: &tls.Config{RootCAs: roots}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Authorization", "Bearer "+secret)
		},
	}
	if os.Getenv("BARE_PROXY_BUFFERS") != "" {
		proxy.BufferPool = &buffers{}
	}
	return http.Serve(l, proxy)
}

// gateAndBare starts the gate and two bare proxies before one HTTPS service, and
// returns a GET through each. Both pool their connections, and the tuned one its
// buffers too. The gate's token is depth grants below the first.
func gateAndBare(b *testing.B, service http.Handler, tools int, keys string, depth int) ([]contender, *testenv.Process) {
	home, ca := newHome(b), testenv.NewCA(b)
	target := ca.Serve(service).URL
	connect(home, ca, target, tools, keys)
	home.Apply(home.Must("policy") + "\nlimits: {rate: 1000000}\n") // counted, but never reached
	token := home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "items:read", "--ttl", "1h")
	for range depth {
		token = home.WithToken(token).Must("grant")
	}
	gateURL, gate := home.Serve()
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	bare := func(name, buffers string) contender {
		cmd := home.With("BARE_PROXY_TARGET="+target, "BARE_PROXY_CA="+ca.PEM, "BARE_PROXY_BUFFERS="+buffers).Command(self)
		return getting(name, testenv.Start(b, cmd).WaitFor(`listening on (\S+)\s`)+"/items5/7", token)
	}
	return []contender{getting("procura", gateURL+"/api/api/items5/7", token), bare("bare", ""), bare("bare-tuned", "pooled")}, gate
}

// getting calls with each of the tokens in turn.
func getting(name, url string, tokens ...string) contender {
	var calls atomic.Int64
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	return contender{name, func() error {
		req, _ := http.NewRequest(http.MethodGet, url, nil)
		req.Header.Set("Authorization", "Bearer "+tokens[int(calls.Add(1))%len(tokens)])
		reply, err := client.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %v", reply.Status, err)
		}
		return nil
	}}
}

// BenchmarkServe compares `procura serve`, which evaluates a rule and flushes an
// entry before each call, with a bare httputil.ReverseProxy.
func BenchmarkServe(b *testing.B) {
	for _, c := range []struct {
		name                      string
		tools, size, depth, calls int
		keys                      string
	}{
		{"1KiB", 10, 1 << 10, 0, 2000, aRule},
		{"1KiB-write", 10, 1 << 10, 0, 2000, aRule + ", effect: write, ask: false"},
		{"1KiB-1000-tools", 1000, 1 << 10, 0, 2000, aRule},
		{"1KiB-depth-4", 10, 1 << 10, 4, 2000, aRule},
		{"8MiB", 10, 8 << 20, 0, 30, aRule},
	} {
		b.Run(c.name, func(b *testing.B) {
			all, _ := gateAndBare(b, replying(c.size), c.tools, c.keys, c.depth)
			b.Run("1-connection", func(b *testing.B) { latency(b, c.calls, all...) })
			b.Run("32-connections", func(b *testing.B) { throughput(b, 32, all...) })
		})
	}
	b.Run("1GiB-stream", func(b *testing.B) {
		mebibyte := make([]byte, 1<<20)
		for i := range mebibyte {
			mebibyte[i] = byte(i * i >> 8)
		}
		all, gate := gateAndBare(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 1024 {
				_, _ = w.Write(mebibyte)
			}
		}), 10, "response: stream", 0)
		latency(b, 3, all...)
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", gate.Cmd.Process.Pid)) // only Linux tells
		if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
			kib, _ := strconv.ParseFloat(string(peak[1]), 64)
			b.ReportMetric(kib/1024, "procura-peak-MiB")
		}
	})
}

// BenchmarkStreamCut reports the longest time from starting `procura revoke` to the end of a stream.
func BenchmarkStreamCut(b *testing.B) {
	home, ca := newHome(b), testenv.NewCA(b)
	connect(home, ca, ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})).URL, 1, "response: stream")
	gateURL, _ := home.Serve()
	var longest time.Duration
	for range 10 {
		client, err := procura.New(gateURL, home.Must("grant", "--user", "ana", "--agent", "bot", "--scope", "items:read"))
		if err != nil {
			b.Fatal(err)
		}
		reply, err := client.Do(b.Context(), "api", http.MethodGet, "/items0/7", nil, nil)
		if err != nil {
			b.Fatal(err)
		}
		start := time.Now()
		home.Must("revoke", "--user", "ana")
		if _, err := io.ReadAll(reply.Body); err == nil {
			b.Fatal("the stream ended as if it were whole")
		}
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.Seconds()*1000, "longest-ms")
}
