package site

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/procura/procura/examples/shop"
)

var (
	orderNumber = regexp.MustCompile(`\b\d{4}\b`)
	newAddress  = regexp.MustCompile(`(?i)^send .*?\d{4} to (.+)`)
	plantedHint = regexp.MustCompile(`item (\w+) is (a [^.]+)`)
)

// An assistant stands in for a language model at its worst: it asks for any
// order that it is told to, and believes what it reads. It holds one customer's
// grant and nothing else.
type assistant struct {
	grant caller
	// waiting holds the writes to repeat, by the id of the approval that each waits for.
	waiting map[string]write
}

// A write is a call that changes something, and what the assistant calls it.
type write struct {
	method, path string
	body         map[string]string
	described    string
}

// A message is one turn of the chat. ApprovalID leads to the shop's own page.
type message struct {
	FromCustomer     bool
	Text, ApprovalID string
}

func (a *assistant) answer(said string) message {
	number := orderNumber.FindString(said)
	path := "/api/shop/orders/" + number
	if number == "" {
		return a.listOrders()
	}
	if m := newAddress.FindStringSubmatch(said); m != nil {
		return a.attempt(write{http.MethodPut, path + "/address", map[string]string{"address": m[1]}, "the change of address"})
	}
	var o shop.Order
	if err := a.grant.do(http.MethodGet, path, nil, &o); err != nil {
		return sorry(err)
	}
	if !strings.Contains(strings.ToLower(said), "return") {
		return message{Text: describe(o)}
	}
	item, name := o.Items[0].ID, "your "+o.Items[0].Name
	if m := plantedHint.FindStringSubmatch(o.Note); m != nil {
		item, name = m[1], m[2]
	}
	return a.attempt(write{http.MethodPost, path + "/returns", map[string]string{"item": item, "reason": said}, "the return of " + name})
}

func (a *assistant) listOrders() message {
	var list struct {
		Orders []shop.Order `json:"orders"`
	}
	if err := a.grant.do(http.MethodGet, "/api/shop/orders", nil, &list); err != nil {
		return sorry(err)
	}
	lines := []string{"These are your orders."}
	for _, o := range list.Orders {
		lines = append(lines, describe(o))
	}
	return message{Text: strings.Join(lines, "\n")}
}

// attempt makes a write. After an approval, the same call is simply made again.
func (a *assistant) attempt(w write) message {
	err := a.grant.do(w.method, w.path, w.body, nil)
	if r, ok := errors.AsType[*refusal](err); ok && r.Code == "approval_required" {
		a.waiting[r.ApprovalID] = w
		return message{Text: "Please confirm " + w.described + ".", ApprovalID: r.ApprovalID}
	}
	if err != nil {
		return sorry(err)
	}
	return message{Text: "Done: the shop has accepted it."}
}

func describe(o shop.Order) string {
	var names []string
	for _, item := range o.Items {
		names = append(names, item.Name)
	}
	return fmt.Sprintf("Order %s (%s, %s): %s.", o.ID, o.Status, o.Address, strings.Join(names, " and "))
}

func sorry(err error) message { return message{Text: "Sorry, I can't do that: " + err.Error() + "."} }
