package redact

// A sieve rules out most places in an input before a matcher has to look at
// them. It never rules out one where a secret starts.
type sieve struct {
	// A secret can start at bytes a, b only if first[a]&second[b] != 0.
	first, second [256]uint8
	// Bytes a, b can be neighbours in the first span bytes of a secret, however it
	// is spelt, only if left[a]&right[b] != 0.
	left, right [256]uint32
	// No spelling is shorter than span, so clean input is sampled and not read.
	span int
}

const (
	// sample is how many bytes in a row are tried. Fewer let more through.
	sample = 4
	// maxSpan keeps a long secret from filling the tables.
	maxSpan = 40

	// escapeBit marks in first the bytes that open an escape.
	escapeBit = 1 << 7
	// Anything in a secret can stand before an escape or a line break, and after
	// any byte of one. The patterns' own pairs share the other bits.
	beforeBit, afterBit = 1 << 30, 1 << 31
)

func newSieve(patterns []pattern) sieve {
	s := sieve{span: maxSpan}
	for _, p := range patterns {
		s.span = min(s.span, len(p.text))
	}
	for n, p := range patterns {
		s.addStart(p, 1<<(n%7))
		for i := range s.span {
			pair := n*s.span + i
			for _, b := range [...]byte{p.text[i], '+', '-', '_'} {
				if p.accepts(i, b) {
					s.right[b] |= 1<<(pair%30) | afterBit
					s.left[b] |= 1<<((pair+1)%30) | beforeBit
				}
			}
		}
	}
	for _, b := range []byte("%\\\r\n") {
		s.right[b] |= beforeBit
	}
	// An escape that ends in a quote or a slash stands for that byte, which has its pairs.
	for _, b := range []byte("%\\\r\nunrt0123456789abcdefABCDEF") {
		s.left[b] |= afterBit
		s.right[b] |= afterBit
	}
	return s
}

func (s *sieve) addStart(p pattern, bit uint8) {
	for b := range 256 {
		if p.accepts(0, byte(b)) {
			s.first[b] |= bit
		}
		if len(p.text) == 1 || p.accepts(1, byte(b)) || opensEscape(byte(b)) {
			s.second[b] |= bit
		}
		if opensEscape(byte(b)) {
			s.first[b] |= escapeBit
		}
		s.second[b] |= escapeBit
	}
}

// candidate returns the first index from i on at which a secret might start, or
// len(in).
func candidate[T string | []byte](s *sieve, in T, i int) int {
	for i < len(in) {
		end := len(in)
		if s.span >= sample {
			i = skip(s, in, i)
			end = min(end, i+s.span-sample+1)
		}
		for ; i < end; i++ {
			if i+1 == len(in) && s.first[in[i]] != 0 || i+1 < len(in) && s.first[in[i]]&s.second[in[i+1]] != 0 {
				return i
			}
		}
	}
	return len(in)
}

// skip samples the last bytes of the span from i. A secret that starts anywhere
// from i up to the sample holds all of it.
func skip[T string | []byte](s *sieve, in T, i int) int {
	left, right, span := &s.left, &s.right, s.span
	for ; i+span <= len(in); i += span - sample + 1 {
		w := in[i+span-sample:][:sample]
		// A product has no branches to mispredict, and these fit in 64 bits.
		if min(uint64(left[w[0]]&right[w[1]])*uint64(left[w[1]]&right[w[2]]), uint64(left[w[2]]&right[w[3]])) != 0 {
			break
		}
	}
	return i
}
