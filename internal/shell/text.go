package shell

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// Expanded words are plain strings in which these control bytes stand for what
// only the running shell will know.
const (
	// Holes: text that comes from a variable or from a program's output.
	unknown = "\x01" // anything, within one word
	spread  = "\x02" // anything, in any number of words
	number  = "\x03" // digits
	token   = "\x04" // a hash, branch or user name: never a flag
	summary = "\x05" // a token, a space, and then anything, as git log --oneline prints

	// Wildcards: names of files.
	star        = "\x06" // an unquoted *
	question    = "\x0e" // an unquoted ?
	bracket     = "\x0f" // an unquoted [
	deep        = "\x10" // a whole segment: any folders, as find walks them
	deepVisible = "\x11" // the same without hidden names, as rg walks them

	opaque    = unknown + spread + summary
	holes     = opaque + number + token
	wildcards = star + question + bracket + deep + deepVisible
	markers   = holes + wildcards
)

func hasHole(s string) bool  { return strings.ContainsAny(s, holes) }
func isOpaque(s string) bool { return strings.ContainsAny(s, opaque) }
func isWild(s string) bool   { return strings.ContainsAny(s, wildcards) }
func isMarked(s string) bool { return strings.ContainsAny(s, markers) }
func isFlag(s string) bool   { return len(s) > 1 && s[0] == '-' }

// isCount reports whether a flag is a number, as in "head -5".
func isCount(flag string) bool { return strings.Trim(flag[1:], "0123456789"+number) == "" }

// mayBeFlag reports whether a word could turn out to be, or to hold, a flag.
func mayBeFlag(s string) bool {
	rest := strings.TrimLeft(s, number+token) // which may be empty
	return strings.Contains(s, spread) || strings.HasPrefix(rest, unknown) || rest != s && isFlag(rest)
}

func orUnknown(s string) string {
	if s == "" {
		return unknown
	}
	return s
}

// translate replaces each byte of from with the string at the same index.
func translate(s, from string, to ...string) string {
	if !strings.ContainsAny(s, from) {
		return s
	}
	var b strings.Builder
	for i := range len(s) {
		if j := strings.IndexByte(from, s[i]); j >= 0 {
			b.WriteString(to[min(j, len(to)-1)])
		} else {
			b.WriteByte(s[i])
		}
	}
	return b.String()
}

// unmarked keeps input from forging a marker.
func unmarked(s string) string { return translate(s, markers, unknown) }

// globbed gives *, ? and [ their meaning as wildcards.
func globbed(s string) string { return translate(s, "*?[", star, question, bracket) }

// literal spells a word as a person would write it.
func literal(s string) string { return translate(s, wildcards+holes, "*", "?", "[", "**", "**", "…") }

// matchName reports whether a pattern for one segment could match a name. It
// errs towards yes: it ignores case, and reads from the first [ to the last ]
// as anything, unless that is one plain set such as [ch].
func matchName(pattern, name string) bool {
	if !isMarked(pattern) {
		return strings.EqualFold(pattern, name)
	}
	if pattern == number && !strings.ContainsAny(name, "0123456789") {
		return false
	}
	if i, j := strings.Index(pattern, bracket), strings.LastIndex(pattern, "]"); i >= 0 && j > i {
		if set := strings.Replace(pattern[i+1:j], "0-9", "0123456789", 1); len(set) <= 16 && isName(set) {
			return strings.ContainsFunc(set, func(r rune) bool { return matchName(pattern[:i]+string(r)+pattern[j+1:], name) })
		}
		pattern = pattern[:i] + star + pattern[j+1:]
	}
	pattern = translate(pattern, `\*?[`+question+bracket+markers, `\\`, `\*`, `\?`, `\[`, "?", `\[`, "*")
	ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name)) // the pattern is escaped, so valid
	return ok
}

// matchGlob is matchName with the shell's rule that a wildcard skips a leading dot.
func matchGlob(pattern, name string) bool {
	return (!strings.HasPrefix(name, ".") || strings.HasPrefix(pattern, ".")) && matchName(pattern, name)
}

// union returns the values of a and then those of b that are new.
func union(a, b []string) []string {
	a = slices.Clip(a)
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(a, s)
		}
	}
	return a
}

func mapped(values []string, f func(string) string) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = f(v)
	}
	return out
}

// oneOf reports whether s is among the space-separated words.
func oneOf(s, words string) bool {
	for word := range strings.FieldsSeq(words) {
		if word == s {
			return true
		}
	}
	return false
}

func isName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// identifier returns the letters, digits and underscores at the start of s.
func identifier(s string) string {
	n := 0
	for n < len(s) && isName(s[n:n+1]) {
		n++
	}
	return s[:n]
}

// matchStars matches a pattern whose only wildcard is *. It runs for each file
// that a recursive search could reach, where path.Match would dominate.
func matchStars(pattern, name string) bool {
	// Every file of a project meets dozens of patterns, and nearly always differs at one end.
	if pattern != "" && name != "" {
		if first, last := pattern[0], pattern[len(pattern)-1]; first != '*' && first != name[0] || last != '*' && last != name[len(name)-1] {
			return false
		}
	}
	head, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return head == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok && strings.Contains(pattern, "*") {
		head, pattern, _ = strings.Cut(pattern, "*")
		_, name, ok = strings.Cut(name, head)
	}
	return ok && strings.HasSuffix(name, pattern)
}

// identifiers returns the runs of letters, digits and underscores in s.
func identifiers(s string) iter.Seq[string] {
	return strings.FieldsFuncSeq(s, func(r rune) bool { return !isName(string(r)) })
}
