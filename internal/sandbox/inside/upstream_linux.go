package inside

import (
	"slices"
	"strings"
)

// A section is a part of git's config, from one header to the next.
type section struct {
	header   string // its whole first line
	body     string
	upstream string // the lines of body that say what a branch tracks, if they are harmless
	rest     string // its other lines
}

// carry applies to the real config the changes of upstreams between two versions of its copy, and reports whether
// there were other changes too.
func carry(real, before, after string) (updated string, more bool) {
	remotes := map[string]bool{".": true} // git's name for the repository itself
	for line := range strings.Lines(real) {
		remotes[subsection(line, "remote")] = true
	}
	was, restBefore := upstreams(before, remotes)
	now, restAfter := upstreams(after, remotes)
	var out strings.Builder
	for _, s := range sections(real, remotes) {
		if was[s.header] == now[s.header] {
			out.WriteString(s.header + s.body)
		} else if s.rest != "" {
			out.WriteString(s.header + s.rest)
		}
	}
	var added []string
	for header, lines := range now {
		if lines != was[header] {
			added = append(added, header+lines)
		}
	}
	slices.Sort(added)
	return out.String() + strings.Join(added, ""), restBefore != restAfter
}

// upstreams returns each branch's upstream by its header, and all else that is set.
func upstreams(config string, remotes map[string]bool) (lines map[string]string, rest string) {
	lines = map[string]string{}
	var others strings.Builder
	for _, s := range sections(config, remotes) {
		if strings.Contains(s.upstream, "\tremote = ") { // the other keys mean nothing without it
			lines[s.header] = s.upstream
		}
		if s.rest != "" {
			others.WriteString(s.header + s.rest)
		}
	}
	return lines, others.String()
}

// sections knows an upstream only as git itself writes it. Any other spelling counts among the rest.
func sections(config string, remotes map[string]bool) (all []section) {
	var header string
	var body, upstream, rest strings.Builder
	for line := range strings.Lines(strings.TrimSuffix(config, "\n") + "\n[") { // the last header ends the last section
		if strings.HasPrefix(strings.TrimSpace(line), "[") {
			all, header = append(all, section{header, body.String(), upstream.String(), rest.String()}), line
			body, upstream, rest = strings.Builder{}, strings.Builder{}, strings.Builder{}
			continue
		}
		if body.WriteString(line); subsection(header, "branch") != "" && isUpstream(line, remotes) {
			upstream.WriteString(line)
		} else {
			rest.WriteString(line)
		}
	}
	return all
}

// isUpstream takes only a remote that the real config names: an address could lead the user's next push anywhere.
func isUpstream(line string, remotes map[string]bool) bool {
	key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " = ")
	if quoted := between(value, `"`, `"`); quoted != "" { // as for a name with # in it
		value = quoted
	}
	return isPlain(value) && (key == "\tremote" && remotes[value] ||
		key == "\tmerge" && strings.HasPrefix(value, "refs/") || key == "\trebase" && value == "true")
}

// subsection returns the NAME of a line that is [kind "NAME"], or "".
func subsection(line, kind string) string { return between(line, "["+kind+` "`, "\"]\n") }

// between returns the plain text between start and end, if s is just those three, or "".
func between(s, start, end string) string {
	s, starts := strings.CutPrefix(s, start)
	if s, ends := strings.CutSuffix(s, end); starts && ends && isPlain(s) {
		return s
	}
	return ""
}

// isPlain reports whether s can neither end its quotes or its line, nor join the next line to it.
func isPlain(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == '"' || r == '\\' })
}
