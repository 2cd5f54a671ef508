package policy_test

import (
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

func TestAnExceptionHoldsForExactlyThoseArguments(t *testing.T) {
	const server = "version: 1\nservices:\n  s:\n    mcp: {url: https://s.example}\n    prompts:\n      plan: {when: user.id == 'ben'}\n"
	pay := withTools("pay: {request: POST /pay, ask: false, when: user.id == 'ben', body: {amount: int, now: bool, tags: [string], to: string}}")
	for _, c := range []struct {
		text, refused string
		stillRefused  []string
	}{
		{pay, `POST /pay {"amount":5,"now":true,"tags":["a"]}`, []string{
			`POST /pay {"amount":6,"now":true,"tags":["a"]}`, `POST /pay {"amount":5,"now":true,"tags":["a"],"to":"eve"}`, `POST /pay {}`,
		}},
		{server, `call prompt:plan {}`, []string{`call prompt:plan {"topic":"x"}`}},
	} {
		verdict := func(p *policy.Policy, user, line string) action.Verdict {
			return p.Decide(input(t, p, chain(user, "a"), "s", line, "")).Verdict
		}
		p := parse(t, c.text)
		in := input(t, p, chain("ana", "a"), "s", c.refused, "")
		next := edit(t, p, func(e *policy.Editor) error {
			_, err := e.Exception(p, in, p.Decide(in))
			return err
		})
		if verdict(next, "ana", c.refused) != action.Allow || verdict(next, "cai", c.refused) != action.Deny {
			t.Errorf("%s is not allowed for ana alone under\n%s", c.refused, next.YAML())
		}
		for _, line := range c.stillRefused {
			if verdict(next, "ana", line) != action.Deny || verdict(next, "ben", line) != action.Allow {
				t.Errorf("%s is decided otherwise under\n%s", line, next.YAML())
			}
		}
	}
}
