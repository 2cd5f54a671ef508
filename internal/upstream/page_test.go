package upstream

import (
	"net/http"
	"testing"
)

func TestNextPage(t *testing.T) {
	for _, c := range []struct{ link, body, want string }{
		{`</a?page=1>; rel="prev", </a?ids=1,2;x>; rel="next", </a?page=9>; rel="last"`, `{"next":"/b"}`, "/a?ids=1,2;x"},
		{`</a>; title="x"; REL=Next`, ``, "/a"},
		{`</a>; rel="last next"`, ``, "/a"},
		{`</a>; rel="next-archive"; title="next"`, ``, ""},
		{``, `{"count":3,"next":"https:\/\/shop.test\/a?page=2"}`, "https://shop.test/a?page=2"},
		{``, `{"_links":{"next":{"href":"/a"}}}`, "/a"},
		{``, `{"meta":{"pagination":{"next_url":"?page=2"}}}`, "?page=2"},
		{``, `{"@odata.nextLink":"/a"}`, "/a"},
		{``, `{"next":null,"next_page":2,"paging":{"next":"a-cursor"},"items":[{"next":"/a"}]}`, ""},
		{``, `["next"]`, ""},
	} {
		if got := NextPage(http.Header{"Link": {c.link}}, []byte(c.body)); got != c.want {
			t.Errorf("NextPage(%s, %s) = %q, want %q", c.link, c.body, got, c.want)
		}
	}
}
