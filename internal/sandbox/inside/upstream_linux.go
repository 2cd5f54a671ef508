package inside

import (
	"slices"
	"strings"
)

// A section is a part of git's config, from one header to the next.
type section struct{ header, body string }

// carry returns what to append to the real config for the upstreams that are new between two versions of its copy,
// and reports whether there were other changes too. Nothing that the user has set is changed or removed.
func carry(real, before, after string) (added string, more bool) {
	remote := defaultRemote(real)
	was, restBefore := upstreams(before, remote)
	now, restAfter := upstreams(after, remote)
	has, _ := upstreams(real, remote)
	var lines []string
	for branch, text := range now {
		if was[branch] != "" || has[branch] != "" {
			continue
		}
		if tracks(real, branch) {
			more = true
		} else {
			lines = append(lines, text)
		}
	}
	slices.Sort(lines)
	if added = strings.Join(lines, ""); added != "" && (!strings.HasSuffix(real, "\n") || strings.HasSuffix(strings.TrimRight(real, "\r\n"), `\`)) {
		added = "\n\n" + added // the last line must not run on into it
	}
	return added, more || restBefore != restAfter
}

// defaultRemote is where git pushes a branch that has no upstream.
func defaultRemote(config string) string {
	var remotes []string
	for line := range strings.Lines(config) {
		if name := subsection(strings.TrimSpace(line)+"\n", "remote"); name != "" {
			remotes = append(remotes, name)
		}
	}
	if len(remotes) == 1 {
		return remotes[0]
	} else if slices.Contains(remotes, "origin") {
		return "origin"
	}
	return ""
}

// upstreams returns the section to add for each branch that tracks its namesake on remote, as git itself writes that,
// and all else that is set. Any other upstream would send the user's next push somewhere new.
func upstreams(config, remote string) (texts map[string]string, rest string) {
	texts = map[string]string{}
	var others strings.Builder
	for _, s := range sections(config) {
		branch := subsection(s.header, "branch")
		lines := "\tremote = " + quote(remote) + "\n\tmerge = " + quote("refs/heads/"+branch) + "\n"
		if strings.Contains(s.body, lines+"\trebase = true\n") { // from branch.autoSetupRebase
			lines += "\trebase = true\n"
		}
		if branch != "" && remote != "" && strings.Contains("\n"+s.body, "\n"+lines) {
			texts[branch], s.body = s.header+lines, strings.Replace(s.body, lines, "", 1)
		}
		if s.body != "" {
			others.WriteString(s.header + s.body)
		}
	}
	return texts, others.String()
}

// tracks reports whether a branch may have an upstream, however that is spelled.
func tracks(config, branch string) bool {
	return slices.ContainsFunc(sections(config), func(s section) bool {
		text := strings.ToLower(s.header + s.body)
		named := strings.Contains(s.header, `"`+branch+`"]`) || strings.Contains(s.header, "."+branch+"]")
		return named && strings.Contains(text, "[branch") && (strings.Contains(text, "remote") || strings.Contains(text, "merge"))
	})
}

func sections(config string) (all []section) {
	var header string
	var body strings.Builder
	for line := range strings.Lines(strings.TrimSuffix(config, "\n") + "\n[") { // the last header ends the last section
		if strings.HasPrefix(strings.TrimSpace(line), "[") {
			all, header = append(all, section{header, body.String()}), line
			body.Reset()
		} else {
			body.WriteString(line)
		}
	}
	return all
}

// quote writes a plain value as git does.
func quote(value string) string {
	if strings.ContainsAny(value, "#;") {
		return `"` + value + `"`
	}
	return value
}

// subsection returns the plain NAME of a line that is [kind "NAME"], or "".
func subsection(line, kind string) string {
	name, starts := strings.CutPrefix(line, "["+kind+` "`)
	if name, ends := strings.CutSuffix(name, "\"]\n"); starts && ends && isPlain(name) {
		return name
	}
	return ""
}

// isPlain reports whether s can neither end its quotes or its line, nor join the next line to it.
func isPlain(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == '"' || r == '\\' })
}
