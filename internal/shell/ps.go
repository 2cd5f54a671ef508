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
	return slices.ContainsFunc(v.values("-o -O --format"), column) || mayRetryWithE(v) ||
		strings.Contains(strings.Join(v.values("-C"), ""), "E") // macOS's -C takes no value
}

// mayRetryWithE reports whether Linux's ps, which reads flags that make no sense
// again in BSD syntax, could then find an "e" among them.
func mayRetryWithE(v *invocation) bool {
	for _, o := range v.options {
		flags := bsdFlags(strings.TrimPrefix(o.value, "-"))
		plain := strings.HasPrefix(o.name, "--") || oneOf(o.name, "-e -a -A -c -f -F -H -j -l -L -m -M -P -T -w -y -Z -o -O -C") ||
			oneOf(o.name, "-u -U -p") && (flags == "" || isCount("-"+o.value) || o.value == "root")
		if v.uses("-e") && !plain || oneOf(o.name, "-u -s -g -t") && strings.Contains(flags, "e") && o.value != "user" {
			return true
		}
	}
	clash := v.uses("-H --forest") && v.uses("-L -m -T") || v.uses("-o -O --format") && v.uses("-c -f -F -j -l -M -P -y -Z")
	return v.uses("-e") && clash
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

// psColumns returns the form of a line in the usual listings, which start with a
// process's number, or with its user and then its number. It returns "" for any other.
func psColumns(v *invocation) string {
	style := strings.Join(v.operands, " ")
	for _, o := range v.options {
		style += o.name + o.value
	}
	switch {
	case oneOf(style, "aux auxw auxww axu -e-f -A-f"):
		return token + " " + token + " " + unknown
	case oneOf(style, "ax axw axww x -e -A"), style == "":
		return token + " " + unknown
	case oneOf(style, "-e-opid -e-opid= -A-opid -A-opid="):
		return token
	}
	return ""
}
