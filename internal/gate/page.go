package gate

import (
	"net/url"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/upstream"
)

// linkNextPage names a reply's next page without the parameters that the gate
// sets. Services repeat them in their links, and a call that passes one is refused.
func linkNextPage(r *upstream.Response, tool *policy.Tool) {
	for _, s := range tool.Set {
		if s.In != policy.InQuery {
			continue
		}
		next, err := url.Parse(upstream.NextPage(r.Header, r.Body))
		if err != nil {
			return
		}
		if query := next.Query(); query.Has(s.Name) {
			query.Del(s.Name)
			next.RawQuery = query.Encode()
			r.Header.Set("Link", "<"+next.String()+`>; rel="next"`)
		}
	}
}
