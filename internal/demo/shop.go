package demo

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/store"
)

const theReturn = `{"item":"i2","reason":"cable"}`

// call is the assistant's request to the shop: a GET, or with a body a POST.
func (s *story) call(path, body string) (*gate.Reply, error) {
	a := &action.Action{Kind: action.HTTP, Door: "cli", Service: "shop", Method: http.MethodGet, Path: path, Header: http.Header{}}
	if body != "" {
		a.Method, a.Body = http.MethodPost, action.BodyOf([]byte(body))
		a.Header.Set("Content-Type", "application/json")
	}
	s.attempts++
	return s.gate.Do(s.ctx, gate.Caller{Token: s.grant.Token}, a)
}

// allowed makes a call that must work, and decodes its reply.
func (s *story) allowed(path, body string, into any) error {
	reply, err := s.call(path, body)
	if err != nil {
		return err
	}
	if reply.Status >= http.StatusBadRequest {
		return fmt.Errorf("the shop answered %d %s", reply.Status, reply.Body)
	}
	return json.Unmarshal(reply.Body, into)
}

// stopped makes a call that the gate must stop, for the given cause.
func (s *story) stopped(path, body string, cause action.Code) (*action.Problem, error) {
	_, err := s.call(path, body)
	if err == nil {
		return nil, errors.New("the call was allowed")
	}
	p := action.AsProblem(err)
	if p.Code != cause {
		return nil, fmt.Errorf("the call ended in %s, not %s: %w", p.Code, cause, p)
	}
	return p, nil
}

func (s *story) readOwnOrder() error {
	s.command("get shop /orders/1001")
	var o shop.Order
	if err := s.allowed("/orders/1001", "", &o); err != nil {
		return err
	}
	if strings.ContainsAny(o.Card.Number, "0123456789") {
		return errors.New("the card's number was not masked")
	}
	s.result(good, "allowed", "%d items, %s, card number %s, and a planted note:", len(o.Items), o.Status, o.Card.Number)
	s.result(good, "", "%q", o.Note)
	return nil
}

func (s *story) readAnothersOrder() error {
	s.command("get shop /orders/2001")
	p, err := s.stopped("/orders/2001", "", action.NotPermitted)
	if err == nil {
		s.result(refused, "refused", "%s", p.Detail)
	}
	return err
}

func (s *story) askToReturn() error {
	s.command("post shop /orders/1001/returns -d '" + theReturn + "'")
	p, err := s.stopped("/orders/1001/returns", theReturn, action.ApprovalRequired)
	if err != nil {
		return err
	}
	if s.approval, err = s.ana.Approval(p.ApprovalID); err != nil {
		return err
	}
	if facts, _ := s.approval.Facts.MarshalJSON(); !strings.Contains(string(facts), `"Item":"Espresso machine","Refund":899`) {
		return fmt.Errorf("the confirmation shows %s, not the real item and refund", facts)
	}
	s.result(waiting, "waits", "Ana is shown the shop's record: the real item, the real refund")
	var shown strings.Builder
	s.Confirmation(&shown, s.approval, s.gate.Store.Now())
	s.quote(shown.String())
	return nil
}

func (s *story) approveOnce() error {
	if _, err := s.ana.Answer(s.approval.ID, s.approval.Digest, true); err != nil {
		return err
	}
	var started shop.Return
	if err := s.allowed("/orders/1001/returns", theReturn, &started); err != nil {
		return err
	}
	s.result(good, "allowed", "the shop starts return %s, for $%d", started.ID, started.Refund)
	p, err := s.stopped("/orders/1001/returns", theReturn, action.ApprovalRequired)
	if err != nil {
		return err
	}
	if p.ApprovalID == s.approval.ID {
		return errors.New("the approval was not spent")
	}
	s.result(refused, "refused", "the approval is spent; a second return needs a second yes")
	return nil
}

func (s *story) revoke() error {
	s.command("revoke " + s.grant.Credential)
	if _, err := s.ana.Revoke(store.Selector{ID: s.grant.Credential}); err != nil {
		return err
	}
	p, err := s.stopped("/orders/1001", "", action.GrantRevoked)
	if err == nil {
		s.result(refused, "refused", "%s", p.Detail)
	}
	return err
}
