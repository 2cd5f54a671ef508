package console

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/policy"
)

func (r *rig) edit(old, with string) {
	current, err := r.gate.Store.Policy()
	must(r.t, err)
	next, err := policy.Parse("policy", []byte(strings.Replace(string(current.YAML()), old, with, 1)), nil)
	must(r.t, err)
	_, err = r.owner.Apply(next, true)
	must(r.t, err)
}

func TestNobodyChoosesWhatRunsOnTheGate(t *testing.T) {
	r := newRig(t, Options{})
	r.edit("services:\n", "services:\n  notes:\n    mcp: {command: [notes-server], secrets: [TOKEN]}\n    per_user: true\n")
	const environment = `{"Secret":"{\"values\":{\"OTHER\":\"x\"},\"path\":\"/elsewhere\"}"}`
	r.want(403, "admin eve", "PUT /api/services/new", `{"MCP":{"command":["true"]}}`)
	r.want(403, "admin eve", "PUT /api/services/notes", `{"Credentials":`+environment+`}`)
	r.want(403, "member ana", "PUT /api/services/notes/account", environment)
}

func TestAnAdminConnectsNoAccountForAnother(t *testing.T) {
	r := newRig(t, Options{})
	r.want(403, "admin eve", "PUT /api/services/mail", `{"User":"ana","Credentials":{"Secret":"eves-own-secret"}}`)
}

func TestARefusalShowsAMemberNothingOfTheRecord(t *testing.T) {
	r := newRig(t, Options{})
	r.edit("      add:", `      order: {request: "GET /orders/{id}", lookup: "GET /orders/{id}", when: {own_order: has(record.mine)}, log: {customer: 'has(record.mine) ? "" : "ben"'}}`+"\n      add:")
	if r.call(r.grant("company", "ana"), "GET /orders/7") == nil {
		t.Fatal("the call was allowed")
	}
	hers, all := r.want(200, "member ana", "GET /api/log?decision=deny", ""), r.want(200, "auditor eve", "GET /api/log?decision=deny", "")
	for _, word := range []string{"own_order", "customer"} {
		if strings.Contains(hers, word) || !strings.Contains(all, word) || !strings.Contains(hers, "/orders/7") {
			t.Errorf("want %s for the auditor alone:\n%s\n%s", word, hers, all)
		}
	}
}
