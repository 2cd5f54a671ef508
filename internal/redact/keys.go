package redact

import (
	"iter"
	"slices"
	"strings"
)

// keyPrefixes lists how well-known keys start, and the least that must follow.
var keyPrefixes = [...]struct {
	prefix string
	rest   int
}{
	{"pra_", 16}, {"prh_", 16}, {"prs_", 16}, {"prc_", 16}, {"prp_", 16}, // Procura's own
	{"ghp_", 20}, {"gho_", 20}, {"ghu_", 20}, {"ghs_", 20}, {"ghr_", 20}, {"github_pat_", 20},
	{"glpat-", 16}, {"glrt-", 16}, {"gldt-", 16},
	{"sk-", 20}, {"sk_live_", 10}, {"sk_test_", 10}, {"rk_live_", 10}, {"rk_test_", 10}, {"whsec_", 20},
	{"xoxb-", 10}, {"xoxp-", 10}, {"xoxa-", 10}, {"xoxr-", 10}, {"xoxs-", 10}, {"xapp-", 10},
	{"AKIA", 16}, {"ASIA", 16}, {"AIza", 30}, {"GOCSPX-", 20}, {"ya29.", 20},
	{"npm_", 30}, {"pypi-", 40}, {"hf_", 30}, {"dckr_pat_", 20}, {"dop_v1_", 30}, {"shpat_", 30},
	{"lin_api_", 30}, {"ntn_", 30}, {"gsk_", 30}, {"xai-", 30}, {"hvs.", 20}, {"SG.", 40},
	{"tskey-", 20}, {"AGE-SECRET-KEY-", 40},
}

// A name is secret-looking if, in lower case and without separators, it ends in
// one of secretNames and none of cursorNames, or if it ends in one of
// secretVariables as it is.
var (
	secretNames = [...]string{
		"token", "secret", "password", "passwd", "passphrase", "credentials", "authorization", "cookie",
		"apikey", "accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey", "masterkey", "accountkey",
	}
	cursorNames     = [...]string{"pagetoken", "nexttoken", "continuationtoken", "synctoken"}
	secretVariables = [...]string{"_KEY", "_KEY_BASE", "_PASS", "_PWD", "_PAT", "_AUTH"}
	authSchemes     = [...]string{"bearer", "basic", "token", "bot", "apikey", "negotiate"}
)

// valueEnd holds what ends an unquoted value in a command, a URL or JSON.
const valueEnd = " \t\r\n\"'`;&|<>()\\"

// Keys returns text with [Marker] in place of whatever looks like a key: tokens
// with a well-known prefix, JWTs, PEM private keys, passwords in URLs, and the
// values of secret-looking variables, flags, headers and JSON fields.
//
// It is a guess, for text whose secrets are not known. Since it runs on commands
// that are about to be logged, it leaves references to variables, command
// substitutions and the commands after a separator as they are.
func Keys(text string) string {
	var out strings.Builder
	done := 0
	for start, end := nextKey(text, 0); start < end; start, end = nextKey(text, end) {
		out.WriteString(text[done:start])
		out.WriteString(Marker)
		done = end
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// KeysAt yields the bounds of each piece that [Keys] would replace.
func KeysAt(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start, end := nextKey(text, 0); start < end && yield(start, end); {
			start, end = nextKey(text, end)
		}
	}
}

func nextKey(text string, i int) (start, end int) {
	for i < len(text) {
		word := text[i : i+span(text[i:], isWordByte)]
		if start, end := keyAt(text, i, word); start < end {
			return start, end
		}
		i += max(len(word), escapeLength(text[i:]))
	}
	return 0, 0
}

// keyAt returns the bounds of the key that word, at i, begins or announces.
func keyAt(text string, i int, word string) (start, end int) {
	if word == "" {
		return 0, 0
	}
	if n := tokenLength(text[i:], word); n > 0 {
		return i, i + n
	}
	after := i + len(word)
	rest := text[after:]
	switch {
	case word == "-----BEGIN":
		start, end = privateKey(rest)
	case strings.HasPrefix(rest, "://"):
		start, end = urlPassword(rest)
	case strings.EqualFold(word, "bearer") && strings.HasPrefix(rest, " "):
		if n := span(rest[1:], isTokenByte); n >= 16 && looksRandom(rest[1:1+n]) {
			start, end = 1, 1+n
		}
	case (word == "-u" || word == "--user") && strings.Contains(text[max(0, i-512):i], "curl "):
		start, end = userPassword(rest)
	case rest != "" && strings.IndexByte("=: \"'\\", rest[0]) >= 0 && secretName(word):
		start, end = namedValue(word, rest)
	}
	return after + start, after + end
}

// tokenLength returns the length of the JWT or prefixed key that s starts with.
func tokenLength(s, word string) int {
	if strings.HasPrefix(word, "eyJ") && len(word) >= 10 {
		if jwt := dotted(s); strings.Count(jwt, ".") >= 2 {
			return len(jwt)
		}
	}
	for _, k := range &keyPrefixes {
		if s[0] != k.prefix[0] || !strings.HasPrefix(s, k.prefix) {
			continue
		}
		token := word
		if strings.HasSuffix(k.prefix, ".") {
			token = dotted(s)
		} else if isPhrase(word[len(k.prefix):]) {
			continue
		}
		if len(token) >= len(k.prefix)+k.rest {
			return len(token)
		}
	}
	return 0
}

// dotted returns the words joined by dots that s starts with, up to a length
// that no token reaches.
func dotted(s string) string {
	s = s[:min(len(s), 16<<10)]
	return strings.TrimRight(s[:span(s, func(b byte) bool { return isWordByte(b) || b == '.' })], ".")
}

// isPhrase tells npm_config_fetch_retry_maxtimeout from a key.
func isPhrase(s string) bool { return !looksRandom(s) && strings.ContainsAny(s, "_-") }

func looksRandom(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' })
}

// privateKey finds the body of a PEM private key in what follows "-----BEGIN".
// It takes only lines of base64, so the markers cannot hide other text.
func privateKey(s string) (start, end int) {
	label, _, ok := strings.Cut(s[:min(len(s), 48)], "-----")
	if !ok || !strings.Contains(label, "PRIVATE KEY") {
		return 0, 0
	}
	for at := len(label) + len("-----"); ; {
		at += lineBreaks(s[at:])
		line := s[at : at+span(s[at:], isBase64Byte)]
		if line == "Proc" || line == "DEK" { // the headers of an encrypted key
			at += span(s[at:], func(b byte) bool { return isWordByte(b) || b == ':' || b == ' ' || b == ',' })
			continue
		}
		next := s[at+len(line):]
		if line == "" || len(line) < 16 && !strings.HasPrefix(next[lineBreaks(next):], "-----END") {
			return start, end
		}
		if start == 0 {
			start = at
		}
		at += len(line)
		end = at
	}
}

// lineBreaks returns the length of the white space, raw or escaped, that s
// starts with.
func lineBreaks(s string) int {
	for n := 0; ; n += 2 {
		n += span(s[n:], func(b byte) bool { return isBlank(b) || b == '\r' || b == '\n' })
		if !strings.HasPrefix(s[n:], `\n`) && !strings.HasPrefix(s[n:], `\r`) {
			return n
		}
	}
}

// urlPassword finds the password in "://user:password@host".
func urlPassword(s string) (start, end int) {
	start = len("://")
	authority := s[start : start+span(s[start:], func(b byte) bool { return !strings.ContainsRune("/?# \t\r\n\"'`;|<>", rune(b)) })]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon < 0 || at < colon {
		return 0, 0
	}
	return literal(s, start+colon+1, start+at)
}

// userPassword finds the password in the " user:password" of curl's -u.
func userPassword(s string) (start, end int) {
	start, end = value(s, span(s, func(b byte) bool { return isBlank(b) || b == '=' }))
	colon := strings.IndexByte(s[start:end], ':')
	if colon < 0 {
		return 0, 0
	}
	return literal(s, start+colon+1, end)
}

func secretName(name string) bool {
	if endsIn(name, secretVariables[:]) {
		return true
	}
	plain := make([]byte, 0, 32)
	for _, b := range []byte(name[max(0, len(name)-cap(plain)):]) {
		if b != '_' && b != '-' {
			plain = append(plain, b|0x20) // lower case; digits have that bit already
		}
	}
	return endsIn(string(plain), secretNames[:]) && !endsIn(string(plain), cursorNames[:])
}

func endsIn(s string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

// namedValue finds the value in s, which follows a secret-looking name.
func namedValue(name, s string) (start, end int) {
	closed := len(quoteAt(s))
	at := closed + span(s[closed:], isBlank)
	if at == len(s) {
		return 0, 0
	}
	next := at + 1 + span(s[at+1:], isBlank)
	quoted := quoteAt(s[next:]) != ""
	switch {
	case s[0] == '=':
		return value(s, 1)
	case quoted && (s[at] == ':' || s[at] == '='):
		return value(s, next)
	case closed == 0 && s[at] == '=' && endsSetting(s[next:]):
		return value(s, next)
	case quoted && closed > 0 && s[at] == ',' && strings.HasPrefix(name, "--") && !isSwitch(name): // a list of arguments
		return value(s, next)
	case s[0] == ':' && isHeader(name):
		return headerValue(name, s, next)
	case closed == 0 && at > 0 && s[at] != '-' && strings.HasPrefix(name, "--") && !isSwitch(name):
		return value(s, at)
	}
	return 0, 0
}

// endsSetting reports whether s is one long word up to the end of its line, as
// in git's or AWS's settings, and not code such as "token = next(words)".
func endsSetting(s string) bool {
	n := span(s, isTokenByte)
	rest := s[n+span(s[n:], isBlank):]
	return n >= 8 && (rest == "" || strings.IndexByte("\r\n#;", rest[0]) >= 0)
}

// isHeader tells "X-Api-Key: abc" from prose such as "fix token: it expired".
func isHeader(name string) bool {
	return strings.ContainsAny(name, "-_") || endsIn(strings.ToLower(name), []string{"authorization", "cookie", "password", "apikey"})
}

func isSwitch(flag string) bool {
	return strings.HasPrefix(flag, "--no-") || strings.HasPrefix(flag, "--with-") || strings.HasPrefix(flag, "--ask-")
}

// headerValue finds a header's value at at, leaving its scheme to be read.
func headerValue(name, s string, at int) (start, end int) {
	scheme := s[at : at+span(s[at:], isWordByte)]
	if blanks := span(s[at+len(scheme):], isBlank); blanks > 0 && slices.Contains(authSchemes[:], strings.ToLower(scheme)) {
		at += len(scheme) + blanks
	}
	start, end = value(s, at)
	for strings.EqualFold(name, "cookie") && start < end && strings.HasPrefix(s[end:], "; ") {
		from, to := value(s, end+2)
		if from != end+2 || !strings.Contains(s[from:to], "=") {
			break
		}
		end = to
	}
	return start, end
}

// value finds the word at at, or the inside of the quoted string there.
func value(s string, at int) (start, end int) {
	quote := quoteAt(s[at:])
	start = at + len(quote)
	if strings.HasPrefix(s[start:], "${") {
		return 0, 0
	}
	for i := start; quote != "" && i < len(s) && s[i] != '\n'; i++ {
		if strings.HasPrefix(s[i:], quote) {
			return literal(s, start, start+quotedLength(s[start:i]))
		}
		if s[i] == '\\' && quote != "'" {
			i++
		}
	}
	if quote != "" && (start == len(s) || !isWordByte(s[start])) {
		return 0, 0
	}
	return literal(s, start, start+span(s[start:], func(b byte) bool { return strings.IndexByte(valueEnd, b) < 0 }))
}

// quotedLength returns how much of the text between two quotes is a value. The
// first quote may have closed a string, as in echo "TOKEN="; make "all", so what
// reads like further commands is left to be seen.
func quotedLength(s string) int {
	if s == "" || strings.IndexByte(" \t,:)]}", s[0]) >= 0 {
		return 0
	}
	if i := strings.IndexAny(s, ";&|<>"); i >= 0 && strings.ContainsAny(s, " \t") {
		return i
	}
	return len(s)
}

// literal cuts s[start:end] short at a command substitution, and to nothing if
// it is a reference to a variable.
func literal(s string, start, end int) (int, int) {
	for i := start; i < end; i++ {
		if s[i] == '`' || strings.HasPrefix(s[i:], "$(") {
			return start, i
		}
	}
	if name, ok := strings.CutPrefix(s[start:end], "$"); ok && (strings.HasPrefix(name, "{") || span(name, isWordByte) == len(name)) {
		return 0, 0
	}
	return start, end
}

// quoteAt returns the quote that s starts with, which is escaped in nested JSON.
func quoteAt(s string) string {
	for _, quote := range [...]string{`"`, `'`, `\"`} {
		if strings.HasPrefix(s, quote) {
			return quote
		}
	}
	return ""
}

// escapeLength returns how far to step from s[0], so that the tail of \n or %3D
// is not taken for the start of the next word.
func escapeLength(s string) int {
	switch {
	case len(s) > 1 && s[0] == '\\' && strings.IndexByte("nrt", s[1]) >= 0:
		return 2
	case len(s) > 2 && s[0] == '%' && '0' <= s[1] && s[1] <= '7':
		return 3
	}
	return 1
}

// span returns how many bytes at the start of s are ok.
func span(s string, ok func(byte) bool) int {
	n := 0
	for n < len(s) && ok(s[n]) {
		n++
	}
	return n
}

func isAlphanumeric(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' }
func isWordByte(b byte) bool     { return isAlphanumeric(b) || b == '_' || b == '-' }
func isBase64Byte(b byte) bool   { return isAlphanumeric(b) || b == '+' || b == '/' || b == '=' }
func isTokenByte(b byte) bool    { return isWordByte(b) || isBase64Byte(b) || b == '.' || b == '~' }
func isBlank(b byte) bool        { return b == ' ' || b == '\t' }
