package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura"
	"github.com/procura/procura/internal/testenv"
)

// BenchmarkSoak keeps `procura serve` at mixed work for PROCURA_SOAK (ten
// minutes), with a pause of PROCURA_SOAK_PAUSE (200ms) after each round, and
// reports what it holds in the second fifth of that time and in the last.
//
//	go test ./bench -run '^$' -bench Soak -benchtime 1x -timeout 0
func BenchmarkSoak(b *testing.B) {
	length, pause := durationFrom(b, "PROCURA_SOAK", "10m"), durationFrom(b, "PROCURA_SOAK_PAUSE", "200ms")
	s := newSoak(b)
	var fifths [5]map[string][]float64
	for i := range fifths {
		fifths[i] = map[string][]float64{}
		for end := time.Now().Add(length / 5); time.Now().Before(end); time.Sleep(pause) {
			if err := s.round(); err != nil {
				b.Fatalf("round %d: %v\n%s", s.rounds, err, s.server.Stderr())
			}
			for name, value := range s.held() {
				fifths[i][name] = append(fifths[i][name], value)
			}
		}
		b.Logf("after %d rounds: %v", s.rounds, s.held())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(s.rounds), "rounds")
	for name := range fifths[1] {
		b.ReportMetric(median(fifths[1][name]), name+"-early")
		b.ReportMetric(median(fifths[4][name]), name+"-late")
	}
	s.server.Stop()
	used := s.server.Cmd.ProcessState
	b.ReportMetric((used.UserTime()+used.SystemTime()).Seconds()/length.Seconds(), "cores")
	b.Log(s.home.Must("audit", "verify"))
}

func durationFrom(b *testing.B, variable, otherwise string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(os.Getenv(variable), otherwise))
	if err != nil {
		b.Fatalf("%s: %v", variable, err)
	}
	return d
}

type soak struct {
	b             *testing.B
	home          *testenv.Account
	server        *testenv.Process
	host          *procura.Client
	gate, service string
	tunnels       *http.Transport
	rounds        int
}

func newSoak(b *testing.B) *soak {
	s, ca := &soak{b: b, home: testenv.Home(b)}, testenv.NewCA(b)
	mux := http.NewServeMux()
	mux.Handle("/", replying(1<<10))
	mux.Handle("/feed", replying(256<<10))
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	s.service = ca.Serve(mux).URL
	s.home.Apply(`version: 1
services:
  api:
    url: ` + s.service + `
    ca: ` + ca.File + `
    tools:
      item: {request: "GET /items/{id}", ` + aRule + `}
      feed: {request: GET /feed, response: stream}
      endless: {request: GET /endless, response: stream}
      order: {request: POST /orders, body: {n: int}}
`)
	s.home.WithStdin(secret).Must("connect", "api")
	s.tunnels = ca.Client().Transport.(*http.Transport).Clone()
	s.tunnels.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(s.home.Must("ca")))
	s.tunnels.DisableKeepAlives = true // a CONNECT for each call
	s.gate, s.server = s.home.Serve()
	var err error
	if s.host, err = procura.New(s.gate, s.home.Must("host", "add", "site", "--agent", "bot")); err != nil {
		b.Fatal(err)
	}
	return s
}

// round is one session, from its grant to its end.
func (s *soak) round() error {
	s.rounds++
	ctx, user := s.b.Context(), fmt.Sprint("user", s.rounds)
	var g procura.Grant
	if err := s.host.JSON(ctx, "POST", "/v1/grants", map[string]any{"user": user, "agent": "bot", "scopes": []string{"api:*"}}, &g); err != nil {
		return err
	}
	call := func(method, path, body string, status int) (string, error) {
		req, _ := http.NewRequest(method, s.gate+path, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+g.Token)
		req.Header.Set("Content-Type", "application/json")
		return answered(http.DefaultTransport, req, status)
	}
	var failed error
	note := func(body string, err error) string {
		failed = errors.Join(failed, err)
		return body
	}
	note(call("GET", "/api/api/items/7", "", 200))
	note(call("GET", "/api/api/items/0", "", 403))
	note(call("GET", "/api/api/unlisted", "", 403))
	note(call("GET", "/api/api/feed", "", 200))
	note(call("GET", "/api/api/endless", "", 200))
	note(call("POST", "/v1/agent/grants", `{"agent":"helper"}`, 200))

	order := fmt.Sprintf(`{"n":%d}`, s.rounds)
	route := "/v1/approvals/" + regexp.MustCompile(`apr_\w+`).FindString(note(call("POST", "/api/api/orders", order, 403)))
	var shown map[string]any
	note("", s.host.JSON(ctx, "GET", route, nil, &shown))
	note("", s.host.JSON(ctx, "POST", route, map[string]any{"user": user, "digest": shown["digest"], "decision": "approve"}, &shown))
	note(call("POST", "/api/api/orders", order, 200))

	proxy, _ := url.Parse(s.gate)
	proxy.User = url.UserPassword("agent", g.Token)
	tunnel := s.tunnels.Clone()
	tunnel.Proxy = http.ProxyURL(proxy)
	req, _ := http.NewRequest("GET", s.service+"/items/7", nil)
	note(answered(tunnel, req, 200))

	if s.rounds%2 == 0 { // the others are left to expire
		note("", s.host.JSON(ctx, "DELETE", "/v1/sessions/"+g.Session, nil, nil))
		note(call("GET", "/api/api/items/7", "", 401))
	}
	return failed
}

// answered returns the body of a reply that has the status. It leaves an endless one midway.
func answered(via http.RoundTripper, req *http.Request, status int) (string, error) {
	reply, err := via.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	var body []byte
	if !strings.HasSuffix(req.URL.Path, "/endless") {
		body, err = io.ReadAll(reply.Body)
	}
	if reply.StatusCode != status {
		err = fmt.Errorf("%s %s: %s: %s", req.Method, req.URL.Path, reply.Status, body)
	}
	return string(body), err
}

// held returns what the server holds now.
func (s *soak) held() map[string]float64 {
	proc := fmt.Sprintf("/proc/%d/", s.server.Cmd.Process.Pid)
	files, err := os.ReadDir(proc + "fd")
	if err != nil {
		s.b.Skip("only Linux tells: ", err)
	}
	status, _ := os.ReadFile(proc + "status")
	req, _ := http.NewRequest("GET", s.gate+"/metrics", nil)
	metrics, _ := answered(http.DefaultTransport, req, 200)
	number := func(name string) float64 {
		_, rest, found := strings.Cut(string(status)+metrics, "\n"+name)
		if !found {
			s.b.Fatalf("neither /proc nor /metrics has %s", name)
		}
		n, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		return n
	}
	return map[string]float64{
		"resident-MiB": number("VmRSS:") / (1 << 10), "live-heap-MiB": number("go_gc_heap_live_bytes") / (1 << 20),
		"goroutines": number("go_goroutines"), "fds": float64(len(files)),
	}
}
