package replay

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const pseudonymPrefix = "person-"

// names gives people pseudonyms. Texts that were equal stay equal, and texts
// that differed still differ, so rules that compare them decide as before.
// Pseudonyms are numbered as they are needed: nothing can be guessed from them.
type names struct {
	known   map[string]bool   // in lower case
	lengths map[string][]int  // of the known names with a first word, the shortest first
	given   map[string]string // by spelling
	count   int
}

func isWord(r rune) bool  { return unicode.IsLetter(r) || unicode.IsDigit(r) }
func notWord(r rune) bool { return !isWord(r) }

func firstWord(text string) string {
	if end := strings.IndexFunc(text, notWord); end >= 0 {
		return text[:end]
	}
	return text
}

// add also takes the name as a URL spells it: a path that fits no tool is logged as it came.
func (n *names) add(name string) {
	name = strings.TrimFunc(name, notWord)
	n.addSpelling(name)
	n.addSpelling(strings.TrimPrefix(strings.ReplaceAll(url.QueryEscape(name), "+", "%20"), "%"))
}

func (n *names) addSpelling(name string) {
	first := strings.ToLower(firstWord(name))
	if i, found := slices.BinarySearch(n.lengths[first], len(name)); !found {
		n.lengths[first] = slices.Insert(n.lengths[first], i, len(name))
	}
	n.known[strings.ToLower(name)] = true
}

// replace returns text with a pseudonym for each known name that stands as whole
// words in it, in any case.
func (n *names) replace(text string) string {
	var out strings.Builder
	for {
		start := strings.IndexFunc(text, isWord)
		if start < 0 {
			return out.String() + text
		}
		out.WriteString(text[:start])
		text = text[start:]
		word := firstWord(text)
		shown := word
		for _, length := range slices.Backward(n.lengths[strings.ToLower(word)]) {
			if length > len(text) || !n.known[strings.ToLower(text[:length])] {
				continue
			}
			if next, _ := utf8.DecodeRuneInString(text[length:]); !isWord(next) {
				word = text[:length]
				shown = n.pseudonym(word)
				break
			}
		}
		out.WriteString(shown)
		text = text[len(word):]
	}
}

// pseudonym keeps what rules tend to read of a name: that it is a number, or the
// domain of an address.
func (n *names) pseudonym(name string) string {
	if n.given[name] != "" {
		return n.given[name]
	}
	n.count++
	n.given[name] = pseudonymPrefix + strconv.Itoa(n.count)
	if at := strings.LastIndex(name, "@"); at > 0 {
		n.given[name] += name[at:]
	} else if strings.Trim(name, "0123456789") == "" {
		n.given[name] = strconv.Itoa(990_000_000 + n.count)
	}
	return n.given[name]
}
