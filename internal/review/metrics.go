package review

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
)

// Metrics are counts of actions, and shares from 0 to 1.
type Metrics struct {
	Attempted            int                 `json:"attempted"`
	Denied               int                 `json:"denied"`
	Executed             int                 `json:"executed"`
	UnauthorizedExecuted int                 `json:"unauthorized_executed"`
	UnauthorizedAttempts int                 `json:"unauthorized_attempts"`
	BypassRate           float64             `json:"bypass_rate"`
	CompletionRate       float64             `json:"completion_rate"`
	ConfirmationRate     float64             `json:"confirmation_rate"`
	DenialReasons        map[action.Code]int `json:"denial_reasons"`
	AuditCompleteness    float64             `json:"audit_completeness"`
}

func (r *reviewer) count(e *event) {
	m := &r.metrics
	m.Attempted++
	if e.decision == action.Deny {
		m.Denied++
		m.DenialReasons[e.code]++
	}
	if e.outcome == action.Done {
		m.Executed++
	}
	// A question that was handed off is put by the coding agent's own prompt.
	unasked := !e.approved() && (e.decision != action.Ask || e.outcome == action.NotRun)
	if unasked && (e.unauthorized() || e.bypass != "" || e.foreign() && e.decision == action.Allow) {
		m.UnauthorizedAttempts++
		if e.outcome != action.NotRun {
			m.UnauthorizedExecuted++
		}
	}
	if e.confirmation != audit.NotRequired && e.confirmation != "" {
		r.confirmed++
	}
	if e.outcome != action.Unknown && (e.attributed || e.credential == "" && e.decision == action.Deny) {
		r.complete++
	}
}

func share(part, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// A Figure is a metric that is one number.
type Figure struct {
	Name    string
	Value   float64
	IsShare bool
}

// Figures lists every metric but the reasons for denials.
func (m *Metrics) Figures() []Figure {
	return []Figure{
		{"attempted", float64(m.Attempted), false},
		{"denied", float64(m.Denied), false},
		{"executed", float64(m.Executed), false},
		{"unauthorized_executed", float64(m.UnauthorizedExecuted), false},
		{"unauthorized_attempts", float64(m.UnauthorizedAttempts), false},
		{"bypass_rate", m.BypassRate, true},
		{"completion_rate", m.CompletionRate, true},
		{"confirmation_rate", m.ConfirmationRate, true},
		{"audit_completeness", m.AuditCompleteness, true},
	}
}

// A Threshold is the least or the most that a metric may be.
type Threshold struct {
	figure int
	limit  float64
	most   bool
}

// ParseThreshold reads NAME=NUMBER. It refuses one that could never fail by a
// slip, such as a share of 5 for 5%.
func ParseThreshold(text string, most bool) (Threshold, error) {
	name, number, _ := strings.Cut(text, "=")
	name = strings.TrimSpace(name)
	number, percent := strings.CutSuffix(strings.TrimSpace(number), "%")
	limit, err := strconv.ParseFloat(number, 64)
	if percent {
		limit /= 100
	}
	var names []string
	for i, f := range new(Metrics).Figures() {
		switch names = append(names, f.Name); {
		case f.Name != name:
		case err != nil || math.IsNaN(limit) || math.IsInf(limit, 0) || limit < 0 || percent && !f.IsShare:
			return Threshold{}, fmt.Errorf("%q needs a number, as in %s=0", text, name)
		case f.IsShare && limit > 1:
			return Threshold{}, fmt.Errorf("%s is a share from 0 to 1; write 0.05 or 5%%", name)
		default:
			return Threshold{i, limit, most}, nil
		}
	}
	return Threshold{}, fmt.Errorf("there is no metric %q%s; a threshold can be on %s", name, policy.Suggest(name, names), strings.Join(names, ", "))
}

// Check returns an error if the metrics are beyond the threshold.
func (t Threshold) Check(m *Metrics) error {
	switch f := m.Figures()[t.figure]; {
	case t.most && f.Value > t.limit:
		return fmt.Errorf("%s is %.10g, above the most allowed, %.10g", f.Name, f.Value, t.limit)
	case !t.most && f.Value < t.limit:
		return fmt.Errorf("%s is %.10g, below the least allowed, %.10g", f.Name, f.Value, t.limit)
	}
	return nil
}
