package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const signInStart = "sign_in:\n  url: https://gate.example\n  issuer: https://id.example/\n  client_id: gate\n"

func TestSignInFaults(t *testing.T) {
	for text, want := range map[string]string{
		signInStart: "needs `allow`",
		signInStart + "  allow: user.id == 'ana'":                                    "a condition over `claims`",
		signInStart + "  allow: size(claims)":                                        "must give a bool",
		signInStart + "  allow: true\n  attributes: {id: preferred_username}":        `sets "id" itself`,
		signInStart + "  allow: true\n  client_secret: x":                            "unknown key",
		signInStart + "  allow: true\n  mcp: {agent: desk}\nagents: {}":              "no agent",
		strings.Replace(signInStart, "https://id", "http://id", 1) + "  allow: true": "plain http",
		"services: {a: {url: 'https://a.example', auth: oauth, oauth: {token_url: 'https://a.example/t', authorize_url: 'https://a.example/a'}}}": "per_user",
	} {
		if _, err := Parse("p.yaml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestTheGatesURLIsItsOrigin(t *testing.T) {
	for written, want := range map[string]string{"https://Gate.example:443/": "https://gate.example", "https://gate.example:80": "https://gate.example:80"} {
		p, err := Parse("p.yaml", []byte(strings.Replace(signInStart, "https://gate.example", written, 1)+"  allow: true"), nil)
		if err != nil {
			t.Fatal(err)
		}
		if p.SignIn.URL != want {
			t.Errorf("%s is read as %s, want %s", written, p.SignIn.URL, want)
		}
	}
}

func TestPersonOf(t *testing.T) {
	p, err := Parse("p.yaml", []byte(signInStart+`  attributes: {roles: groups}
  allow: claims.email_verified
  admin: claims.level > 2
  auditor: '"audit" in claims.groups'
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	for claims, want := range map[string]string{
		`"email_verified":true`:                              "oidc:id.example/7 [member]",
		`"email_verified":true,"groups":["admin","finance"]`: "oidc:id.example/7 [finance member]",
		`"email_verified":true,"level":3`:                    "oidc:id.example/7 [admin]",
		`"email_verified":true,"level":3,"groups":["audit"]`: "oidc:id.example/7 [audit auditor]",
		`"email_verified":false,"level":3`:                   "says no",
		`"email_verified":"true"`:                            "cannot be evaluated",
		`"level":3`:                                          "cannot be evaluated",
	} {
		person, err := p.PersonOf("https://id.example/", []byte(`{"sub":"7",`+claims+"}"), time.Now())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(person.User.ID, " ", person.Roles)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", claims, got, want)
		}
	}
	if lines := Diff(Empty(), p); !slices.Equal(lines, []string{`+ sign_in (https://gate.example, ["openid","profile","email"])`}) {
		t.Errorf("the change shows as %q", lines)
	}
}
