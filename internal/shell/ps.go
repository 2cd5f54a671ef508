package shell

import (
	"slices"
	"strings"
)

// showsEnvironments reports whether ps may print the environments of processes.
func showsEnvironments(v *invocation) bool {
	column := func(list string) bool { return isOpaque(list) || strings.Contains(strings.ToLower(list), "env") }
	isValue := false
	for _, word := range v.operands {
		flags := bsdFlags(word)
		if column(word) || !isValue && strings.ContainsAny(flags, "eE") {
			return true
		}
		isValue = !isValue && flags == word && (strings.HasSuffix(word, "o") || strings.HasSuffix(word, "U"))
	}
	// Linux's ps reads flags that make no sense again in BSD syntax; macOS's -C takes no value.
	users := mapped(v.values("-u"), bsdFlags)
	again := v.uses("-x -v -r -h -k -n -S -W -X") || slices.ContainsFunc(users, func(w string) bool { return strings.HasPrefix(w, "x") })
	return again && v.uses("-e") || slices.ContainsFunc(v.values("-o -O --format"), column) ||
		slices.ContainsFunc(users, func(w string) bool { return strings.Contains(w, "e") && !strings.Contains(w, "s") }) ||
		strings.Contains(strings.Join(v.values("-C"), ""), "E")
}

// bsdFlags returns the flags that a word with no dash holds, up to one that takes
// the rest as its value. It returns "" if ps would refuse the word.
func bsdFlags(word string) string {
	n := len(word) - len(strings.TrimLeft(word, "acefghjlmnrsuvwxACEHLMSTXZ"))
	switch {
	case n == len(word):
		return word
	case strings.ContainsAny(word[n:n+1], "kopqtOU0123456789"+markers):
		return word[:n+1]
	}
	return ""
}
