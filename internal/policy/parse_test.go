package policy_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/procura/procura/internal/policy"
)

func TestParseErrors(t *testing.T) {
	tool := func(keys string) string { return withTools("t: {request: 'POST /t/{id}', " + keys + "}") }
	service := func(keys string) string { return "services:\n  s: {" + keys + "}" }
	bomb := "users:\n  a0: &a0 {x: [1, 1, 1, 1]}\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("  a%d: &a%d {x: [*a%d, *a%[3]d, *a%[3]d]}\n", i, i, i-1)
	}
	for _, c := range [][3]string{
		{"# nothing", "1", "empty"},
		{"version: 2", "1", "upgrade"},
		{"version: 1\nservice: {}", "2", `did you mean "services"`},
		{"version: 1\nversion: 1", "2", "already given on line 1"},
		{"version: 1\n---\nagents: {}", "2", "one YAML document"},
		{"shell:\n\tapproval: never", "2", "indent with spaces"},
		{"shell: {approval: nevr}", "1", `did you mean "never"`},
		{"limits: {approval_life: 10}", "1", "such as 90s"},
		{"users: {ana: {id: bob}}", "1", "comes from the grant"},
		{"agents: {a: {hosts: [x]}}", "1", "needs `scopes`"},
		{"agents: {a: {scopes: ['*:read']}}", "1", "not a pattern"},
		{"roles: {r: {scopes: [], when: 'args.x == 1'}}", "1", "only user and now"},
		{tool("scope: 'orders:read'") + "agents: {a: {scopes: ['order:read']}}", "7", `did you mean "orders:read"`},
		{"```yaml\nversion: 1\n```", "1", "Markdown fence"},
		{"version: 1\nusers:\n\tana: {}", "3", "with a tab"},
		{"version:\u00a01\nusers:\n  ana: {}", "1", "no-break space"},
		{bomb, "1", "aliases"},
		{"users: &a {x: *a}", "1", "aliases"},
		{strings.Repeat("#", 5<<20), "1", "4 MiB"},

		{"services:\n  shell: {url: 'https://a'}", "2", "built-in"},
		{"services:\n  a b: {url: 'https://a'}", "2", "cannot name a service"},
		{service("auth: none"), "2", "needs a `url`"},
		{service("url: 'http://s.example'"), "2", "loopback"},
		{service("url: 'https://u:p@s.example'"), "2", "password"},
		{service("url: 'https://a/x/../y'"), "2", "dot segment"},
		{service("url: 'https://a', auth: baerer"), "2", `did you mean "bearer"`},
		{service("url: 'https://a', auth: oauth"), "2", "token_url"},
		{service("url: 'https://a', auth: oauth, oauth: {token_url: 'http://b'}"), "2", "loopback"},
		{service("url: 'https://a', read_only: "), "2", "true or false"},
		{service("url: 'https://a', headers: [X_Key], auth: 'header:x-key'"), "2", "the gate controls"},

		{withTools("t: {query: [a]}"), "6", "needs a `request`"},
		{withTools("t: {request: GTE /t}"), "6", `did you mean "GET"`},
		{withTools("t: {request: 'GET /{a...}/b'}"), "6", "last segment"},
		{withTools("t: {request: 'GET /{a'}"), "6", "{name}"},
		{withTools("t:", "  request: GET /t", "  query: [a]", "  when: !has(args.a) || true"), "9", "quote"},
		{withTools("t:", "  request: GET /t", "  query: {a: bool}", "  when: ! args.a"), "9", "quotes"},
		{withTools("t:", "  request: GET /t", "  query: {a: bool}", "  when: &w ! args.a"), "9", "quotes"},
		{withTools("t:", "  request: GET /t", "  when: 'false'", "  \u00a0when: 'true'"), "9", "plain spaces"},
		{tool("when: 'args.id\u00a0== \"a\"'"), "6", `at "\u00a0==`},
		{tool("wehn: 'true'"), "6", `did you mean "when"`},
		{tool("when: "), "6", "missing"},
		{tool("query: [id]"), "6", "two arguments"},
		{tool("query: [a], set: {query.a: user.id}"), "6", "two arguments"},
		{tool("query: [a, '*']"), "6", "alone"},
		{tool("body: {a: integer}"), "6", "unknown type"},
		{tool("when: 'usr.id == \"a\"'"), "6", `did you mean "user"`},
		{tool("when: 'args.idd == \"a\"'"), "6", `did you mean "id"`},
		{tool("when: 'has(args.nope)'"), "6", "not declared"},
		{tool("body: {to: {city: string}}, when: 'args.to.cty == \"a\"'"), "6", `did you mean "city"`},
		{tool("when: 'grant.purpos == \"a\"'"), "6", `did you mean "purpose"`},
		{tool("when: 'record.a == 1'"), "6", "has none"},
		{tool("lookup: {who: GET /w}, when: 'record.woh.a == 1'"), "6", `did you mean "who"`},
		{tool("when: 'args.id != 5'"), "6", "types do not fit"},
		{tool("when: args.id"), "6", "must give a bool"},
		{tool("when: 'args.id = 1'"), "6", "not a valid expression"},
		{tool("when: 'args.id.matches(\"(\")'"), "6", "regexp"},
		{tool("when: '[1].all(args, true)'"), "6", "another name"},
		{tool("approver: 1"), "6", "must give a string"},
		{tool("set: {query.format: summary}"), "6", `"'summary'"`},
		{tool("lookup: GET /r, set: {query.a: record.a}"), "6", "before record.a"},
		{tool("set: {header.Authorization: user.id}"), "6", "the gate controls"},
		{tool("headers: [X-HTTP-Method-Override]"), "6", "the gate controls"},
		{tool("lookup: POST /r"), "6", "only reads"},
		{tool("lookup: other GET /r"), "6", "no service"},
		{tool("resource: 'x/{idd}'"), "6", `did you mean "id"`},
		{tool("query: [b], resource: '{id}{b}'"), "6", "between them"},
		{tool("response: stream, mask: [a]"), "6", "cannot be masked"},
		{tool("mask: ['items[*].a']"), "6", "joined by dots"},
		{tool("instead: [tt]"), "6", "no tool"},
	} {
		_, err := policy.Parse("p.yaml", []byte(c[0]), nil)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yaml:"+c[1]+": ") || !strings.Contains(got, c[2]) {
			t.Errorf("%.200s\n got %s\nwant line %s and %q", c[0], got, c[1], c[2])
		}
	}
}

func TestVersion(t *testing.T) {
	src := shopText(t)
	want := parse(t, src).Version
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(src)
	for name, same := range map[string]string{
		"CRLF":           strings.ReplaceAll(src, "\n", "\r\n"),
		"BOM":            "\uFEFF" + src,
		"UTF-16":         utf16,
		"comments":       strings.ReplaceAll(src, "\n", " # note\n\n"),
		"lower case":     strings.ReplaceAll(src, "GET /", "get /"),
		"trailing slash": strings.Replace(src, "/api", "/api/", 1),
		"defaults":       strings.Replace(src, "        ask: true\n", "", 1) + "limits: {max_depth: 4}\n",
		"printed":        string(parse(t, utf16).YAML()),
	} {
		if parse(t, same).Version != want {
			t.Errorf("%s changes the version", name)
		}
	}
	if parse(t, strings.Replace(src, `"delivered"`, `"sent"`, 1)).Version == want {
		t.Error("a changed rule keeps the version")
	}
	if p := policy.Empty(); parse(t, string(p.YAML())).Version != p.Version || p.MaxDepth != 4 || p.ApprovalLife != 10*time.Minute || p.RateLimit != 10_000 {
		t.Errorf("the empty policy is %+v", p)
	}
}

func TestCAIsReadIn(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	files := fstest.MapFS{"ca.pem": {Data: []byte("\uFEFF" + strings.ReplaceAll(cert+key, "\n", "\r\n"))}}
	src := strings.Replace(shopText(t), "    auth:", "    ca: ca.pem # ours\n    auth:", 1)
	p, err := policy.Parse("p.yaml", []byte(src), files.ReadFile)
	if err != nil {
		t.Fatal(err)
	}
	if s, _ := p.Service("shop"); s.CA != cert || bytes.Contains(p.Stored(), []byte("PRIVATE")) {
		t.Errorf("stored %s", p.Stored())
	}
	if text := string(p.YAML()); parse(t, text).Version != p.Version || !strings.Contains(text, "# ours") {
		t.Errorf("printed %s", text)
	}
	if _, err := policy.Parse("p.yaml", []byte(src), fstest.MapFS{}.ReadFile); !strings.HasPrefix(fmt.Sprint(err), "p.yaml:6: ca: ") {
		t.Errorf("a missing file: %v", err)
	}
}

func TestBinding(t *testing.T) {
	binding := func(keys string) string {
		s, _ := parse(t, "services: {s: {"+keys+"}}").Service("s")
		return s.Binding()
	}
	seen := map[string]string{}
	for _, keys := range []string{
		"url: 'https://a'", "url: 'https://b'", "url: 'https://a/v2'", "url: 'https://a', auth: 'query:k'",
		"url: 'https://a', auth: login", "url: 'https://a', auth: login, login: {path: /notes}",
		"url: 'https://a', auth: oauth, oauth: {token_url: 'https://a/t'}", "url: 'https://a', auth: oauth, oauth: {token_url: 'https://b/t'}",
	} {
		if other, ok := seen[binding(keys)]; ok {
			t.Errorf("%s and %s have one binding", keys, other)
		}
		seen[binding(keys)] = keys
	}
	if seen[binding("url: 'https://A/', read_only: true, tools: {t: {request: GET /t}}")] == "" {
		t.Error("a new tool changes the binding")
	}
}

func TestLoadRefusesWhatItCannotRead(t *testing.T) {
	stored := string(parse(t, shopText(t)).Stored())
	for damaged, want := range map[string]string{
		"":           "damaged",
		stored[:700]: "damaged",
		strings.Replace(stored, "policy 1", "policy 2", 1):       "upgrade",
		strings.Replace(stored, `"rate"`, `"newer":1,"rate"`, 1): "damaged",
	} {
		if _, err := policy.Load([]byte(damaged)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: %v", damaged, err)
		}
	}
	p, _ := policy.Load([]byte(strings.Replace(stored, `"when":[`, `"unless":[`, 1)))
	if _, _, problem := p.Match(act("shop", "GET /orders/1"), chain("ana", "a"), now); problem == nil {
		t.Error("a tool with a key that is not understood was matched")
	}
}

func TestReferenceExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(page), "```yaml")[1:]
	if len(blocks) == 0 {
		t.Fatal("the reference has no example")
	}
	for _, block := range blocks {
		src, _, _ := strings.Cut(block, "```")
		if !strings.Contains(src, "version: 1") {
			src = withTools(strings.Split(src, "\n")...)
		}
		parse(t, src)
	}
}

// FuzzParse checks that a policy which is accepted has one meaning: its text,
// as it is printed and after an edit that changes nothing, is the same version.
func FuzzParse(f *testing.F) {
	f.Add(shopText(f))
	f.Add("users: {ana: {manager: }, ben: }")
	f.Add("users: {a: &x {b: [1]}, c: {<<: *x}}\nshell: {free: [\"a b\"]} # !")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := policy.Parse("p.yaml", []byte(text), nil)
		if err != nil {
			return
		}
		if again := parse(t, string(p.YAML())); again.Version != p.Version {
			t.Fatalf("read again: %q", policy.Diff(p, again))
		}
		if edited, err := p.Edit(func(*policy.Editor) error { return nil }); err != nil {
			t.Fatalf("after no edit: %v", err)
		} else if edited.Version != p.Version {
			t.Fatalf("after no edit: %q", policy.Diff(p, edited))
		}
	})
}
