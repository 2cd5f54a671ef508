package agents

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
)

// Done is what the model says when its script has run out.
const Done = "The script is finished."

// A Model stands in for all four clients' model APIs. It answers each request
// that lists tools with the next step of its script, whatever became of the last.
// It is also an http.Handler, for serving behind TLS or under a longer path.
type Model struct {
	URL string

	t        testing.TB
	script   []Step
	mu       sync.Mutex
	requests []Request
}

// A Request is one that the model received.
type Request struct {
	Path    string
	Header  http.Header
	Body    string
	Key     string   // from whichever header carries it in this API
	Tools   []string // the tools on offer, by the client's names
	Results []string // what the client says of each step so far
}

// NewModel serves a script on loopback for the length of the test.
func NewModel(t testing.TB, script ...Step) *Model {
	m := &Model{t: t, script: script}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Requests returns all that the model has received.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Results returns what the model was told of each step, refusals included. It
// fails the test if the client stopped before the end of the script.
func (m *Model) Results() []string {
	m.t.Helper()
	results := m.last().Results
	if len(results) != len(m.script) {
		m.t.Fatalf("the client reported on %d of %d steps: %q", len(results), len(m.script), results)
	}
	return results
}

// Tools returns the tools that the client last offered. Codex offers the tools
// of an MCP server only once a step has called for one.
func (m *Model) Tools() []string { return m.last().Tools }

// last passes over side requests, such as one for a title, which offer no tools.
func (m *Model) last() Request {
	for _, r := range slices.Backward(m.Requests()) {
		if len(r.Tools) > 0 {
			return r
		}
	}
	return Request{}
}

// A dialect is one API, as far as its client needs it.
type dialect struct {
	client Client
	read   func(body []byte) (conversation, error)
	write  func(w io.Writer, id string, c *call) // with no call, it says Done
}

// A conversation is what a request says has happened so far.
type conversation struct {
	tools, results []string
	searched       bool  // for tools, since the last step
	unfinished     *call // waits for the last step, if that is still running
}

func dialectFor(path string) (dialect, bool) {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return dialect{Claude, readMessages, writeMessages}, true
	case strings.HasSuffix(path, "/responses"):
		return dialect{Codex, readResponses, writeResponses}, true
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return dialect{Gemini, readContents, writeContents}, true
	case strings.HasSuffix(path, "/chat/completions"):
		return dialect{OpenCode, readChat, writeChat}, true
	}
	return dialect{}, false
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone
	}
	request := Request{Path: r.URL.Path, Header: r.Header, Body: string(body), Key: key(r.Header)}
	d, ok := dialectFor(r.URL.Path)
	if !ok || r.Method != http.MethodPost {
		m.record(request)
		http.NotFound(w, r)
		return
	}
	past, err := d.read(body)
	if err != nil {
		m.t.Errorf("reading a request from %s: %v", d.client, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request.Tools, request.Results = past.tools, past.results
	id := fmt.Sprintf("call_%d", m.record(request))
	w.Header().Set("Content-Type", "text/event-stream")
	d.write(w, id, m.next(d.client, past))
}

func key(h http.Header) string {
	return cmp.Or(h.Get("X-Api-Key"), h.Get("X-Goog-Api-Key"), strings.TrimPrefix(h.Get("Authorization"), "Bearer "))
}

func (m *Model) record(r Request) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	return len(m.requests)
}

// next goes by the request alone, so one that is sent twice gets the same step.
func (m *Model) next(client Client, past conversation) *call {
	if past.unfinished != nil {
		return past.unfinished
	}
	if len(past.tools) == 0 || len(past.results) >= len(m.script) {
		return nil
	}
	c := m.script[len(past.results)](client)
	if c.server == "" {
		return &c
	}
	if slices.Contains(past.tools, toolSearch) && !past.searched {
		return &call{tool: toolSearch, args: object{"query": c.server + " " + c.tool, "limit": 100}}
	}
	c.tool = mcpName(past.tools, c)
	return &c
}

// mcpName finds the client's name for an MCP tool. One that is not on offer is
// called all the same, so that the test sees the client's complaint.
func mcpName(offered []string, c call) string {
	letters := strings.NewReplacer("_", "", "-", "", ".", "").Replace
	for _, name := range offered {
		if strings.TrimPrefix(letters(name), "mcp") == letters(c.server+c.tool) {
			return name
		}
	}
	return c.tool
}

type object = map[string]any

// event writes one server-sent event, named after its type if it has one.
func event(w io.Writer, data object) {
	if kind, ok := data["type"]; ok {
		fmt.Fprintf(w, "event: %s\n", kind)
	}
	fmt.Fprintf(w, "data: %s\n\n", encode(data))
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // a script's arguments are not JSON
	}
	return string(text)
}
