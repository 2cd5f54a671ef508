package redact

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"
)

// The matcher, tried at every place, says where the sieve has to stop.
func TestTheSieveNeverPassesASecret(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	alphabet := []rune("ghijkXYZ05/+=_-%\\\"' \t\n\b~?ä😀")
	found := 0
	for range 4000 {
		key := make([]rune, 1+random.IntN(50))
		for i := range key {
			key[i] = alphabet[random.IntN(len(alphabet))]
		}
		f, echo := New(string(key)), string(key)
		switch random.IntN(4) {
		case 0:
			echo = strings.ReplaceAll(echo, " ", "+")
		case 1, 2:
			echo = []*base64.Encoding{base64.StdEncoding, base64.URLEncoding}[random.IntN(2)].EncodeToString([]byte("ab"[:random.IntN(3)] + echo))
			at := random.IntN(len(echo))
			echo = echo[:at] + []string{"", "\n", "\r\n"}[random.IntN(3)] + echo[at:]
		}
		for range random.IntN(3) {
			from := random.IntN(len([]rune(echo)))
			to := from + random.IntN(len([]rune(echo))-from+1)
			runes := []rune(echo)
			echo = string(runes[:from]) + strings.ReplaceAll(respell(random, string(runes[from:to])), "'", `\'`) + string(runes[to:])
		}
		in := []byte(strings.Repeat(".", maxSpan) + echo + "....")
		for start := range in {
			if m := (matcher{in: in[start:]}); m.longest(f.patterns) == 0 {
				continue
			}
			found++
			for from := max(0, start-maxSpan); from <= start; from++ {
				if at := candidate(&f.sieve, in, from); at > start {
					t.Fatalf("%q starts at %d of %q, and from %d the sieve went on to %d", string(key), start, in, from, at)
				}
			}
		}
	}
	if found < 3000 {
		t.Errorf("only %d secrets were there to be found", found)
	}
}
