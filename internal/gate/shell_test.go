package gate_test

import (
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/store"
)

func listing() *gate.Proposal {
	return &gate.Proposal{Door: "hook", Tool: action.ToolExec, Args: gate.Place{Dir: "/project"}.Command("ls", policy.Shell{})}
}

func TestOnlyACommandIsApprovedOnTheCallersTerminal(t *testing.T) {
	w := newWorld(t, store.Options{Dir: t.TempDir()})
	caller := gate.Caller{Token: w.grant("ana").Token, Prompt: func(string) gate.Answer { return gate.Yes }}
	_, err := w.gate.Do(t.Context(), caller, request(refund))
	w.problem(err, action.ApprovalRequired)

	write := gate.Place{Dir: "/project"}.Files([]string{"a.txt"}, true, policy.Shell{})
	_, err = w.gate.Advise(t.Context(), caller, &gate.Proposal{Door: "hook", Tool: action.ToolWrite, Args: write})
	w.problem(err, action.ApprovalRequired)
}

func TestAClassFromOtherListsIsRefused(t *testing.T) {
	w := newWorld(t, store.Options{Dir: t.TempDir()})
	p := listing()
	p.Args = gate.Place{Dir: "/project"}.Command("deploy", policy.Shell{Free: []string{"deploy"}})
	_, err := w.gate.Advise(t.Context(), gate.Caller{Token: w.grant("ana").Token}, p)
	w.problem(err, action.InvalidRequest)
}

func TestAGrantMustCoverEveryFile(t *testing.T) {
	w := newWorld(t, store.Options{Dir: t.TempDir()})
	p := &gate.Proposal{Door: "hook", Tool: action.ToolRead, Args: action.ShellArgs{Class: "free", Files: []string{"/project/a", "/other/b"}}}
	narrow := w.grant("ana", func(s *grant.Spec) { s.Resources = []string{"/project/*"} })
	_, err := w.gate.Advise(t.Context(), gate.Caller{Token: narrow.Token}, p)
	w.problem(err, action.OutOfScope)
}

func TestOnlyItsCallerReportsOnAHandedOffAction(t *testing.T) {
	inEachWorld(t, func(w *world) {
		ana, ben := gate.Caller{Token: w.grant("ana").Token}, gate.Caller{Token: w.grant("ben").Token}
		advice, err := w.gate.Advise(w.Context(), ana, listing())
		w.must(err)
		result := &gate.Result{ActionID: advice.ActionID, Seq: advice.Seq, Outcome: action.Done}
		w.problem(w.gate.Report(w.Context(), ben, result), action.NotFound)
		w.must(w.gate.Report(w.Context(), ana, result))

		sent, err := w.gate.Do(w.Context(), ana, request("POST /ping"))
		w.must(err)
		denial := &gate.Result{ActionID: sent.ActionID, Seq: w.entry(sent.ActionID).Seq, Outcome: action.NotRun}
		w.problem(w.gate.Report(w.Context(), ana, denial), action.NotFound)
	})
}
