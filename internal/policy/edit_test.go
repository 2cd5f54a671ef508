package policy_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/policy"
)

func edit(t *testing.T, p *policy.Policy, change func(*policy.Editor) error) *policy.Policy {
	t.Helper()
	next, err := p.Edit(change)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestConnectFromNothing(t *testing.T) {
	p := edit(t, policy.Empty(), func(e *policy.Editor) error {
		e.Set("https://s.example/", "services", "s", "url")
		return errors.Join(e.Allow("s", "GET /items?limit"), e.Allow("s", "get /items?limit,page"), e.Allow("s", "GET /items/{id}"),
			e.Allow("s", "GET /items/id"), e.Allow("s", "GET /repos/*?*"), e.Allow("s", "POST /items"))
	})
	want := `version: 1
services:
  s:
    url: https://s.example/
    tools:
      get_items:
        request: GET /items
        query: [limit, page]
      get_items_id:
        request: GET /items/{id}
      get_items_id_2:
        request: GET /items/id
      get_repos_rest:
        request: GET /repos/{rest...}
        query: '*'
      post_items:
        request: POST /items
        body: '*'
`
	if diff := cmp.Diff(want, string(p.YAML())); diff != "" {
		t.Error(diff)
	}
	if d := p.Decide(input(t, p, chain("ana", "local"), "s", `POST /items {"a":1}`, "")); d.Verdict != "ask" {
		t.Errorf("an allowed write: %+v", d)
	}
	for _, rule := range []string{"/items", "FETCH /items", "GET /a/../b", "GET /items?page=2", "GET https://s.example/items"} {
		if _, err := p.Edit(func(e *policy.Editor) error { return e.Allow("s", rule) }); err == nil {
			t.Errorf("%s was allowed", rule)
		}
	}
}

func TestEditKeepsTheRest(t *testing.T) {
	old := parse(t, shopText(t))
	next := edit(t, old, func(e *policy.Editor) error {
		e.Set("https://shop.example/v2", "services", "shop", "url")
		e.Set("never", "shell", "approval")
		e.Delete("services", "shop", "tools", "my_orders")
		e.Delete("services", "shop", "tools", "start_return", "when", "delivered")
		e.Delete("no", "such", "key")
		return errors.Join(e.Allow("shop", "GET /orders/{id}?expand"), e.Allow("shop", "DELETE /cart"))
	})
	want := []string{
		"~ service shop: url: https://shop.example/api -> https://shop.example/v2",
		"~ shell: approval: dangerous -> never",
		"+ tool shop.delete_cart (DELETE /cart, asks)",
		"~ tool shop.get_order: query.expand: (none) -> string",
		"- tool shop.my_orders (GET /orders)",
		`~ tool shop.start_return: when: own_order: record.customer_id == user.id; delivered: record.status == "delivered" -> own_order: record.customer_id == user.id`,
	}
	if diff := cmp.Diff(want, policy.Diff(old, next)); diff != "" {
		t.Error(diff)
	}
	if text := string(next.YAML()); !strings.HasPrefix(text, "# The shop's assistant.\n") || !strings.Contains(text, "/v2 # fixed\n") {
		t.Errorf("comments are lost:\n%s", text)
	}
}

func TestEditChangesOneUseOfAnAnchor(t *testing.T) {
	old := parse(t, withTools("a: &base {request: GET /a, query: &q [x]}", "b: {<<: *base, request: GET /b}", "c: {request: GET /c, query: *q}"))
	next := edit(t, old, func(e *policy.Editor) error { return e.Allow("s", "GET /a?y") })
	if diff := cmp.Diff([]string{"~ tool s.a: query.y: (none) -> string"}, policy.Diff(old, next)); diff != "" {
		t.Error(diff)
	}
}

func TestInstructions(t *testing.T) {
	p := parse(t, shopText(t))
	text, err := p.Instructions("", func(_ string, t *policy.Tool) bool { return t.Name != "get_order" })
	_, list, _ := strings.Cut(text, "\nService ")
	want := `shop (base URL https://shop.example/api)
  GET /orders  (tool my_orders)
      query: page (string)
  POST /orders/{order}/returns  (tool start_return; needs approval)
      body: item (string, required), reason (string)
`
	if diff := cmp.Diff(want, list); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if _, err := p.Instructions("shpo", nil); err == nil {
		t.Error("an unknown service has instructions")
	}
}
