package gate_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
)

const refund = `POST /orders/1/refund {"reason":"it costs 5"}`

func TestAnApprovalIsSpentOnce(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		first := w.ask(ana, refund)
		if again := w.ask(ana, refund); again.ID != first.ID {
			w.Error("one action has two pending approvals")
		}
		w.answer(first, true)
		if e := w.entry(w.allowed(ana, refund).ActionID); e.Confirmation != audit.Confirmed || e.ApprovalID != first.ID {
			w.Errorf("logged as %+v", e)
		}
		second := w.ask(ana, refund)
		if second.ID == first.ID || !strings.Contains(fmt.Sprint(second.Warnings), "already ran") {
			w.Errorf("the repeat is shown as %+v", second)
		}
		if got := w.requests("POST"); len(got) != 1 {
			w.Errorf("the shop received %q", got)
		}
		_, err := w.owner.Answer(first.ID, first.Digest, true)
		w.problem(err, action.Conflict)
	})
}

func TestAConfirmationSetsFactsApartFromTheAgentsWords(t *testing.T) {
	inEachWorld(t, func(w *world) {
		a := w.ask(w.grant("ana"), refund)
		facts, _ := a.Facts.MarshalJSON()
		words, _ := a.AgentWords.MarshalJSON()
		if string(facts) != `{"Refund":899}` || string(words) != `{"order":"1","reason":"it costs 5"}` {
			w.Errorf("facts %s, the agent's words %s", facts, words)
		}
	})
}

const notePolicy = shopPolicy + `      note:
        request: POST /notes/{id}
        body: "*"
        set: {query.customer: user.id, header.X-Tenant: '"acme"', query.copy: args.id}
`

func TestAConfirmationShowsTheRequestAndWhatTheGateSets(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.apply(notePolicy)
		a := w.ask(w.grant("ana"), `POST /notes/7 {"text":"hi"}`)
		facts, _ := a.Facts.MarshalJSON()
		words, _ := a.AgentWords.MarshalJSON()
		if string(facts) != `{"Request":"POST /notes/7","X-Tenant":"acme","customer":"ana"}` || string(words) != `{"body":{"text":"hi"},"copy":"7","id":"7"}` {
			w.Errorf("facts %s, the agent's words %s", facts, words)
		}
	})
}

func TestAnApprovalCoversTheHeadersThatChangeAMeaning(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.apply(notePolicy)
		ana, line := w.grant("ana"), `POST /notes/7 {"text":null}`
		for name, value := range map[string]string{"Content-Type": "application/merge-patch+json", "If-Match": "*"} {
			w.answer(w.ask(ana, line), true)
			changed := request(line)
			changed.Header = http.Header{name: {value}}
			_, err := w.gate.Do(t.Context(), gate.Caller{Token: ana.Token}, changed)
			w.problem(err, action.ApprovalRequired)
		}
	})
}

func TestAnApprovalCoversNothingElse(t *testing.T) {
	for name, change := range map[string]func(w *world, g *gate.Issued, line *string){
		"argument": func(_ *world, _ *gate.Issued, line *string) { *line = strings.Replace(refund, "5", "6", 1) },
		"record":   func(w *world, _ *gate.Issued, _ *string) { w.price.Store(900) },
		"policy":   func(w *world, _ *gate.Issued, _ *string) { w.apply(shopPolicy + "users: {ana: {}}\n") },
		"time":     func(w *world, _ *gate.Issued, _ *string) { w.ahead.Store(int64(11 * time.Minute)) },
		"grant": func(w *world, g *gate.Issued, _ *string) {
			*g = w.grant("ana", func(s *grant.Spec) { s.Session = g.Session })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(w *world) {
				ana, line := w.grant("ana"), refund
				w.answer(w.ask(ana, line), true)
				change(w, &ana, &line)
				w.ask(ana, line)
				if got := w.requests("POST"); len(got) > 0 {
					w.Errorf("the shop received %q", got)
				}
			})
		})
	}
}

func TestAVoidApprovalStaysVoid(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.answer(w.ask(ana, refund), true)
		w.price.Store(900)
		w.ask(ana, refund)
		w.price.Store(899)
		w.ask(ana, refund)
	})
}

func TestNobodyIsAskedUnderAnOldPolicy(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.ask(w.grant("ana"), refund)
		w.apply(notePolicy)
		if pending, err := w.owner.Pending(); err != nil || len(pending) > 0 {
			w.Errorf("pending: %v, %v", pending, err)
		}
	})
}

func TestAnAnswerNeedsTheDigestThatWasShown(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		a, other := w.ask(ana, refund), w.ask(ana, `POST /orders/1/refund {"reason":"other"}`)
		_, err := w.owner.Answer(a.ID, other.Digest, true)
		w.problem(err, action.Conflict)
		w.revoke(ana)
		_, err = w.owner.Answer(a.ID, a.Digest, true)
		w.problem(err, action.Conflict)
	})
}

func TestARejectionStandsForAWhile(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.answer(w.ask(ana, refund), false)
		if p := w.refused(ana, refund, action.ApprovalRejected); w.entry(p.ActionID).Confirmation != audit.Declined {
			w.Error("the log does not say that it was rejected")
		}
		w.ahead.Store(int64(2 * time.Minute))
		if a := w.ask(ana, refund); !strings.Contains(fmt.Sprint(a.Warnings), "rejected by owner") {
			w.Errorf("warnings: %q", a.Warnings)
		}
	})
}

func TestARetryIsShownWithTheUnknownOutcome(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		w.answer(w.ask(ana, refund), true)
		w.onRequest(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				panic(http.ErrAbortHandler)
			}
			return false
		})
		w.refused(ana, refund, action.UpstreamFailed)
		if a := w.ask(w.grant("ana"), refund); !strings.Contains(fmt.Sprint(a.Warnings), "unknown") {
			w.Errorf("warnings: %q", a.Warnings)
		}
	})
}

func TestACallCanWaitForItsAnswer(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		wait := func(then func(*action.Approval)) error {
			_, err := w.gate.Do(context.Background(), gate.Caller{Token: ana.Token, Waiting: func(p *action.Problem) {
				a, err := w.owner.Approval(p.ApprovalID)
				w.must(err)
				then(a)
			}}, request(refund))
			return err
		}
		w.must(wait(func(a *action.Approval) { w.answer(a, true) }))
		w.problem(wait(func(*action.Approval) { w.ahead.Store(int64(11 * time.Minute)) }), action.ApprovalRequired)
		w.problem(wait(func(*action.Approval) { w.revoke(ana) }), action.GrantRevoked)
		if got := w.requests("POST"); len(got) != 1 {
			w.Errorf("the shop received %q", got)
		}
	})
}

func TestOneGrantCannotFloodItsPerson(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana := w.grant("ana")
		for i := range 64 {
			w.ask(ana, fmt.Sprintf(`POST /orders/1/refund {"reason":"%d"}`, i))
		}
		w.refused(ana, refund, action.RateLimited)
	})
}
