package policy_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

func parseOffers(service string) (*policy.Policy, error) {
	return policy.Parse("p.yaml", []byte("version: 1\nservices:\n  s: {"+service+"}\n"), nil)
}

// callOffer returns the verdict on a call of s.t, or the code that refuses it.
func callOffer(t *testing.T, service, args string) string {
	t.Helper()
	p, err := parseOffers("mcp: {command: [x]}, " + service)
	if err != nil {
		t.Fatal(err)
	}
	in := policy.Input{Now: time.Now()}
	in.Chain = grant.Chain{grant.Root(grant.Spec{User: grant.User{ID: "ana"}, Agent: "bot"}, in.Now)}
	in.Chain[0].Services, in.Chain[0].Scopes = grant.All(), grant.All()
	var problem *action.Problem
	if in.Call, _, problem = p.Match(&action.Action{Service: "s", Tool: "t", Args: []byte(args)}, in.Chain, in.Now); problem != nil {
		return string(problem.Code)
	}
	return string(p.Decide(&in).Verdict)
}

func TestWithinIsNotFooled(t *testing.T) {
	for path, want := range map[string]string{
		"/srv/notes": "ask", "/srv/notes/a": "ask", "/srv/notes/a..b/.c": "ask",
		"/srv/notes/../a": "deny", "/srv/notes/..": "deny", `/srv/notes/..\a`: "deny", "/srv/notes/%2e%2e/a": "deny",
		"/srv/notes2/a": "deny", "srv/notes/a": "deny", "~/a": "deny", "": "deny", "/srv": "deny",
	} {
		if got := callOffer(t, `tools: {t: {when: 'args.path.within("/srv/notes/")'}}`, `{"path":`+strconv.Quote(path)+`}`); got != want {
			t.Errorf("%q: got %s, want %s", path, got, want)
		}
	}
}

func TestAPinGivesArgumentsTheirTypes(t *testing.T) {
	const service = `tools: {t: {effect: read}}, pins: {t: '{"inputSchema":{"type":"object","required":["a"],` +
		`"$defs":{"P":{"type":"object","properties":{"n":{"type":"integer"},"self":{"$ref":"#/$defs/P"}}}},` +
		`"properties":{"a":{"type":"string"},"b":{"anyOf":[{"type":"string"},{"type":"null"}]},"p":{"$ref":"#/$defs/P"},"any":true,` +
		`"grid":{"type":"array","items":{"type":"array"}}}}}'}`
	for args, want := range map[string]string{
		`{"a":"x","b":"y","p":{"n":1,"self":{"n":2}},"any":[1],"grid":[[1]]}`: "allow",
		`{"a":"x","b":null}`:      "allow",
		`{}`:                      "invalid_request",
		`{"a":["x"]}`:             "invalid_request",
		`{"a":"x","b":["y"]}`:     "invalid_request",
		`{"a":"x","p":{"n":"1"}}`: "invalid_request",
		`{"a":"x","p":{"N":1}}`:   "not_listed",
		`{"a":"x","A":"y"}`:       "not_listed",
	} {
		if got := callOffer(t, service, args); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
	if got := callOffer(t, "tools: {t: {when: args.a == 'x'}}", `{"a":"x","A":"y"}`); got != "invalid_request" {
		t.Errorf("two spellings of an undeclared argument: got %s", got)
	}
}

func TestAnMCPServiceIsCheckedWhole(t *testing.T) {
	const local, pin = "mcp: {command: [x]}, ", `, pins: {t: '{"inputSchema":{"properties":{"path":{"type":"string"}}}}'}`
	for service, says := range map[string]string{
		"mcp: {command: x y}":                                 "list of words",
		"mcp: {command: [./x]}":                               "absolute path",
		"mcp: {command: [x], url: 'https://a.example'}":       "either",
		"mcp: {url: 'http://a.example'}":                      "loopback",
		"mcp: {command: [x], read: [notes]}":                  "must start with /",
		"mcp: {command: [x], env: {API_TOKEN: abcdef123456}}": "under `secrets`",
		local + "auth: bearer":                                "are for a url",
		local + "tools: {t: {request: GET /}}":                "unknown key",
		local + "resources: {r: {}}":                          "needs a `uri`",
		local + "tools: {t: {lookup: u}, u: {}}":              "effect: read",
		local + "tools: {t: {lookup: GET /u}}":                "TOOL?name=",
		local + "tools: {t: {when: args.pth == 'a'}}" + pin:   `"path"`,
		local + "tools: {t: {when: args.path == 1}}" + pin:    "types do not fit",
	} {
		if _, err := parseOffers(service); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", service, err, says)
		}
	}
}

func TestASchemaWithNoPropertiesTakesAnyArgument(t *testing.T) {
	for schema, want := range map[string]string{``: "allow", `,"properties":{}`: "not_listed", `,"additionalProperties":false`: "not_listed"} {
		if got := callOffer(t, `tools: {t: {effect: read}}, pins: {t: '{"inputSchema":{"type":"object"`+schema+`}}'}`, `{"a":1}`); got != want {
			t.Errorf("%q: got %s, want %s", schema, got, want)
		}
	}
}

func TestAnOfferCannotBeCalledUnderAnotherResource(t *testing.T) {
	p, err := parseOffers(`mcp: {command: [x]}, tools: {t: {}}, pins: {t: '{"inputSchema":{"additionalProperties":true}}'},` +
		`resources: {pay: {uri: "n://d/pay", when: "false"}, any: {uri: "n://d/{name}"}}`)
	if err != nil {
		t.Fatal(err)
	}
	match := func(tool, args string) (resource string) {
		chain := grant.Chain{grant.Root(grant.Spec{User: grant.User{ID: "ana"}, Agent: "bot"}, time.Now())}
		call, _, _ := p.Match(&action.Action{Service: "s", Tool: tool, Args: []byte(args)}, chain, time.Now())
		return call.Resource
	}
	if got := match("t", `{"path":"/granted"}`); got != "/t" {
		t.Errorf("an argument that the tool does not have made its resource %q", got)
	}
	if other, own := match("resource:any", `{"uri":"n://d/menu"}`), match("resource:any", `{"uri":"n://d/pay"}`); other != "n://d/menu" || own == "n://d/pay" {
		t.Errorf("the template matched %q and %q, want only the first", other, own)
	}
}
