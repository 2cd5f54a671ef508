package inside

import (
	"encoding/binary"
	"slices"
	"strings"
)

// staged returns the paths in git's index (see gitformat-index) that are repositories, or all of them. The file does
// not say how long its hashes are, so it is read both ways; the wrong way gives a few names that do not exist.
func staged(index []byte, all bool) []string {
	return slices.Concat(entries(index, 20, all), entries(index, 32, all))
}

func entries(index []byte, hashSize int, all bool) (names []string) {
	const header, modeAt, hashAt, kind, gitlink, extended, longName = 12, 24, 40, 0o170000, 0o160000, 0x4000, 0xfff
	if len(index) < header {
		return nil
	}
	compressed, rest := index[7] == 4, index[header:]
	var name []byte
	for count := binary.BigEndian.Uint32(index[8:]); count > 0 && len(rest) > hashAt+hashSize+4; count-- {
		mode, flags := binary.BigEndian.Uint32(rest[modeAt:]), binary.BigEndian.Uint16(rest[hashAt+hashSize:])
		at, kept := hashAt+hashSize+2, 0
		if flags&extended != 0 {
			at += 2
		}
		if compressed { // a name starts with the one before it, less some bytes
			dropped, size := varint(rest[at:])
			at, kept = at+size, max(0, len(name)-dropped)
		}
		size := int(flags&longName) - kept
		if flags&longName == longName {
			size = slices.Index(rest[at:], 0)
		}
		end := at + size + 1
		if !compressed {
			end = (end + 7) &^ 7
		}
		if size < 0 || end > len(rest) {
			break
		}
		if name = append(name[:kept], rest[at:at+size]...); all || mode&kind == gitlink {
			whole, _, _ := strings.Cut(string(name)+string(rest[at+size:at+size+1]), "\x00") // git takes the last byte for a NUL
			names = append(names, whole)
		}
		rest = rest[end:]
	}
	return names
}

// varint reads a number in git's own form, which is not encoding/binary's.
func varint(data []byte) (n, size int) {
	for _, b := range data[:min(len(data), 8)] {
		if n, size = n<<7|int(b&0x7f), size+1; b < 0x80 {
			break
		}
		n++
	}
	return n, size
}
