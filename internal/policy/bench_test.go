package policy_test

import (
	"fmt"
	"testing"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// BenchmarkLoad is what one command pays: load, match and decide by one rule.
func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{1, 1000} {
		tools := make([]string, n)
		for i := range tools {
			tools[i] = fmt.Sprintf(`t%d: {request: "GET /t%d/{id}", lookup: "GET /r/{id}", when: record.customer_id == user.id}`, i, i)
		}
		stored, c := parse(b, withTools(tools...)).Stored(), chain("ana", "a")
		b.Run(fmt.Sprintf("tools=%d", n), func(b *testing.B) {
			for b.Loop() {
				p, _ := policy.Load(stored)
				if d := p.Decide(input(b, p, c, "s", "GET /t0/1", anasOrder)); d.Verdict != action.Allow {
					b.Fatal(d)
				}
			}
		})
	}
}

// BenchmarkCall is what the server pays for each call.
func BenchmarkCall(b *testing.B) {
	p, c := parse(b, shopText(b)), chain("ana", "shop-assistant")
	for name, line := range map[string]string{"set": "GET /orders?page=1", "rule": "GET /orders/1", "confirmation": `POST /orders/1/returns {"item":"i2"}`} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				in := input(b, p, c, "shop", line, anasOrder)
				if _, ok := p.Permits(in); !ok || p.Decide(in).Verdict == action.Deny || p.Logged(in).Withheld != nil {
					b.Fatal("refused")
				}
			}
		})
	}
}
