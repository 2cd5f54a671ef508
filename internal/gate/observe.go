package gate

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/procura/procura/internal/action"
)

// Decided is what monitoring may know of an attempt. No caller chooses its text.
type Decided struct {
	Kind    action.Kind
	Verdict action.Verdict
	Code    action.Code
	// Took is the time of steps 1 to 6, without any wait for a person.
	Took time.Duration
}

// observe reports an attempt that was settled, or that err kept from being so.
func (g *Gate) observe(t *attempt, begun time.Time, err error) {
	if g.OnDecision == nil || errors.Is(err, errStale) || errors.Is(err, errPreviewed) {
		return
	}
	d := Decided{Kind: t.action.Kind, Verdict: t.decision.Verdict, Code: t.decision.Code, Took: time.Since(begun)}
	if err != nil {
		d.Verdict, d.Code = action.Deny, action.Unavailable
	}
	g.OnDecision(d)
}

func (t *attempt) trace() action.Trace {
	return action.ParseTrace(cmp.Or(t.action.Header.Get("Traceparent"), t.caller.Traceparent))
}

// traced returns a request's headers with the caller's trace, if it has one.
// Tracestate is free text, and passes only where the policy lists it.
func (t *attempt) traced(h http.Header) http.Header {
	trace := t.trace()
	if trace.ID == "" {
		return h
	}
	traced := http.Header{"Traceparent": {trace.Child()}}
	maps.Copy(traced, h)
	return traced
}
