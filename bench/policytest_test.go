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
// cases for the shop's policy, each with its own grant, and the red lines of the
// half that is allowed. Those are about 5,500 for 100 users, and 30,000 when no
// two cases share a user.
func BenchmarkPolicyTests(b *testing.B) {
	policy, err := os.ReadFile(filepath.Join(testenv.Root(b), "examples", "shop", "policy.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	for _, users := range []int{100, 5000} {
		b.Run(fmt.Sprintf("10000-cases/%d-users", users), func(b *testing.B) {
			var records, cases strings.Builder
			for order := range 5000 {
				fmt.Fprintf(&records, "  shop GET /orders/%d: {customer_id: user%d, card: {number: '4111'}}\n", order, order%users)
				fmt.Fprintf(&cases, "  - {user: user%d, tool: get_order, args: {order: %d}, expect: allow}\n", order%users, order)
				fmt.Fprintf(&cases, "  - {user: user%d, tool: get_order, args: {order: %d}, expect: deny}\n", (order+1)%users, order)
			}
			home := testenv.Home(b)
			home.WriteFile("policy.yaml", string(policy))
			home.WriteFile("tests/orders.yaml", "records:\n"+records.String()+"cases:\n"+cases.String())
			latency(b, 3, process("procura", func() *exec.Cmd { return home.Command("procura", "test") }))
		})
	}
}
