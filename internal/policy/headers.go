package policy

import (
	"mime"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/procura/procura/internal/action"
)

// reservedHeader reports whether a header carries credentials, or could make
// the service see another request than the one that was checked.
func reservedHeader(name string, s *Service) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch name {
	case "authorization", "cookie", "host", "connection", "keep-alive", "te", "trailer", "upgrade", "expect",
		"transfer-encoding", "content-length", "content-encoding", "accept-encoding", "range", "if-range",
		"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url", "forwarded":
		return true
	}
	return strings.HasPrefix(name, "proxy-") || strings.HasPrefix(name, "x-forwarded-") ||
		strings.EqualFold(strings.ReplaceAll(s.Auth, "_", "-"), "header:"+name)
}

func (r *reader) headers(n *yaml.Node, s *Service) []string {
	var names []string
	for _, item := range items(n) {
		name := http.CanonicalHeaderKey(r.text(item))
		r.header(item, name, s)
		if lower := strings.ToLower(name); lower == "content-type" || strings.HasSuffix(lower, "api-key") || lower == "private-token" || lower == "x-auth-token" {
			r.fail(item, "an agent cannot choose the header %s; use `auth: header:NAME` for a key, or `set` for a fixed value", name)
		}
		names = append(names, name)
	}
	return names
}

func (r *reader) header(n *yaml.Node, name string, s *Service) {
	if !httpguts.ValidHeaderFieldName(name) || strings.Contains(name, "*") {
		r.fail(n, "%s is not the name of a header", quote(name))
	} else if reservedHeader(name, s) {
		r.fail(n, "the gate controls the header %s; remove it", name)
	}
}

// passHeaders returns those of the agent's headers that go on to the service.
func (t *Tool) passHeaders(s *Service, given http.Header) (http.Header, *action.Problem) {
	out := http.Header{}
	for name, texts := range given {
		name = http.CanonicalHeaderKey(name)
		if !t.passes(s, name) {
			continue
		}
		if slices.ContainsFunc(texts, func(v string) bool { return len(v) > maxPath || !httpguts.ValidHeaderFieldValue(v) }) {
			return nil, invalid("the header %s is too long or holds a control character", name)
		}
		out[name] = slices.Clone(texts)
	}
	return out, nil
}

func (t *Tool) passes(s *Service, name string) bool {
	switch name {
	case "Accept", "Accept-Language":
		return true
	case "If-None-Match", "If-Modified-Since": // these let a caller test guesses at masked content
		return len(t.Mask) == 0
	case "If-Match", "If-Unmodified-Since": // as do these, but a write must keep its condition
		return len(t.Mask) == 0 || t.Effect != action.Read
	case "Range", "If-Range": // a part of a reply cannot be masked, nor checked for a secret that it cuts
		return t.Stream && s.Auth == "none"
	case "Content-Type", "Content-Encoding":
		return t.Body == StreamBody
	}
	return slices.Contains(t.Headers, name) || slices.Contains(s.Headers, name)
}

// jsonType returns the media type of a JSON body. A tool that takes any JSON
// keeps a type such as application/merge-patch+json.
func (t *Tool) jsonType(given http.Header) string {
	if t.Body == AnyBody {
		if media, _, err := mime.ParseMediaType(given.Get("Content-Type")); err == nil && strings.HasPrefix(media, "application/") && strings.HasSuffix(media, "+json") {
			return media
		}
	}
	return "application/json"
}
