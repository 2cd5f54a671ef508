package server

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
)

type object = map[string]any

// at follows names, and references on the way, through the OpenAPI file.
func at(doc, node object, names ...string) object {
	for _, name := range names {
		node, _ = node[name].(object)
		if ref, ok := node["$ref"].(string); ok && name != "schema" {
			node = at(doc, doc, strings.Split(ref, "/")[1:]...)
		}
	}
	return node
}

func (r *rig) validate(doc, schema object, body []byte) {
	r.Helper()
	text, err := json.Marshal(object{"allOf": []any{schema}, "$defs": at(doc, doc, "components", "schemas")})
	r.must(err)
	var s jsonschema.Schema
	r.must(s.UnmarshalJSON([]byte(strings.ReplaceAll(string(text), "#/components/schemas/", "#/$defs/"))))
	resolved, err := s.Resolve(nil)
	r.must(err)
	var value any
	r.must(json.Unmarshal(body, &value))
	if err := resolved.Validate(value); err != nil {
		r.Errorf("%s: %v", body, err)
	}
}

// conform sends a request, and holds it and its answer to the operation.
func (r *rig) conform(doc, operation object, token, request string) response {
	r.Helper()
	a := r.send(token, request)
	described := at(doc, operation, "responses", strconv.Itoa(a.StatusCode))
	if described == nil {
		described = at(doc, operation, "responses", "default")
	}
	for name, header := range at(doc, described, "headers") {
		if header.(object)["required"] == true && a.Header.Get(name) == "" {
			r.Errorf("%s: %s lacks the header %s", request, a, name)
		}
	}
	if content := at(doc, described, "content"); len(a.body) > 0 && content["*/*"] == nil && content["text/plain"] == nil {
		r.validate(doc, at(doc, content, a.Header.Get("Content-Type"), "schema"), a.body)
	}
	if schema := at(doc, operation, "requestBody", "content", "application/json", "schema"); schema != nil {
		r.validate(doc, schema, []byte(strings.SplitN(request, " ", 3)[2]))
	}
	return a
}

func TestOpenAPI(t *testing.T) {
	r := newRig(t)
	text, err := os.ReadFile("../../docs/openapi.yaml")
	r.must(err)
	var doc object
	r.must(yaml.Unmarshal(text, &doc))
	operations := map[string]object{}
	for path, item := range at(doc, doc, "paths") {
		for method, operation := range item.(object) {
			if method != "parameters" && operation.(object)["tags"] == nil { // those of sign-in have their own test
				operations[strings.ToUpper(method)+" "+path] = operation.(object)
			}
		}
	}
	served := slices.Sorted(slices.Values(append(r.server.patterns, "GET /api/{service}/{path}")))
	if described := slices.Sorted(maps.Keys(operations)); !slices.Equal(served, described) {
		t.Fatalf("the server has\n%q\nand the file\n%q", served, described)
	}

	key := r.host("site", "bot")
	g := r.mint(key, `{"user":"ana","agent":"bot","session":"s1","purpose":"support"}`)
	child, a := r.delegate(g.Token, `{}`), r.pending(g.Token, refund)
	limits := `"agent":"bot","instance":"i","session":"s1","purpose":"p","services":["shop"],"scopes":["pings"],"resources":["*"],"ttl_seconds":60,"uses":1`
	note := `"type":"proposal","text":"x","data":{"a":1}`
	shell, err := r.owner.Grant(grant.Spec{User: grant.User{ID: "ana"}, Agent: "auditor"}, "")
	r.must(err)
	proposal := `POST /v1/agent/shell/proposals {"door":"hook","tool":"` + action.ToolExec + `","args":{"command":"ls","cwd":"/","class":"free","reason":"reads"}}`
	var advice gate.Advice
	r.must(json.Unmarshal(r.want("200", shell.Token, proposal).body, &advice))
	for _, c := range [][2]string{
		{"GET /v1/agent/shell"}, {"POST /v1/agent/shell/proposals", proposal},
		{"POST /v1/agent/shell/results", fmt.Sprintf(`POST /v1/agent/shell/results {"action_id":%q,"seq":%d,"outcome":"done"}`, advice.ActionID, advice.Seq)},
		{"GET /v1/agent/surroundings"}, {"GET /v1/agent/summary"},
		{"GET /healthz"}, {"GET /readyz"}, {"GET /metrics"}, {"GET /.well-known/jwks.json"}, {"GET /v1/agent/instructions"},
		{"GET /api/{service}/{path}", "GET /api/shop/orders"},
		{"POST /v1/agent/calls", `POST /v1/agent/calls?service=shop&tool=order {"id":"1"}`},
		{"POST /v1/agent/grants", `POST /v1/agent/grants {` + limits + `}`},
		{"POST /v1/agent/revocations", `POST /v1/agent/revocations {"credential_id":"` + child.Credential + `"}`},
		{"POST /v1/agent/requests", `POST /v1/agent/requests {"scopes":["pings"],"services":["shop"],"why":"x"}`},
		{"POST /v1/agent/notes", `POST /v1/agent/notes {` + note + `}`},
		{"POST /v1/grants", `POST /v1/grants {"user":"ana","attributes":{"a":1},` + limits + `}`},
		{"GET /v1/sessions/{id}/approvals", "GET /v1/sessions/s1/approvals"},
		{"GET /v1/approvals/{id}", "GET /v1/approvals/" + a.ID},
		{"POST /v1/approvals/{id}", answerTo(a, "ana", "approve")},
		{"GET /v1/agent/approvals/{id}", "GET /v1/agent/approvals/" + a.ID},
		{"POST /v1/notes", `POST /v1/notes {"session":"s1","user":"ana",` + note + `}`},
		{"DELETE /v1/grants/{id}", "DELETE /v1/grants/" + g.Credential},
		{"DELETE /v1/sessions/{id}", "DELETE /v1/sessions/s1"},
	} {
		operation, request, token := operations[c[0]], cmp.Or(c[1], c[0]), ""
		delete(operations, c[0])
		for _, scheme := range operation["security"].([]any) {
			if token = g.Token; scheme.(object)["hostKey"] != nil {
				token = key
			} else if strings.Contains(request, "/shell/") {
				token = shell.Token
			}
			if got := r.conform(doc, operation, "", request); got.String() != "401 invalid_token" {
				t.Errorf("%s without a token: %s", request, got)
			}
		}
		if got := r.conform(doc, operation, token, request); got.StatusCode >= 300 {
			t.Errorf("%s: %s", request, got.body)
		}
	}
	for route := range operations {
		t.Errorf("%s was not tried", route)
	}
}
