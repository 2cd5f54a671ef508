package shell

import "strings"

// jq looks for the ways in which a filter of jq or yq reaches beyond its input.
func (c *classifier) jq(filter string) {
	if strings.ContainsAny(filter, opaque+token) {
		c.find(confinable, "runs a filter that is known only when it runs")
	}
	code := jqCode(filter)
	for i := 0; i < len(code); i++ {
		word := identifier(code[i:])
		switch {
		case word == "", i > 0 && code[i-1] == '.': // a field
		case strings.HasPrefix(code[i:], "env:") && !strings.Contains(code, "#") && strings.Count(code[:i], "[") == strings.Count(code[:i], "]"): // a key, and no slice
		case oneOf(word, "env ENV strenv envsubst"):
			c.printsEnvironment()
		case oneOf(word, "import include eval system strload xmlload") || strings.HasPrefix(word, "load"):
			c.find(confinable, "loads other files from a filter (%s)", word)
		}
		i += max(len(word)-1, 0)
	}
}

// jqCode blanks out the text of a filter's strings, but not what they interpolate.
func jqCode(filter string) string {
	code, inString := []byte(filter), false
	var parens []bool // for each open one, whether it began an interpolation
	for i := 0; i < len(code); i++ {
		switch b := code[i]; {
		case b == '"':
			inString = !inString
		case inString && strings.HasPrefix(filter[i:], `\(`):
			parens, inString, i = append(parens, true), false, i+1
		case inString && b == '\\':
			i++
		case inString:
			code[i] = ' '
		case b == '#': // a quote in a comment would turn the rest inside out
			return filter
		case b == '(':
			parens = append(parens, false)
		case b == ')' && len(parens) > 0:
			inString, parens = parens[len(parens)-1], parens[:len(parens)-1]
		}
	}
	return string(code)
}
