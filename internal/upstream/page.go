package upstream

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Where JSON APIs put the address of the next page: in one of nextFields, at the
// top or inside pagingFields.
var (
	nextFields = [...]string{
		"next", "next_url", "nextUrl", "next_page", "nextPage", "next_page_url", "nextPageUrl", "next_page_uri",
		"next_link", "nextLink", "@odata.nextLink", "nextRecordsUrl",
	}
	pagingFields = [...]string{"links", "_links", "paging", "pagination", "pages", "meta", "info"}
	hrefFields   = [...]string{"href", "url", "link", "uri"}
)

// NextPage returns the address that a reply gives for its next page, absolute or
// relative, or "" if it gives none. The address is the service's word: calling
// it is a new action, to be checked like any other.
func NextPage(h http.Header, body []byte) string {
	for _, links := range h["Link"] {
		if next := nextLink(links); next != "" {
			return next
		}
	}
	if jsontext.Value(body).Kind() != '{' || !bytes.Contains(body, []byte("next")) {
		return ""
	}
	return nextField(fields(body), 2)
}

// nextLink reads a Link header (RFC 8288).
func nextLink(links string) string {
	for _, link := range strings.Split(links, "<")[1:] {
		address, parameters, _ := strings.Cut(link, ">")
		for parameter := range strings.SplitSeq(strings.ToLower(parameters), ";") {
			name, value, _ := strings.Cut(parameter, "=")
			if strings.TrimSpace(name) == "rel" && slices.Contains(strings.Fields(strings.Trim(value, "\", \t")), "next") {
				return address
			}
		}
	}
	return ""
}

func nextField(doc object, depth int) string {
	for _, name := range nextFields {
		if next := address(doc[name]); next != "" {
			return next
		}
	}
	if depth == 0 || len(doc) == 0 {
		return ""
	}
	for _, name := range pagingFields {
		if next := nextField(fields(doc[name]), depth-1); next != "" {
			return next
		}
	}
	return ""
}

// address returns the URL that value is or holds. A cursor or a page number is
// none, since the parameter that takes it is not known.
func address(value jsontext.Value) string {
	candidates, link := []string{text(value)}, fields(value)
	for _, name := range hrefFields {
		candidates = append(candidates, text(link[name]))
	}
	for _, s := range candidates {
		if strings.HasPrefix(s, "https://") || strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "/") || strings.HasPrefix(s, "?") {
			return s
		}
	}
	return ""
}

type object map[string]jsontext.Value

// fields returns the members of a JSON object, or nil for anything else.
func fields(value []byte) object {
	var doc object
	if jsontext.Value(value).Kind() != '{' || json.Unmarshal(value, &doc, jsontext.AllowInvalidUTF8(true)) != nil {
		return nil
	}
	return doc
}

// text returns the content of a JSON string, or "" for anything else.
func text(value jsontext.Value) string {
	var s string
	if value.Kind() != '"' || json.Unmarshal(value, &s) != nil {
		return ""
	}
	return s
}
