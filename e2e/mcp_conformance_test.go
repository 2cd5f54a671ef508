package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/testenv"
)

// The official suite runs against the gate in front of the SDK's conformance
// server. The scenarios that fail must be exactly those that docs/mcp.md lists.
func TestMCPConformance(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "conformance")
	needShellSandbox(t)
	home := testenv.Home(t)
	server := testenv.Program(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	home.Must("connect", "sdk", "--allow-read", "*", "--", server)
	address, _ := home.Serve()
	gate, _ := url.Parse(address)
	front := httputil.NewSingleHostReverseProxy(gate) // the suite has no way to send a token
	front.Transport = mcpBearer(mcpToken(home, "ana", "sdk:*"))
	withToken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// net/http closes a request's body once the reply starts. If the transport
		// is still reading it then, it drops the connection in mid-reply.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		front.ServeHTTP(w, r)
	}))
	defer withToken.Close()

	docs, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "mcp.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(docs), "## Conformance")
	listed := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^\| (.+) \| .{40,} \|$`).FindAllStringSubmatch(table, -1) {
		for name := range strings.SplitSeq(row[1], ", ") {
			listed[strings.Trim(name, "`")] = true
		}
	}
	failed, scored := map[string]bool{}, 0
	for _, revision := range []string{"2026-07-28", "2025-11-25"} {
		r := testenv.Run(t, home.Command("conformance", "server", "--url", withToken.URL+"/mcp/sdk", "--requirements", revision))
		_, summary, _ := strings.Cut(r.Stdout, "=== SUMMARY ===")
		summary, unscored, _ := strings.Cut(summary, "Not scored")
		for _, line := range regexp.MustCompile(`(?m)^(✓|✗) (\S+):`).FindAllStringSubmatch(summary, -1) {
			if strings.Contains(unscored, " "+line[2]+" (") {
				continue
			}
			if scored++; line[1] == "✗" {
				failed[line[2]] = true
				if !listed[line[2]] {
					_, told, _ := strings.Cut(r.Stdout, "scenario: "+line[2])
					t.Logf("%s under %s: %.1500s\n%.1500s", line[2], revision, told, r.Stderr)
				}
			}
		}
		// Its other checks must not hide behind those two.
		if revision == "2026-07-28" && !strings.Contains(summary, "server-stateless: 26 passed, 2 failed") {
			t.Errorf("server-stateless has changed: %s", r)
		}
	}
	if diff := cmp.Diff(listed, failed); diff != "" || scored != 67 {
		t.Errorf("%d scenarios were scored, want 67; listed (-) and failing (+):\n%s", scored, diff)
	}
}
