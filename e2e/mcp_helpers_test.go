package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

const mcpKey = "correct-horse-battery-staple"

const mcpEcho = "mcp: {command: [SERVER], secrets: [API_KEY]}\ntools: {echo: {effect: read}, arguments: {}, order: {effect: read}}"

type mcpArgs = map[string]any

func mcpTestServer(t *testing.T) string { return testenv.Program(t, "./internal/testenv/mcpserver") }

// mcpHome applies a policy for the service `t`, and connects it. In the text,
// SERVER is the test server and DIR the working folder.
func mcpHome(t *testing.T, service string) *testenv.Account {
	t.Helper()
	needShellSandbox(t)
	home := testenv.Home(t)
	mcpApply(t, home, service)
	home.WithStdin(mcpKey).Must("connect", "t")
	return home
}

func mcpApply(t *testing.T, home *testenv.Account, service string) {
	t.Helper()
	text := strings.NewReplacer("SERVER", mcpTestServer(t), "DIR", home.Dir, "\n", "\n    ").Replace("\n" + service)
	home.Apply("version: 1\nservices:\n  t:" + text + "\n")
}

func mcpToken(home *testenv.Account, user string, scopes ...string) string {
	args := []string{"grant", "--user", user, "--agent", "bot", "--ttl", "1h"}
	for _, scope := range scopes {
		args = append(args, "--scope", scope)
	}
	return home.Must(args...)
}

// An mcpClient is the SDK's client, as an agent would use it.
type mcpClient struct {
	*sdk.ClientSession
	t        *testing.T
	progress chan string
}

func mcpConnect(t *testing.T, transport sdk.Transport, version string) *mcpClient {
	t.Helper()
	c := &mcpClient{t: t, progress: make(chan string, 100)}
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) { c.progress <- req.Params.Message },
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			t.Error("the client was asked, and could have said yes by itself")
			return &sdk.ElicitResult{Action: "accept"}, nil
		},
	})
	var err error
	if c.ClientSession, err = client.Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func mcpStdio(t *testing.T, home *testenv.Account, args ...string) *mcpClient {
	t.Helper()
	return mcpConnect(t, &sdk.CommandTransport{Command: home.Command("procura", append([]string{"mcp"}, args...)...)}, "")
}

// mcpBearer adds a token to each request.
type mcpBearer string

func (b mcpBearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func mcpHTTP(t *testing.T, url, token, version string) *mcpClient {
	t.Helper()
	return mcpConnect(t, &sdk.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: mcpBearer(token)}}, version)
}

func (c *mcpClient) tools() string {
	c.t.Helper()
	list, err := c.ListTools(c.t.Context(), nil)
	if err != nil {
		c.t.Fatal(err)
	}
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// An mcpResult is a tool's result, or a failure of the protocol as its text.
type mcpResult struct {
	text, whole string
	failed      bool
}

func (c *mcpClient) start(ctx context.Context, tool string, args mcpArgs) <-chan mcpResult {
	done := make(chan mcpResult, 1)
	go func() {
		r, err := c.CallTool(ctx, &sdk.CallToolParams{Meta: sdk.Meta{"progressToken": tool}, Name: tool, Arguments: args})
		if err != nil {
			done <- mcpResult{text: err.Error(), failed: true}
			return
		}
		whole, _ := json.Marshal(r)
		done <- mcpResult{r.Content[0].(*sdk.TextContent).Text, string(whole), r.IsError}
	}()
	return done
}

func (c *mcpClient) call(tool string, args mcpArgs) mcpResult {
	c.t.Helper()
	return mcpNext(c.t, c.start(c.t.Context(), tool, args))
}

func (c *mcpClient) must(tool string, args mcpArgs) string {
	c.t.Helper()
	r := c.call(tool, args)
	if r.failed {
		c.t.Fatalf("%s failed: %s", tool, r.text)
	}
	return r.text
}

// refused requires a tool error that carries the usual problem.
func (c *mcpClient) refused(code action.Code, tool string, args mcpArgs) (p action.Problem) {
	c.t.Helper()
	r := c.call(tool, args)
	if json.Unmarshal([]byte(r.text), &p) != nil || !r.failed || p.Code != code || p.Next == "" || p.ActionID == "" {
		c.t.Fatalf("%s %v: want the problem %s, got %+v", tool, args, code, r)
	}
	return p
}

func mcpNext[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testenv.Patience):
		t.Fatal("nothing came")
	}
	return value
}

func mcpLacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %q", part, text)
		}
	}
}

func mcpSame(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
