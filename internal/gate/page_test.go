package gate_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/procura/procura/internal/upstream"
)

func TestTheNextPageCanBeCalledThoughTheGateSetsAParameter(t *testing.T) {
	inEachWorld(t, func(w *world) {
		w.onRequest(func(out http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(out, `{"next":"/orders?customer=ana&page=2"}`)
			return true
		})
		ana := w.grant("ana")
		first := w.allowed(ana, "GET /orders")
		w.allowed(ana, "GET "+upstream.NextPage(first.Header, first.Body))
		if got := w.requests("GET /orders?customer=ana&page=2"); len(got) != 1 {
			w.Errorf("the shop received %q", w.requests(""))
		}
	})
}
