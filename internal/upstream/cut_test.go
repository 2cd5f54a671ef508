package upstream

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// The service here answers the cut by ending its reply in good order, and that
// end may be read before the connection is gone.
func TestCutStreamNeverEndsAsWhole(t *testing.T) {
	ca := testenv.NewCA(t)
	service := ca.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	c := NewClient()
	defer c.Close()
	for range 200 {
		ctx, cut := context.WithCancel(t.Context())
		reply, err := c.Do(ctx, Target{URL: service.URL, CA: ca.PEM, Auth: "none"}, "", Request{Method: "GET", Path: "/", Stream: true})
		if err != nil {
			t.Fatal(err)
		}
		go cut()
		if _, err := io.ReadAll(reply.Stream); err == nil {
			t.Fatal("the stream ended without an error")
		}
		reply.Stream.Close()
	}
}
