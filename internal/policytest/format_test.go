package policytest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

func TestAFileReadsBackAsItWasWritten(t *testing.T) {
	want := &File{
		Records: Records{"shop GET /orders/1": map[string]any{"id": int64(1<<53 + 1), "zip": "007", "paid": true, "total": 1.5}},
		Cases: []Case{{
			Name: "own order",
			Given: Given{
				User: "ana", Link: Link{Agent: "assistant", TTL: time.Hour}, Via: []Link{{Agent: "sub", Scopes: []string{"orders:*"}}},
				At: time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC), Tool: "shop.get_order", Args: map[string]any{"order": "1"},
			},
			Want:  Want{Expect: action.Allow},
			Pairs: []Pair{{Given: Given{User: "ben"}, Want: Want{Rule: "own"}}},
		}},
	}
	text, err := want.YAML()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Parse("f.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmp.Comparer(func(_, _ policy.SourceLine) bool { return true })); diff != "" {
		t.Errorf("%s\n%s", diff, text)
	}
}

func TestALeadingMarkIsNotSilentlyDropped(t *testing.T) {
	for _, text := range []string{"cases: [{command: ! make }]", "cases: [{args: {a: !important x}}]"} {
		if _, err := Parse("f.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), "in quotes") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
