package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/testenv"
)

// mcpShop has an HTTP service, and counts the requests that reach it.
func mcpShop(t *testing.T) (*testenv.Account, *atomic.Int64) {
	calls := new(atomic.Int64)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		fmt.Fprintf(w, `{"did":"%s %s"}`, r.Method, r.URL.Path)
	}))
	t.Cleanup(api.Close)
	home := testenv.Home(t)
	home.Apply(`
version: 1
services:
  shop:
    url: ` + api.URL + `
    auth: none
    tools:
      order:
        description: Shows an order.
        request: GET /orders/{id}
        path: {id: int}
        set: {query.customer: user.id}
        when: args.id < 100
      refund: {request: POST /refunds, body: {items: [string]}}
      staff: {request: GET /staff}
agents:
  bot: {scopes: ["shop:*"]}
  local: {scopes: ["shop:order", "shop:refund"]}
`)
	return home, calls
}

func TestMCPOffersAServiceAtEachDoorAndRevision(t *testing.T) {
	t.Parallel()
	home, _ := mcpShop(t)
	url, _ := home.Serve()
	token := mcpToken(home, "ana", "shop:order", "shop:refund")
	remote := testenv.Home(t).With("PROCURA_URL=" + url).WithToken(token)
	for _, version := range sdk.SupportedProtocolVersions() {
		for door, c := range map[string]*mcpClient{
			"http":   mcpHTTP(t, url+"/mcp", token, version),
			"stdio":  mcpConnect(t, &sdk.CommandTransport{Command: home.Command("procura", "mcp")}, version),
			"remote": mcpConnect(t, &sdk.CommandTransport{Command: remote.Command("procura", "mcp")}, version),
		} {
			mcpSame(t, c.InitializeResult().ProtocolVersion, version)
			// The rule on order's argument hides nothing; the grant, or the ceiling, hides staff.
			mcpSame(t, door+" "+c.tools(), door+" shop__order shop__refund")
			mcpSame(t, c.must("shop__order", mcpArgs{"id": 7}), `{"did":"GET /orders/7"}`)
			c.refused(action.NotPermitted, "shop__order", mcpArgs{"id": 700})
			c.refused(action.OutOfScope, "shop__staff", nil)
		}
	}
	c := mcpStdio(t, home, "shop")
	list, err := c.ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	order, _ := json.Marshal(list.Tools[0])
	textHas(t, string(order), `"name":"order"`, "Shows an order.", `"properties":{"id":{"type":"integer"}},"required":["id"]`, `"readOnlyHint":true`)
	mcpSame(t, list.CacheScope, "private")
	home.Must("freeze", "--service", "shop")
	mcpSame(t, c.tools(), "")
}

func TestMCPHoldsACallForItsApproval(t *testing.T) {
	t.Parallel()
	home, calls := mcpShop(t)
	c := mcpStdio(t, home)
	held := c.start(t.Context(), "shop__refund", mcpArgs{"items": []string{"lamp"}})
	textHas(t, home.Approve(approvalIn(mcpNext(t, c.progress))), "lamp")
	mcpSame(t, mcpNext(t, held).text, `{"did":"POST /refunds"}`)

	held = c.start(t.Context(), "shop__refund", mcpArgs{"items": []string{"sofa"}})
	for id := ""; id == "" || home.Run("reject", id).Code != 0; {
		id = approvalIn(mcpNext(t, c.progress))
	}
	textHas(t, mcpNext(t, held).text, string(action.ApprovalRejected))

	// When the wait runs out, the same call goes through once after a yes, and no answer of the client's is one.
	c, desk := mcpStdio(t, home, "--wait", "10ms"), mcpArgs{"items": []string{"desk"}}
	id := c.refused(action.ApprovalRequired, "shop__refund", desk).ApprovalID
	answered, err := c.CallTool(t.Context(), &sdk.CallToolParams{
		Name: "shop__refund", Arguments: desk, RequestState: id, InputResponses: sdk.InputResponseMap{id: &sdk.ElicitResult{Action: "accept"}},
	})
	if err != nil || !answered.IsError {
		t.Fatalf("the client approved by itself: %v %v", answered, err)
	}
	home.Approve(id)
	c.must("shop__refund", desk)
	c.refused(action.ApprovalRequired, "shop__refund", desk)
	if calls.Load() != 2 {
		t.Errorf("%d refunds were sent, want 2", calls.Load())
	}
}

func mcpPost(t *testing.T, url, token, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	req, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	resp, err := mcpBearer(token).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp, string(text)
}

const mcpOrderCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop__order","arguments":{"id":7}}}`

func TestMCPLetsNothingPassUncheckedOrUnlogged(t *testing.T) {
	t.Parallel()
	home, calls := mcpShop(t)
	url, _ := home.Serve()
	token := mcpToken(home, "ana", "shop:*")
	with := func(old, next string) string { return strings.Replace(mcpOrderCall, old, next, 1) }
	cases := []struct {
		body, says string
		headers    []string
	}{
		{"[" + mcpOrderCall + "]", "batch", nil},
		{"\n [" + mcpOrderCall + "]", "batch", []string{"Content-Type: Application/JSON"}},
		{with("7", "700"), "not_permitted", []string{"Content-Type: APPLICATION/Json; charset=utf-8"}},
		{mcpOrderCall, "Content-Type", []string{"Content-Type: text/plain"}},
		{mcpOrderCall + mcpOrderCall, "not one JSON-RPC request", nil},
		{with("tools/call", "tools/run"), "no method", nil},
		{with(`"id":1,`, ""), "id", nil},
		{`{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`, "not one JSON-RPC request", nil},
		{with(`"name"`, `"name":"shop__staff","name"`), "each key given once", nil},
		{with(`"id":7`, `"id":700,"\u0069d":7`), "each key given once", nil},
		{with(`"method"`, `"Method":"ping","method"`), "each key given once", nil},
		{with("7", `"`+strings.Repeat("x", 9<<20)+`"`), "MiB", nil},
		{mcpOrderCall, "-32020", []string{"Mcp-Name: shop__staff"}},
		{mcpOrderCall, "-32020", []string{"Mcp-Method: ping"}},
		{mcpOrderCall, "-32020", []string{"Mcp-Param-Id: 8"}},
		{mcpOrderCall, "_meta", []string{"Mcp-Protocol-Version: 2026-07-28"}},
		{mcpOrderCall, "may not call", []string{"Origin: https://evil.example"}},
		{mcpOrderCall, "may not call", []string{"Origin: https://evil.example", "Host: evil.example"}},
	}
	before := len(home.Audit())
	for _, c := range cases {
		_, answer := mcpPost(t, url+"/mcp", token, c.body, c.headers...)
		textHas(t, answer, c.says)
	}
	lines := home.Audit()[before:]
	for _, line := range lines {
		mcpSame(t, fmt.Sprint(line["decision"], " ", line["user_id"], " ", line["door"]), "deny ana mcp")
	}
	if len(lines) != len(cases) || calls.Load() != 0 {
		t.Errorf("%d refusals left %d lines, and %d reached the service", len(cases), len(lines), calls.Load())
	}

	r := home.WithStdin("[" + mcpOrderCall + "]\r\nnonsense\n" + mcpOrderCall).Run("mcp")
	exitsWith(t, r, 0, "batch", "not one JSON-RPC request", "GET /orders/7")
	if calls.Load() != 1 || strings.Count(r.Stdout, "\n") != 3 {
		t.Errorf("%d calls after %s", calls.Load(), r)
	}
}

func TestMCPInsideRun(t *testing.T) {
	t.Parallel()
	home := mcpHome(t, mcpEcho)
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t__echo","arguments":{"text":"from inside"}}}`
	exitsWith(t, home.WithStdin(call).Run("run", "--", "procura", "mcp"), 0, `"text":"from inside"`)
}

func TestAnMCPSessionCarriesNoAuthority(t *testing.T) {
	t.Parallel()
	home, _ := mcpShop(t)
	url, _ := home.Serve()
	token := mcpToken(home, "ana", "shop:*")
	session := "Mcp-Session-Id: " + mcpHTTP(t, url+"/mcp", token, "2025-11-25").ID()
	_, answer := mcpPost(t, url+"/mcp", mcpToken(home, "bob", "shop:staff"), mcpOrderCall, session)
	textHas(t, answer, "out_of_scope")
	resp, answer := mcpPost(t, url+"/mcp", "", mcpOrderCall, session) //nolint:bodyclose // it is closed
	textHas(t, resp.Status+answer, "401", "invalid_token")

	metadata, err := http.Get(strings.Split(resp.Header.Get("WWW-Authenticate"), `"`)[3])
	if err != nil {
		t.Fatal(err)
	}
	defer metadata.Body.Close()
	text, _ := io.ReadAll(metadata.Body)
	textHas(t, string(text), `"resource":"`+url+`/mcp"`)

	c := mcpStdio(t, home.WithToken(token))
	c.must("shop__order", mcpArgs{"id": 7})
	home.Must("revoke", "--user", "ana")
	p := c.refused(action.GrantRevoked, "shop__order", mcpArgs{"id": 7})
	textHas(t, home.Must("audit", "-n", "1"), p.ActionID, `"tool":"order"`)
}
