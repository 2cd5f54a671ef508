package policy_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

func matchPolicy(t testing.TB) *policy.Policy {
	return parse(t, withTools(
		`list: {request: "get /items?page", set: {query.customer: user.id}}`,
		`item: {request: "GET /items/{id}", path: {id: int}}`,
		`newest: {request: GET /items/newest}`,
		`find: {request: GET /find, query: {n: int, on: bool, tag: [string]}}`,
		`some: {request: GET /some, query: {id: [int]}, when: "args.id.all(i, i < 5)"}`,
		`files: {request: GET /files/*}`,
		`secret: {request: GET /files/secret, when: "false"}`,
		`package: {request: "GET /npm/{name}", slashes: [name]}`,
		`model: {request: "GET /models/{model}:info"}`,
		`mine: {request: "GET /users/{user}/orders", set: {path.user: user.id}}`,
		`pay: {request: POST /pay, body: {amount: required number, id: int, to: {city: string}, meta: object}, set: {body.by: user.id}}`,
		`any: {request: POST /any, query: "*", body: "*"}`,
		`own: {request: POST /own, query: "*", body: "*", set: {query.customer_id: user.id, body.owner: user.id}}`,
		`ruled: {request: POST /ruled, query: "*", body: "*", when: 'args.query.format != "raw" && args.body.n < 5'}`,
		`pair: {request: GET /pair, query: [a, b], resource: "doc/{a}-{b}", lookup: "GET /docs/{a}?b={b}&u={user.id}"}`,
		`summary: {request: GET /export, query: [month], set: {query.format: "'summary'"}}`,
		`raw: {request: GET /export, query: [month, why], set: {query.format: "'raw'"}}`,
		`upload: {request: PUT /upload, body: stream, response: stream}`,
		`masked: {request: GET /masked, mask: [card], headers: [x-trace], set: {header.x-user: user.id}}`,
	))
}

func TestMatch(t *testing.T) {
	p := matchPolicy(t)
	const invalid, unlisted = string(action.InvalidRequest), string(action.NotListed)
	for _, c := range [][2]string{
		{`GET /items?page=2`, `list /items?customer=ana&page=2`},
		{`get /items/`, `list /items?customer=ana`},
		{`GET /%69tems?page=a%26customer%3Dbob`, `list /items?customer=ana&page=a%26customer%3Dbob`},
		{`call list`, `list /items?customer=ana`},
		{`GET /items?customer=bob`, unlisted},
		{`call list {"customer":"bob"}`, unlisted},
		{`GET /items?limit=1`, unlisted},
		{`GET /items?page=1&page=2`, invalid},
		{`GET /items?page=1;customer=bob`, invalid},
		{`GET /items?page=%ff`, invalid},
		{`GET /items {"page":"1"}`, unlisted},
		{`call list {"page":["1"]}`, invalid},
		{`call list {"page":null}`, invalid},
		{`call list [1]`, invalid},
		{`DELETE /items`, unlisted},
		{`call lisst`, unlisted},

		{`GET /items/newest`, `newest /items/newest`},
		{`GET /items/9007199254740993`, `item /items/9007199254740993`},
		{`GET /items/x`, invalid},
		{`GET /items/1?id=2`, unlisted},
		{`GET /find?n=3&on=true&tag=b&tag=a`, `find /find?n=3&on=true&tag=b&tag=a`},
		{`GET /find?n=1.5`, invalid},
		{`GET /find?on=1`, invalid},
		{`GET /some`, invalid},
		{`call some {"id":[]}`, invalid},

		{`GET /files/a/b%20c;d/`, `files /files/a/b%20c%3Bd/`},
		{`GET /files/secret`, `secret /files/secret`},
		{`GET /files/secret/`, `secret /files/secret`},
		{`GET /files/%73ecret`, `secret /files/secret`},
		{`call files {"rest":"secret"}`, unlisted},
		{`call files {"rest":"/secret"}`, invalid},
		{`call files {"rest":"a?b#c"}`, `files /files/a%3Fb%23c`},
		{`GET /files//secret`, invalid},
		{`GET /files/a%2Fb`, invalid},
		{`GET /files/a%00`, invalid},
		{`GET /npm/@scope%2fname`, `package /npm/@scope%2Fname`},
		{`GET /models/m1:info`, `model /models/m1:info`},
		{`GET /models/a%2Fb:info`, invalid},
		{`GET /models/a%252Fb:info`, invalid},
		{`call model {"model":"a\\b"}`, invalid},
		{`call model {"model":""}`, invalid},
		{`GET /models/m1:delete`, unlisted},
		{`GET /users/me/orders`, `mine /users/ana/orders`},
		{`GET /users/ana/orders`, `mine /users/ana/orders`},
		{`GET /users/bob/orders`, unlisted},

		{`POST /pay {"id":9007199254740993, "amount":1.50,"to":{"city":"\u0041"}}`, `pay /pay {"amount":1.5,"by":"ana","id":9007199254740993,"to":{"city":"A"}}`},
		{`POST /pay {}`, invalid},
		{`POST /pay {"amount":"1"}`, invalid},
		{`POST /pay {"amount":9007199254740993}`, invalid},
		{`POST /pay {"amount":1,"amount":2}`, invalid},
		{`POST /pay {"amount":1,"meta":{"a":1,"a":2}}`, invalid},
		{`POST /pay {"amount":1} {}`, invalid},
		{`POST /pay {"amount":1,"Amount":2}`, unlisted},
		{`POST /pay {"amount":1,"by":"bob"}`, unlisted},
		{`POST /pay {"amount":1,"to":{"zip":"1"}}`, unlisted},

		{`POST /any?b=1&a=2&a=3 {"z":1.10,"a":[]}`, `any /any?a=2&a=3&b=1 {"z":1.10,"a":[]}`},
		{`call any {"query":{"n":1},"body":[1]}`, `any /any?n=1 [1]`},
		{`POST /any`, `any /any`},
		{`POST /any {`, invalid},
		{`POST /any ` + strings.Repeat("[", 200) + strings.Repeat("]", 200), invalid},
		{`POST /any "` + strings.Repeat("x", policy.MaxBody) + `"`, invalid},
		{`POST /any?_method=DELETE`, unlisted},
		{`POST /any {"_method":"DELETE"}`, unlisted},
		{`POST /own?x=1 {"y":2}`, `own /own?customer_id=ana&x=1 {"owner":"ana","y":2}`},
		{`POST /own?Customer_ID=bob`, unlisted},
		{`POST /own?customer_id[]=bob`, unlisted},
		{`POST /own?customer.id=bob`, unlisted},
		{`POST /own?owner=bob`, unlisted},
		{`POST /own {"OWNER":"bob"}`, unlisted},
		{`POST /own [1]`, invalid},
		{`POST /ruled?format=raw&format=raw {"n":1}`, invalid},
		{`POST /ruled?format=csv&Format=raw {"n":1}`, invalid},
		{`POST /ruled?format[]=raw {"n":1}`, invalid},
		{`POST /ruled?format=csv {"N":9}`, invalid},
		{`POST /ruled?format=csv {"n":1,"o":{"k":1,"K":9}}`, invalid},

		{`GET /export?why=audit`, `raw /export?format=raw&why=audit`},
		{`GET /export?month=1`, invalid},
		{`call summary {"month":"1"}`, `summary /export?format=summary&month=1`},
	} {
		call, req, problem := p.Match(act("s", c[0]), chain("ana", "a"), now)
		var got string
		if problem != nil {
			got = string(problem.Code)
		} else {
			got = strings.TrimSpace(fmt.Sprintf("%s %s %s", call.Tool, strings.TrimSuffix(req.Path+"?"+req.Query, "?"), req.Body))
			if len(req.Body) > 0 && call.BodyHash != fmt.Sprintf("%x", sha256.Sum256(req.Body)) {
				t.Errorf("%s: the hash is not that of the body sent", c[0])
			}
		}
		if got != c[1] {
			t.Errorf("%.100s\n got %.100s (%v)\nwant %s", c[0], got, problem, c[1])
		}
	}
}

func TestDotSegments(t *testing.T) {
	p := matchPolicy(t)
	for _, dots := range []string{".", "..", "%2e%2E", ".%2e", "%252e%252e", "%25%32%65.", "..;x", "..%20", "..%2fx", "x%5c..", "%EF%BC%8E%EF%BC%8E"} {
		text, _ := url.PathUnescape(dots)
		for _, line := range []string{"GET /files/" + dots + "/x", "GET /npm/" + dots, fmt.Sprintf(`call package {"name":%q}`, text)} {
			if _, _, problem := p.Match(act("s", line), chain("ana", "a"), now); problem == nil || problem.Code != action.InvalidRequest {
				t.Errorf("%s: %v", line, problem)
			}
		}
	}
}

func TestSetNeverSendsAnEmptyFilter(t *testing.T) {
	p := parse(t, withTools("t: {request: GET /t, set: {query.team: user.team}}"))
	for _, attributes := range []string{`{}`, `{"team":""}`, `{"team":null}`, `{"team":[]}`, `{"team":{}}`} {
		c := chain("ana", "a")
		c[0].User.Attributes = []byte(attributes)
		if _, req, problem := p.Match(act("s", "GET /t"), c, now); problem == nil || problem.Code != action.NotPermitted {
			t.Errorf("%s: %+v, %v", attributes, req, problem)
		}
	}
}

func TestRefusalKeepsWhatIsKnown(t *testing.T) {
	p := parse(t, shopText(t))
	call, _, _ := p.Match(act("shop", "GET /admin"), chain("ana", "a"), now)
	if diff := cmp.Diff(policy.Call{Kind: action.HTTP, Door: "cli", Service: "shop", Resource: "/admin"}, call); diff != "" {
		t.Error(diff)
	}
	_, _, problem := p.Match(act("shpo", "GET /orders"), chain("ana", "a"), now)
	if problem.Code != action.UnknownService || !strings.Contains(problem.Detail, `did you mean "shop"`) {
		t.Error(problem)
	}
}

func TestTemplatesEscape(t *testing.T) {
	p := matchPolicy(t)
	in := input(t, p, chain("ana", "a"), "s", `call pair {"a":"x-y?","b":"1/*:&u=bob"}`, "")
	if want := "doc/x%2Dy%3F-1%2F%2A%3A&u=bob"; in.Call.Resource != want {
		t.Errorf("resource = %s, want %s", in.Call.Resource, want)
	}
	lookups, err := p.Lookups(in)
	if err != nil {
		t.Fatal(err)
	}
	if r := lookups[0].Request; r.Method != "GET" || r.Path != "/docs/x-y%3F" || r.Query != "b=1%2F%2A%3A%26u%3Dbob&u=ana" {
		t.Errorf("lookup = %+v", r)
	}
	if lookups, err := p.Lookups(input(t, p, chain("ana", "a"), "s", `GET /pair?a=x/y&b=1`, "")); err == nil {
		t.Errorf("a slash reached a lookup's path: %+v", lookups)
	}
}

func TestHeaders(t *testing.T) {
	p := matchPolicy(t)
	given := http.Header{}
	for _, name := range strings.Fields("Accept Authorization Cookie Accept-Encoding X-HTTP-Method-Override If-None-Match If-Match Range Content-Type X-Trace X-User") {
		given.Set(name, "v")
	}
	v := []string{"v"}
	for line, want := range map[string]http.Header{
		"GET /items":   {"Accept": v, "If-None-Match": v, "If-Match": v},
		"GET /masked":  {"Accept": v, "X-Trace": v, "X-User": {"ana"}},
		"POST /any {}": {"Accept": v, "If-None-Match": v, "If-Match": v, "Content-Type": {"application/json"}},
		"PUT /upload":  {"Accept": v, "If-None-Match": v, "If-Match": v, "Content-Type": v},
	} {
		a := act("s", line)
		a.Header = given
		if _, req, problem := p.Match(a, chain("ana", "a"), now); problem != nil || !cmp.Equal(req.Header, want) {
			t.Errorf("%s: %+v, %v", line, req, problem)
		}
	}
}

func TestApprovalCoversAStreamedBody(t *testing.T) {
	p, c := matchPolicy(t), chain("ana", "a")
	for size, want := range map[int]action.Verdict{10: action.Ask, policy.MaxBody + 1: action.Deny} {
		a := act("s", "PUT /upload")
		a.Body = action.NewBody(strings.NewReader(strings.Repeat("x", size)), -1)
		call, req, problem := p.Match(a, c, now)
		if problem != nil || !req.Streamed {
			t.Fatalf("%+v, %v", req, problem)
		}
		if d := p.Decide(&policy.Input{Call: call, Chain: c, Now: now}); d.Verdict != want {
			t.Errorf("%d bytes: %+v", size, d)
		}
		if n, _ := io.Copy(io.Discard, a.Body.Reader()); int(n) != size {
			t.Errorf("%d of %d bytes are left to send", n, size)
		}
	}
}

// FuzzMatch checks that a path which is sent has one meaning: it is clean, and
// it matches the same tool with the same arguments again.
func FuzzMatch(f *testing.F) {
	p, c := matchPolicy(f), chain("ana", "a")
	for _, seed := range []string{"/files/a/b", "/files/%2e%2e/items", "/npm/@a%2Fb", "/models/x:info", "/items/1/", "secret", "/files/%25%32%66"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range []*action.Action{
			{Service: "s", Method: "GET", Path: text},
			{Service: "s", Tool: "files", Args: fmt.Appendf(nil, `{"rest":%q}`, text)},
			{Service: "s", Tool: "model", Args: fmt.Appendf(nil, `{"model":%q}`, text)},
		} {
			call, req, problem := p.Match(a, c, now)
			if problem != nil {
				continue
			}
			u, err := url.Parse("https://s.example" + req.Path)
			if err != nil || u.EscapedPath() != req.Path {
				t.Fatalf("%q became %q: %v", text, req.Path, err)
			}
			if call.Tool != "package" && path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") {
				t.Fatalf("%q became %q, which is not clean", text, req.Path)
			}
			again, req2, problem := p.Match(&action.Action{Service: "s", Method: "GET", Path: req.Path}, c, now)
			if problem != nil || !cmp.Equal(again, call) || req2.Path != req.Path {
				t.Fatalf("%q: first %+v, then %+v, %v", text, call, again, problem)
			}
		}
	})
}

func TestAPathMayStartWithAnArgument(t *testing.T) {
	p := parse(t, withTools("fixed: {request: 'GET /users/{id}'}", "open: {request: 'GET /{owner}/{repo}'}", "deep: {request: 'GET /{owner}/a/b'}"))
	for line, want := range map[string]string{"GET /users/1": "fixed", "GET /ana/shop": "open", "GET /users/a/b": "deep"} {
		if got := input(t, p, chain("ana", "a"), "s", line, "").Call.Tool; got != want {
			t.Errorf("%s went to %s, want %s", line, got, want)
		}
	}
}
