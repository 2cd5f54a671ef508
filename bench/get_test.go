package bench

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

const secret = "bench-secret-0123456789"

// replying answers every request with a JSON document of about size bytes.
func replying(size int) http.Handler {
	item := `{"id":12345,"name":"an item with a name","tags":["one","two"]}`
	body := []byte("[" + strings.Repeat(item+",", size/(len(item)+1)-1) + item + "]")
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		_, _ = w.Write(body)
	})
}

// connect puts a policy in force whose service "api" has the given number of
// tools, GET /items0/{id} and so on, each with the given further keys.
func connect(home *testenv.Account, ca *testenv.CA, url string, tools int, keys string) {
	var p strings.Builder
	fmt.Fprintf(&p, "version: 1\nservices:\n  api:\n    url: %s\n    ca: %s\n    tools:\n", url, ca.File)
	for i := range tools {
		fmt.Fprintf(&p, "      get_%d: {request: 'GET /items%[1]d/{id}', scope: 'items:read', %s}\n", i, keys)
	}
	home.Apply(p.String())
	home.WithStdin(secret).Must("connect", "api")
}

// aRule is a rule for connect, which the id "7" passes.
const aRule = `when: 'args.id != "0" && user.id != "nobody"'`

// BenchmarkGet times `procura get` as a whole process, with its two flushed
// entries, beside curl making the same HTTPS call.
func BenchmarkGet(b *testing.B) {
	for _, c := range []struct {
		name        string
		tools, size int
		keys        string
	}{
		{"10-tools/1KiB", 10, 1 << 10, ""},
		{"10-tools/1KiB/rule", 10, 1 << 10, aRule},
		{"1000-tools/1KiB/rule", 1000, 1 << 10, aRule},
		{"10-tools/8MiB", 10, 8 << 20, ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			home, ca := newHome(b), testenv.NewCA(b)
			url := ca.Serve(replying(c.size)).URL
			connect(home, ca, url, c.tools, c.keys)
			latency(b, 100,
				process("procura", func() *exec.Cmd { return home.Command("procura", "get", "api", "/items5/7") }),
				process("curl", func() *exec.Cmd {
					return home.Command("curl", "-fsS", "--cacert", ca.File, "-H", "Authorization: Bearer "+secret, url+"/items5/7")
				}))
		})
	}
}
