package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxPath = 8 << 10

// A route is a tool's path, cut into segments. A trailing slash is not part of
// it, so that adding one never reaches a laxer tool.
type route []segment

// A segment is fixed text (prefix alone), or one argument between two texts.
type segment struct {
	prefix, name, suffix string
	rest                 bool
}

func parseRoute(path string) (route, error) {
	if strings.ContainsAny(path, " #*") {
		return nil, errors.New("a path holds no space, `#` or inner `*`; write {name} for one segment, and {name...} or a final /* for the rest")
	}
	texts, err := splitPath(path)
	if err != nil {
		return nil, err
	}
	if n := len(texts); texts[n-1] == "" {
		texts = texts[:n-1]
	}
	r := make(route, len(texts))
	for i, text := range texts {
		seg := &r[i]
		if seg.prefix = text; !strings.ContainsAny(text, "{}") {
			continue
		}
		parts, err := parseTemplate(text)
		if err != nil {
			return nil, err
		}
		if len(parts) != 2 {
			return nil, fmt.Errorf("the segment %s may hold only one {name}", quote(text))
		}
		*seg = segment{parts[0].before, parts[0].name, parts[1].before, parts[0].rest}
		if seg.rest && (seg.prefix != "" || !strings.HasSuffix(path, text) || seg.suffix != "" || i < len(texts)-1) {
			return nil, fmt.Errorf("{%s...} must be the whole last segment", seg.name)
		}
	}
	return r, nil
}

// splitPath returns the unescaped segments of a path; a trailing slash gives an
// empty last one. It refuses what a service might read as another path.
func splitPath(path string) ([]string, error) {
	if len(path) > maxPath {
		return nil, fmt.Errorf("a path may take up to %d bytes", maxPath)
	}
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i, raw := range segments {
		text, err := url.PathUnescape(raw)
		switch {
		case err != nil || strings.ContainsAny(raw, "?#"):
			return nil, errors.New("the path is not escaped properly")
		case text == "" && i < len(segments)-1:
			return nil, errors.New("the path has an empty segment")
		case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
			return nil, errors.New("the path holds a control character or is not UTF-8")
		case hasDotSegment(text):
			return nil, errors.New("the path has a dot segment")
		}
		segments[i] = text
	}
	return segments, nil
}

// loosely returns a segment as the most eager chain of servers would read it:
// unescaped again and again, with look-alikes taken for dots and slashes.
func loosely(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return c == '%' || c == '\\' || c >= utf8.RuneSelf }) {
		return text
	}
	b := make([]byte, 0, len(text))
	for i := range len(text) {
		b = append(b, text[i])
		for n := len(b); n >= 3 && b[n-3] == '%'; n = len(b) {
			c, err := url.PathUnescape(string(b[n-3:]))
			if err != nil {
				break
			}
			b = append(b[:n-3], c...)
		}
	}
	return strings.Map(func(c rune) rune {
		switch c {
		case '\\', '／', '＼':
			return '/'
		case '．', '․', '‥', '﹒':
			return '.'
		}
		return c
	}, string(b))
}

func hasDotSegment(text string) bool {
	for piece := range strings.SplitSeq(loosely(text), "/") {
		if end := strings.IndexAny(piece, ";?#\x00"); end >= 0 {
			piece = piece[:end]
		}
		if strings.Contains(piece, ".") && strings.Trim(piece, ". \t\r\n") == "" {
			return true
		}
	}
	return false
}

func hasSlash(text string) bool { return strings.Contains(loosely(text), "/") }

// matches reports whether the route takes these segments.
func (r route) matches(texts []string) bool {
	for i, seg := range r {
		switch {
		case i == len(texts):
			return false
		case seg.rest:
			return true
		case seg.name == "" && texts[i] != seg.prefix:
			return false
		case seg.name != "" && seg.value(texts[i]) == "":
			return false
		}
	}
	return len(texts) == len(r) || len(texts) == len(r)+1 && texts[len(r)] == ""
}

// value returns what text holds between the prefix and the suffix, or "".
func (s segment) value(text string) string {
	text, starts := strings.CutPrefix(text, s.prefix)
	text, ends := strings.CutSuffix(text, s.suffix)
	if !starts || !ends {
		return ""
	}
	return text
}

// compare orders routes that match one path: the more specific is greater. The
// leftmost segment that differs decides.
func (r route) compare(other route) int {
	for i := range max(len(r), len(other)) {
		if c := cmp.Compare(r.rank(i), other.rank(i)); c != 0 {
			return c
		}
	}
	return 0
}

func (r route) rank(i int) int {
	switch {
	case i >= len(r) || r[i].name == "":
		return math.MaxInt
	case r[i].rest:
		return -1
	}
	return len(r[i].prefix) + len(r[i].suffix)
}

// add lists a tool, also by its path's first segment if that is fixed.
func (s *Service) add(e *toolEntry) {
	s.tools = append(s.tools, e)
	if len(e.route) > 0 && e.route[0].name == "" {
		s.byStart[e.route[0].prefix] = append(s.byStart[e.route[0].prefix], e)
	} else {
		s.anyStart = append(s.anyStart, e)
	}
}

// routesTo returns the most specific tools for a request. There are several
// when tools share a path and differ in their arguments.
func (s *Service) routesTo(method string, texts []string) []*toolEntry {
	var best []*toolEntry
	for _, list := range [...][]*toolEntry{s.byStart[texts[0]], s.anyStart} {
		for _, e := range list {
			if e.method != method || !e.route.matches(texts) {
				continue
			}
			if len(best) == 0 || e.route.compare(best[0].route) > 0 {
				best = append(best[:0], e)
			} else if e.route.compare(best[0].route) == 0 {
				best = append(best, e)
			}
		}
	}
	return best
}

// owns reports whether a rebuilt path leads back to the tool. Otherwise a call
// by name could use a lax tool to reach the path of a strict one.
func (s *Service) owns(t *Tool, path string) bool {
	texts, err := splitPath(path)
	return err == nil && slices.ContainsFunc(s.routesTo(t.Method, texts), func(e *toolEntry) bool { return e.name == t.Name })
}
