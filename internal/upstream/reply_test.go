package upstream

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/redact"
)

func TestALargeReplyIsFilteredAndChecked(t *testing.T) {
	start := `["` + strings.Repeat("a", 1<<20)
	c, target := serve(t, 1, answer(200, start+secret+`"]`))
	if body := mustDo(t, c, target, get).Body; string(body) != start+redact.Marker+`"]` {
		t.Errorf("got %d bytes that end in %s", len(body), body[max(0, len(body)-40):])
	}
	c, target = serve(t, 1, answer(200, start+secret))
	_, err := c.Do(t.Context(), target, secret, get)
	wantError(t, err, true, 200, "not with valid JSON")
}
