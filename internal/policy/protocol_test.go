package policy_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/pktline"
	"github.com/procura/procura/internal/policy"
)

const protocolPolicy = `
version: 1
services:
  s:
    url: https://forge.test
    tools:
      list: {request: "GET /git/{path...}", protocol: git}
      send:
        request: POST /git/{path...}
        protocol: git
        ask: args.refs.exists(r, !r.name.startsWith("refs/heads/agent/"))
      always: {request: POST /strict/git-receive-pack, protocol: git, ask: true}
      post: {request: POST /graphql, protocol: graphql, query: "*", when: '!("wipe" in args.fields) && !("secret" in args.selects)'}
      get: {request: GET /graphql, protocol: graphql, mask: [card.number]}
`

// packets frames each line; "" is a flush.
func packets(lines ...string) string {
	var out []byte
	for _, line := range lines {
		if out = pktline.Append(out, []byte(line)); line == "" {
			out = append(out, pktline.Flush...)
		}
	}
	return string(out)
}

func requestTo(method, target, body string, header ...string) *action.Action {
	a := &action.Action{Service: "s", Method: method, Header: http.Header{}, Body: action.NewBody(strings.NewReader(body), -1)}
	a.Path, a.Query, _ = strings.Cut(target, "?")
	if len(header) > 0 {
		a.Header.Set(header[0], header[1])
	}
	return a
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestGitRequests(t *testing.T) {
	p := policyOf(t, protocolPolicy)
	id, long := strings.Repeat("a", 40), strings.Repeat("b", 64)
	free, main := id+" "+id+" refs/heads/agent/x", id+" "+id+" refs/heads/main"
	push := func(body string, header ...string) *action.Action {
		return requestTo("POST", "/git/r/git-receive-pack", body, header...)
	}
	for name, c := range map[string]struct {
		action *action.Action
		want   string
	}{
		"listing for a fetch": {requestTo("GET", "/git/r/info/refs?service=git-upload-pack", ""), "allow read"},
		"listing for a push":  {requestTo("GET", "/git/r/info/refs?service=git-receive-pack", ""), "allow read"},
		"fetch":               {requestTo("POST", "/git/r/git-upload-pack", "any", "Content-Encoding", "gzip"), "allow read"},
		"probe":               {requestTo("POST", "/strict/git-receive-pack", "0000"), "allow read"},
		"free":                {push(packets("shallow "+id, free+"\x00 report-status", "") + "PACK"), "allow write"},
		"SHA-256":             {push(packets(long+" "+long+" refs/heads/agent/x\n", "")), "allow write"},
		"second ref":          {push(packets(free, main, "") + "PACK"), "ask write"},
		"gzipped":             {push(gzipped(packets(main, "")+"PACK"), "Content-Encoding", "gzip"), "ask write"},
		"options":             {push(packets(free+"\x00 push-options", "", "repo.private=false", "") + "PACK"), "ask write"},

		"dumb listing":      {requestTo("GET", "/git/r/info/refs", ""), ""},
		"other file":        {requestTo("GET", "/git/r/HEAD?service=git-upload-pack", ""), ""},
		"other endpoint":    {requestTo("POST", "/git/r/git-upload-archive", "0000"), ""},
		"other encoding":    {push(packets(free, ""), "Content-Encoding", "x-gzip"), ""},
		"empty":             {push(""), ""},
		"no flush":          {push(packets(free)), ""},
		"after a probe":     {push(packets("", main, "")), ""},
		"after the flush":   {push(packets(free, "", main, "")), ""},
		"late capabilities": {push(packets(free, free+"\x00push-options", "")), ""},
		"signed":            {push(packets("push-cert\x00 report-status", main, "")), ""},
		"delimiter":         {push(packets(free) + "0001" + packets(main, "")), ""},
		"dot segment":       {push(packets(free+"/../../main", "")), ""},
		"line break":        {push(packets(free+"\nx", "")), ""},
		"mixed ids":         {push(packets(id+" "+long+" refs/heads/agent/x", "")), ""},
		"too many":          {push(strings.Repeat(packets(free), 12_000) + packets(main, "")), ""},
		"too many, gzipped": {push(gzipped(strings.Repeat(packets(free), 12_000)+packets(main, "")), "Content-Encoding", "gzip"), ""},
	} {
		got, call := verdictOn(p, c.action, chainOf("a"))
		if c.want == "" && got != "invalid_request" || c.want != "" && got+" "+string(call.Effect) != c.want {
			t.Errorf("%s: %s %s", name, got, call.Effect)
		}
	}
}

// Whatever is accepted has one reading, and is left whole for sending.
func FuzzReadPush(f *testing.F) {
	command := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " refs/heads/main"
	f.Add("0000")
	f.Add(packets("shallow "+strings.Repeat("b", 64), command+"\x00 push-options", command+"2\n", "", "option", "") + "PACK")
	f.Fuzz(func(t *testing.T, input string) {
		body := action.NewBody(strings.NewReader(input), -1)
		push, err := policy.ReadPush(body, nil)
		if sent, _ := io.ReadAll(body.Reader()); string(sent) != input {
			t.Fatal("the body changed")
		}
		if err != nil {
			return
		}
		var want []string // as git reads it
		for rest := input; rest[:4] != pktline.Flush; {
			n, _ := strconv.ParseInt(rest[:4], 16, 32)
			line, _, _ := strings.Cut(strings.TrimSuffix(rest[4:n], "\n"), "\x00")
			if rest = rest[n:]; !strings.HasPrefix(line, "shallow ") {
				want = append(want, line)
			}
		}
		var got []string
		for _, ref := range push.Refs {
			got = append(got, ref.Old+" "+ref.New+" "+ref.Name)
		}
		if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Fatalf("read as %q, and git would read %q", got, want)
		}
	})
}

func TestGraphQLRequests(t *testing.T) {
	p := policyOf(t, protocolPolicy)
	post := func(query, more string) *action.Action {
		return requestTo("POST", "/graphql", `{"query":`+strconv.Quote(query)+more+"}")
	}
	const both = "query Q { a } mutation M { b }"
	for name, c := range map[string]struct {
		action *action.Action
		want   string
	}{
		"query":             {post(`{ a(text: "mutation { b }") } # mutation`, `,"variables":null,"operationName":null`), "allow read"},
		"no extensions":     {post("{ a }", `,"extensions":null`), "allow read"},
		"client's name":     {post("{ a }", `,"extensions":{"clientLibrary":{"name":"@apollo/client"}}`), "allow read"},
		"the same by GET":   {requestTo("GET", "/graphql?query=%7Ba%7D&extensions="+url.QueryEscape(`{"clientLibrary":{}}`), ""), "allow read"},
		"mutation":          {post("# query\r mutation { a }", ""), "ask write"},
		"named query":       {post(both, `,"operationName":"Q"`), "allow read"},
		"named mutation":    {post(both, `,"operationName":"M"`), "ask write"},
		"alias":             {post("mutation { harmless: wipe }", ""), "not_permitted write"},
		"fragments":         {post("mutation { ...F } fragment F on M { ...F ... on M { wipe } }", ""), "not_permitted write"},
		"not at the top":    {post("{ a { wipe } }", ""), "allow read"},
		"deep":              {post("{ a { ...F } } fragment F on A { x: secret }", ""), "not_permitted read"},
		"GET":               {requestTo("GET", "/graphql?query="+url.QueryEscape("{x:a{card{number}}}"), ""), "allow read"},
		"by name":           {&action.Action{Service: "s", Tool: "post", Args: []byte(`{"body":{"query":"mutation{a}"}}`)}, "ask write"},
		"claims to be read": {&action.Action{Service: "s", Tool: "post", Args: []byte(`{"body":{"query":"mutation{a}"},"operation":"query"}`)}, "not_listed read"},

		"unnamed of two":           {post(both, ""), ""},
		"same name twice":          {post("query Q { a } mutation Q { b }", `,"operationName":"Q"`), ""},
		"fragment twice":           {post("mutation { ...F } fragment F on M { wipe } fragment F on M { a }", ""), ""},
		"no fragment":              {post("{ ...F }", ""), ""},
		"subscription":             {post("subscription { a }", ""), ""},
		"persisted":                {post("{ a }", `,"extensions":{"persistedQuery":{"sha256Hash":"ab"}}`), ""},
		"persisted by GET":         {requestTo("GET", "/graphql?query=%7Ba%7D&extensions="+url.QueryEscape(`{"persistedQuery":{}}`), ""), ""},
		"other case":               {post("{ a }", `,"Query":"mutation { b }"`), ""},
		"batch":                    {requestTo("POST", "/graphql", `[{"query":"{a}"}]`), ""},
		"no body":                  {requestTo("POST", "/graphql", ""), ""},
		"also in the URL":          {requestTo("POST", "/graphql?query=mutation%7Bb%7D", `{"query":"{a}"}`), ""},
		"mutation by GET":          {requestTo("GET", "/graphql?query=mutation%7Bb%7D", ""), ""},
		"alias for a masked field": {requestTo("GET", "/graphql?query="+url.QueryEscape("{a{x:card{number}}}"), ""), ""},
		"twice by GET":             {requestTo("GET", "/graphql?query=%7Ba%7D&query=mutation%7Bb%7D", ""), ""},
		"too deep":                 {post(strings.Repeat("{a", 50_000)+strings.Repeat("}", 50_000), ""), ""},
	} {
		got, call := verdictOn(p, c.action, chainOf("a"))
		if c.want == "" && got != "invalid_request" || c.want != "" && got+" "+string(call.Effect) != c.want {
			t.Errorf("%s: %s %s", name, got, call.Effect)
		}
	}
}

func TestProtocolsAreDecidedAgainFromTheLog(t *testing.T) {
	then, chain := policyOf(t, protocolPolicy), chainOf("a")
	now := policyOf(t, protocolPolicy+"limits: {rate: 5}")
	id := strings.Repeat("a", 40)
	for _, a := range []*action.Action{
		requestTo("POST", "/git/r/git-receive-pack", packets(id+" "+id+" refs/heads/main", "")),
		requestTo("POST", "/graphql", `{"query":"mutation{a}"}`),
		{Tunnel: &action.Tunnel{Address: "other.test:443"}},
	} {
		_, call := verdictOn(then, a, chain)
		if d, err := now.Again(then, then.Logged(&policy.Input{Call: call, Chain: chain, Now: time.Now()})); err != nil || d.Verdict != action.Ask {
			t.Errorf("%s: %+v, %v", call.Tool, d, err)
		}
	}
}

func TestWebSocketIsAWrite(t *testing.T) {
	p := policyOf(t, `{version: 1, services: {s: {url: "https://s.test", read_only: true, tools: {live: {request: GET /live, response: stream}}}}}`)
	a := requestTo("GET", "/live", "")
	plain, _ := verdictOn(p, a, chainOf("a"))
	a.Upgrade = true
	if socket, _ := verdictOn(p, a, chainOf("a")); plain != "allow" || socket != "read_only" {
		t.Errorf("the GET got %s, and the upgrade %s", plain, socket)
	}
}

// FuzzGraphQL checks that no mutation passes for a read, and nothing else for a write.
func FuzzGraphQL(f *testing.F) {
	p, c := parse(f, withTools("q: {request: POST /q, protocol: graphql}")), chain("ana", "a")
	for _, seed := range []string{"{a{b}}", "mutation M{x:a(b:1){...F}} fragment F on T{c ...F}", "query{a} mutation{b}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, document string) {
		call, _, problem := p.Match(requestTo("POST", "/q", fmt.Sprintf(`{"query":%q}`, document)), c, now)
		reads := call.Effect == action.Read
		if start := strings.TrimLeft(document, " \t\n,"); problem == nil && (reads && strings.HasPrefix(start, "mutation") || !reads && !strings.Contains(start, "mutation")) {
			t.Fatalf("%q is taken for a %s", document, call.Effect)
		}
	})
}
