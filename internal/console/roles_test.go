package console

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func TestEveryRouteKeepsToItsRoles(t *testing.T) {
	r := newRig(t, Options{})
	members := []string{
		"GET /api/pulse", "GET /api/approvals/{id}", "GET /api/services", "GET /api/grants", "GET /api/log", "GET /api/chart", "GET /api/trajectory",
		"POST /api/approvals/{id}", "DELETE /api/grants/{id}", "POST /api/services/{name}/test",
		"PUT /api/services/{name}/account", "DELETE /api/services/{name}/account",
	}
	for _, rt := range r.routes() {
		request := strings.NewReplacer("{id}", "x", "{name}", "x").Replace(rt.pattern)
		refused := func(token string) bool {
			return strings.Contains(r.send(token, request, "").Body.String(), "does not allow")
		}
		r.want(http.StatusUnauthorized, "", request, "")
		switch {
		case !refused("guest ana") || !refused("member "):
			t.Errorf("%s is open to an unknown role, or to nobody in particular", rt.pattern)
		case !strings.HasPrefix(request, "GET") && !refused("auditor ana"):
			t.Errorf("an auditor may %s", rt.pattern)
		case !slices.Contains(members, rt.pattern) && !refused("member ana"):
			t.Errorf("a member may %s", rt.pattern)
		case refused("admin ana"):
			t.Errorf("an admin may not %s", rt.pattern)
		}
	}
}

func TestAMemberHasOnlyTheirOwn(t *testing.T) {
	r := newRig(t, Options{})
	own := r.grant("company", "ana")
	ownID, ownYes := r.ask(own, "POST /items")
	for _, other := range [][2]string{{"company", "ben"}, {"host:shop", "ana"}} {
		theirs := r.grant(other[0], other[1])
		id, yes := r.ask(theirs, "POST /items")
		for _, path := range []string{"pulse", "grants?user=" + other[1], "log?user=" + other[1], "log?session=" + theirs.Session} {
			if strings.Contains(r.want(200, "member ana", "GET /api/"+path, ""), theirs.Session) {
				t.Errorf("%s shows ana the session of %v", path, other)
			}
			if !strings.Contains(r.want(200, "auditor eve", "GET /api/"+path, ""), theirs.Session) {
				t.Errorf("%s hides the session of %v from an auditor", path, other)
			}
		}
		if got := read[string](r, "member ana", "GET /api/trajectory?session="+theirs.Session); got != "" {
			t.Errorf("ana learns that the session of %v %s", other, got)
		}
		if got := read[tally](r, "member ana", "GET /api/chart?session="+theirs.Session); len(got.Steps) > 0 {
			t.Errorf("ana's chart counts the calls of %v", other)
		}
		r.want(404, "member ana", "GET /api/approvals/"+id, "")
		r.want(404, "member ana", "POST /api/approvals/"+id, yes)
		r.want(404, "member ana", "DELETE /api/grants/"+theirs.Credential, "")
	}
	if got := read[string](r, "member ana", "GET /api/trajectory?session="+own.Session); got != "asked" {
		t.Errorf("her own session's trajectory is %q", got)
	}
	r.want(409, "member ana", "POST /api/approvals/"+ownID, `{"digest":"another","approve":true}`)
	r.want(200, "member ana", "POST /api/approvals/"+ownID, ownYes)
	if p := r.call(own, "POST /items"); p != nil {
		t.Errorf("after her yes: %v", p)
	}
	r.want(200, "member ana", "DELETE /api/grants/"+own.Credential, "")
}

func TestASecondPersonIsNeededEvenByAnAdmin(t *testing.T) {
	r := newRig(t, Options{})
	id, yes := r.ask(r.grant("company", "ana"), "POST /pay")
	for _, token := range []string{"member ana", "admin ana", "auditor ben"} {
		r.want(403, token, "POST /api/approvals/"+id, yes)
	}
	r.want(200, "member ben", "POST /api/approvals/"+id, yes)
}

func TestAMemberConnectsOnlyTheirOwnAccount(t *testing.T) {
	r := newRig(t, Options{})
	const secret = `{"Secret":"anas-own-secret"}`
	r.want(403, "member ana", "PUT /api/services/api/account", secret)
	r.want(403, "member ana", "POST /api/services/api/test", `{"path":"/items"}`)
	r.want(200, "member ana", "PUT /api/services/mail/account", secret)
	r.want(200, "member ana", "POST /api/services/mail/test", `{"path":"/inbox"}`)
	if !read[[]service](r, "member ana", "GET /api/services")[1].Ready || read[[]service](r, "member ben", "GET /api/services")[1].Ready {
		t.Error("want mail to be ready for ana alone")
	}
	for _, path := range []string{"services", "policy", "log"} {
		if strings.Contains(r.want(200, "admin eve", "GET /api/"+path, ""), "anas-own-secret") {
			t.Errorf("%s shows a secret", path)
		}
	}
}

func TestALinkWorksOnce(t *testing.T) {
	links := NewLinks("owner")
	r := newRig(t, Options{Auth: links})
	body := func(life time.Duration) string {
		_, code, _ := strings.Cut(links.New(origin, life), "#code=")
		return `{"code":"` + code + `"}`
	}
	r.want(401, "", "POST /api/sign-in", body(-time.Second))
	r.want(401, "", "POST /api/sign-in", `{"code":""}`)
	fresh := body(time.Hour)
	w := r.send("", "POST /api/sign-in", fresh)
	var reply map[string]string
	must(t, json.Unmarshal(w.Body.Bytes(), &reply))
	if cookie := w.Header().Get("Set-Cookie"); cookie != "" {
		t.Errorf("the sign-in set the cookie %s", cookie)
	}
	r.want(401, "", "POST /api/sign-in", fresh)
	r.want(200, reply["token"], "GET /api/pulse", "")
	r.want(200, reply["token"], "DELETE /api/sign-in", "")
	r.want(401, reply["token"], "GET /api/pulse", "")
}

func TestOnlyItsOwnPageIsAnswered(t *testing.T) {
	r := newRig(t, Options{})
	for _, header := range [][]string{
		{"Host", "rebound.example:7418"}, {"Host", "127.0.0.1:3000"},
		{"Origin", "http://127.0.0.1:3000"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"},
	} {
		if w := r.send("owner o", "POST /api/freeze", "{}", header...); w.Code != http.StatusForbidden {
			t.Errorf("with %v: %d", header, w.Code)
		}
	}
	page := r.send("", "GET /", "", "Sec-Fetch-Site", "cross-site") // a link from a chat
	for _, directive := range []string{"default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"} {
		if page.Code != http.StatusOK || !strings.Contains(page.Header().Get("Content-Security-Policy"), directive) {
			t.Errorf("the page is %d, and its policy lacks %s", page.Code, directive)
		}
	}
}
