package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// BenchmarkPolicyTests times `procura test` as a whole process on 10,000 written
// cases for the shop's policy, each with its own user and grant. Half of them are
// allowed, and so bring 30,000 red lines with them.
func BenchmarkPolicyTests(b *testing.B) {
	home := testenv.Home(b)
	policy, err := os.ReadFile(filepath.Join(testenv.Root(b), "examples", "shop", "policy.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	home.WriteFile("policy.yaml", string(policy))
	var records, cases strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&records, "  shop GET /orders/%d: {customer_id: user%[1]d, card: {number: '4111'}}\n", i)
		fmt.Fprintf(&cases, "  - {user: user%d, tool: get_order, args: {order: %[1]d}, expect: allow}\n", i)
		fmt.Fprintf(&cases, "  - {user: other%d, tool: get_order, args: {order: %[1]d}, expect: deny}\n", i)
	}
	home.WriteFile("tests/orders.yaml", "records:\n"+records.String()+"cases:\n"+cases.String())
	for name, flags := range map[string][]string{"with-red-lines": nil, "written-only": {"--no-red-lines"}} {
		b.Run(name, func(b *testing.B) {
			latency(b, 3, process("procura", func() *exec.Cmd { return home.Command("procura", append([]string{"test"}, flags...)...) }))
		})
	}
}
