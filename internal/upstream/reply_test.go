package upstream

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/procura/procura/internal/redact"
)

func TestALargeReplyIsFilteredAndChecked(t *testing.T) {
	start := `{"items":[` + strings.Repeat(`{"id":1,"tags":["a\n"]},`, 20_000) + `"`
	for name, send := range map[string]func(string) http.HandlerFunc{
		"chunked":    func(body string) http.HandlerFunc { return answer(200, body) },
		"with a BOM": func(body string) http.HandlerFunc { return answer(200, "\ufeff"+body) },
		"measured":   func(body string) http.HandlerFunc { return answer(200, body, "Content-Length", fmt.Sprint(len(body))) },
		"gzipped":    func(body string) http.HandlerFunc { return answer(200, gzipped(body), "Content-Encoding", "gzip") },
	} {
		t.Run(name, func(t *testing.T) {
			whole := start + secret + `"]}`
			c, target := serve(t, 1, send(whole))
			if resp := mustDo(t, c, target, get); string(resp.Body) != start+redact.Marker+`"]}` {
				t.Errorf("got %d bytes that end in %s", len(resp.Body), resp.Body[max(0, len(resp.Body)-40):])
			}
			for _, broken := range []string{start + secret, whole + "x", whole + "1", "x" + whole, whole[:300_000] + "\x00" + whole[300_000:]} {
				c, target = serve(t, 1, send(broken))
				_, err := c.Do(t.Context(), target, secret, get)
				wantError(t, err, true, 200, "not with valid JSON")
			}
		})
	}
}
