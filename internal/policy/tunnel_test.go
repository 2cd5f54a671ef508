package policy_test

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
)

func policyOf(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("policy", []byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// chainOf returns grants of everything, the acting agent first.
func chainOf(agents ...string) (chain grant.Chain) {
	for _, agent := range agents {
		chain = append(chain, &grant.Grant{ID: agent, Agent: agent, Expires: time.Now().Add(time.Hour), Services: grant.All(), Scopes: grant.All(), Resources: grant.All()})
	}
	return chain
}

// verdictOn gives allow, ask or the code of the refusal, and the call as it was matched.
func verdictOn(p *policy.Policy, a *action.Action, chain grant.Chain) (string, policy.Call) {
	call, _, problem := p.Match(a, chain, time.Now())
	if problem != nil {
		return string(problem.Code), call
	}
	d := p.Decide(&policy.Input{Call: call, Chain: chain, Now: time.Now()})
	if d.Verdict == action.Deny {
		return string(d.Code), call
	}
	return string(d.Verdict), call
}

const hostsPolicy = `
version: 1
services:
  api: {url: "https://api.example.com"}
agents:
  coder: {scopes: [none], hosts: [registries, "*.example.com", "Docs.example.org:443", "localhost:5432", 10.1.0.0/16, "[fd00::1]:22"]}
  narrow: {scopes: [none], hosts: [www.example.com]}
  wide: {scopes: [none], hosts: ["*"]}
`

func TestTunnelDecisions(t *testing.T) {
	p := policyOf(t, hostsPolicy)
	for _, c := range []struct{ agents, address, want string }{
		{"coder", "www.example.com:443", "allow"},
		{"coder", "a.b.example.com:22", "allow"},
		{"coder", "example.com:443", "ask"},
		{"coder", "badexample.com:443", "ask"},
		{"coder", "www.example.com.other.test:443", "ask"},
		{"coder", "api.example.com:443", "not_listed"},
		{"coder", "docs.example.org:443", "allow"},
		{"coder", "docs.example.org:444", "ask"},
		{"coder", "registries:443", "ask"},
		{"coder", "localhost:5432", "allow"},
		{"coder", "localhost:5433", "blocked"},
		{"coder", "10.1.2.3:80", "allow"},
		{"coder", "10.2.0.1:80", "blocked"},
		{"coder", "[fd00::1]:22", "allow"},
		{"coder", "203.0.113.9:443", "ask"},
		{"wide", "203.0.113.9:443", "allow"},
		{"wide", "169.254.169.254:80", "blocked"},
		{"wide", "0x7f.1:80", "invalid_request"},
		{"wide", "2130706433:80", "invalid_request"},
		{"wide", "[fe80::1%eth0]:80", "invalid_request"},
		{"wide", "API.example.com:443", "invalid_request"},
		{"wide", "a b.test:80", "invalid_request"},
		{"wide", "a.test:0", "invalid_request"},
		{"wide", ":80", "invalid_request"},
		{"stranger", "www.example.com:443", "out_of_scope"},
		{"helper coder", "a.example.com:443", "allow"},
		{"narrow coder", "a.example.com:443", "ask"},
		{"coder narrow", "a.example.com:443", "ask"},
		{"coder narrow", "localhost:5432", "blocked"},
	} {
		if got, _ := verdictOn(p, &action.Action{Tunnel: &action.Tunnel{Address: c.address}}, chainOf(strings.Fields(c.agents)...)); got != c.want {
			t.Errorf("%s to %s: %s, want %s", c.agents, c.address, got, c.want)
		}
	}

	hosted := chainOf("coder")
	hosted[0].Host = "shop"
	for want, c := range map[string]struct {
		action.Tunnel
		chain grant.Chain
	}{
		"policy_never": {action.Tunnel{Address: "other.test:443", Approval: policy.Never}, chainOf("coder")},
		"allow":        {action.Tunnel{Address: "other.test:443", Approval: policy.Never, Profile: true}, chainOf("coder")},
		"blocked":      {action.Tunnel{Address: "127.0.0.1:443", Profile: true}, chainOf("coder")},
		"out_of_scope": {action.Tunnel{Address: "other.test:443"}, hosted},
	} {
		if got, _ := verdictOn(p, &action.Action{Tunnel: &c.Tunnel}, c.chain); got != want {
			t.Errorf("%+v: %s, want %s", c.Tunnel, got, want)
		}
	}
	if got, _ := verdictOn(p, &action.Action{Service: action.Tunnels, Tool: "connect", Args: []byte(`{"profile":true}`)}, chainOf("wide")); got != "unknown_service" {
		t.Errorf("a tunnel called as a tool: %s", got)
	}
}

func TestRegistriesAreOneSet(t *testing.T) {
	text, err := os.ReadFile("registries.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed := 0
	for word := range strings.FieldsSeq(string(text)) {
		if strings.HasSuffix(word, ":443") && policy.ListsHost([]string{policy.Registries}, word) {
			listed++
		}
	}
	if listed < 4 || policy.ListsHost([]string{policy.Registries}, "other.test:443") {
		t.Errorf("the set has %d hosts, or one too many", listed)
	}
}

func TestPrivateAddressesMustBeNamed(t *testing.T) {
	p := policyOf(t, hostsPolicy)
	for want, addresses := range map[bool]string{
		true: "203.0.113.9 2001:db8::1 ::ffff:203.0.113.9 64:ff9b::cb00:7109",
		false: "127.0.0.2 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 " +
			":: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
	} {
		for text := range strings.FieldsSeq(addresses) {
			if got := p.MayDial(chainOf("wide"), netip.MustParseAddr(text), "443"); got != want {
				t.Errorf("%s may be dialled: %t", text, got)
			}
		}
	}
}

func TestMalformedHostsAreRefused(t *testing.T) {
	for _, entry := range []string{"https://example.com", "example.com/path", "a.*.com", "example.com:http", "*example.com", "10.0.0.0/99"} {
		_, err := policy.Parse("policy", []byte(`{version: 1, agents: {a: {scopes: ["*"], hosts: ["`+entry+`"]}}}`), nil)
		if err == nil || !strings.Contains(err.Error(), "is not a host") {
			t.Errorf("%s: %v", entry, err)
		}
	}
}
