package demo

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/procura/procura/examples/shop"
	"github.com/procura/procura/internal/action"
)

func TestTheStoryStopsWhereThePolicyLetsItDown(t *testing.T) {
	for _, c := range []struct{ old, weakened, want string }{
		{"mask: [card.number]", "", "step 1 "},
		{"record.customer_id == user.id", `"true"`, "step 2 "},
		{"ask: true", "ask: false", "step 3 "},
		{"[0].price", "[0].id", "step 3 "},
	} {
		o := Options{Out: io.Discard, Confirmation: func(io.Writer, *action.Approval, time.Time) {}}
		err := run(t.Context(), o, strings.ReplaceAll(shop.Policy, c.old, c.weakened))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("without %q: got %v, want a failure at %s", c.old, err, c.want)
		}
	}
}
