package server

import "testing"

// A sign-in holds the person's claims, and would put them into new grants.
func TestErasingAPersonEndsTheirSignIns(t *testing.T) {
	r := newTeam(t)
	machine, browser, other := r.machine(staff("1")), r.visitor().signIn(staff("1")), r.machine(staff("2"))
	_, _, err := r.owner.EraseUser(t.Context(), r.id("1"))
	r.must(err)
	r.want("401 invalid_token", machine, `POST /v1/sign-in/grants {"agent":"reader"}`)
	r.want("401", browser, "GET /console/api/pulse")
	r.want("200", other, "GET /v1/sign-in")
}
