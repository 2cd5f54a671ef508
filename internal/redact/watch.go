package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// A value is known by its letters and digits alone, in lower case, so 91,000 is
// 91000 and "DE89 3704" is de893704. A long one is known by its first words.
const (
	// DigestSize is the length of one value's hash.
	DigestSize = 8

	minWatched   = 4 // shorter values turn up everywhere by chance
	maxWatched   = 63
	watchedWords = 8
)

// A Watch finds values in text although it holds only keyed hashes of them. It
// is not safe for concurrent use.
type Watch struct {
	mac     hash.Hash
	sum     []byte
	sources map[[DigestSize]byte]int
	lengths uint64
}

// NewWatch returns a watch that knows no value yet.
func NewWatch(key []byte) *Watch {
	return &Watch{mac: hmac.New(sha256.New, key), sources: map[[DigestSize]byte]int{}}
}

func (w *Watch) digest(plain []byte) [DigestSize]byte {
	w.mac.Reset()
	w.mac.Write(plain)
	w.sum = w.mac.Sum(w.sum[:0])
	return [DigestSize]byte(w.sum)
}

// Digests returns what Add needs to know up to limit of the values by.
func (w *Watch) Digests(values []string, limit int) (digests []byte, lengths uint64) {
	seen := map[[DigestSize]byte]bool{}
	for _, value := range values {
		if whole, _, ok := strings.Cut(value, "."); ok && len(whole) >= minWatched && strings.Trim(value, "-.0123456789") == "" {
			value = whole // an amount is often rounded or padded
		}
		var plain []byte
		for n, s := range slices.Collect(words(value[:min(len(value), 1024)])) {
			if n < watchedWords {
				plain = appendPlain(plain, value[s.start:s.end])
			}
		}
		d := w.digest(plain)
		if len(plain) >= minWatched && value != "true" && value != "false" && !seen[d] && len(seen) < limit {
			seen[d], digests, lengths = true, append(digests, d[:]...), lengths|1<<len(plain)
		}
	}
	return digests, lengths
}

// Add watches for the values that Digests described. source is the caller's own
// number for them.
func (w *Watch) Add(source int, digests []byte, lengths uint64) {
	for ; len(digests) >= DigestSize; digests = digests[DigestSize:] {
		w.sources[[DigestSize]byte(digests)] = source
	}
	w.lengths |= lengths
}

// Hide returns text with each watched value replaced by "***", and calls found
// with the source of each.
func (w *Watch) Hide(text string, found func(source int)) string {
	var out strings.Builder
	var recent []extent
	var plain []byte
	done := 0
	for last := range words(text) {
		if last.start > 0 && text[last.start-1] == ':' {
			recent = recent[:0] // 10:00 is not 1000
		}
		if len(recent) == watchedWords {
			recent = slices.Delete(recent, 0, 1)
		}
		recent = append(recent, last)
		for i, first := range recent {
			plain = plain[:0]
			for _, s := range recent[i:] {
				plain = appendPlain(plain, text[s.start:s.end])
			}
			if w.lengths&(1<<len(plain)) == 0 {
				continue
			}
			if source, ok := w.sources[w.digest(plain)]; ok {
				found(source)
				if first.start >= done {
					out.WriteString(text[done:first.start] + "***")
				}
				done = last.end
			}
		}
	}
	return out.String() + text[done:]
}

func appendPlain(plain []byte, word string) []byte {
	word = word[:min(len(word), maxWatched-len(plain))]
	plain = append(plain, strings.ToLower(word)...)
	return plain[:min(len(plain), maxWatched)]
}

type extent struct{ start, end int }

// words yields each run of letters and each run of digits.
func words(text string) iter.Seq[extent] {
	return func(yield func(extent) bool) {
		start, class := 0, 0
		for i, r := range text {
			next := 0
			if unicode.IsDigit(r) {
				next = 1
			} else if unicode.IsLetter(r) {
				next = 2
			}
			if next == class {
				continue
			}
			if class != 0 && !yield(extent{start, i}) {
				return
			}
			start, class = i, next
		}
		if class != 0 {
			yield(extent{start, len(text)})
		}
	}
}
