//go:build unix

package sandbox

import (
	"strings"
	"testing"
)

func TestSeatbeltProfile(t *testing.T) {
	profile := seatbeltProfile(Spec{
		Write:    []string{"/Users/u/p", `/Users/u/a"))(allow default)\`},
		ReadOnly: []string{"/Users/u", "/Users/u/p/.git/hooks"},
		Hide:     []string{"/Users/u/.ssh"},
		Lock:     []string{"/Users/u/p/.env"},
		Ports:    []int{3000},
	}, 4000, "/dev/ttys003")
	rest := profile
	for _, line := range []string{ // in this order, since the last rule that matches wins
		`(deny default)`,
		`(deny file-read* (regex #"^/dev/ttys"))`,
		`(allow file-read* file-write-data file-ioctl (literal "/dev/ttys003"))`,
		`(deny file-ioctl (ioctl-command TIOCSTI))`,
		`(allow file-write* (subpath "/Users/u/p"))`,
		`(allow file-write* (subpath "/Users/u/a\"))(allow default)\\"))`,
		`(allow network-outbound (remote tcp "localhost:4000"))`,
		`(allow network-bind network-inbound (local tcp "localhost:3000"))`,
		`(deny file-write* (subpath "/Users/u/p/.git/hooks"))`,
		`(deny file-write-unlink file-write-create (literal "/Users/u/p/.git"))`,
		`(deny file-read-data file-read-xattr file-write* (subpath "/Users/u/.ssh"))`,
		`(deny file-read-data file-read-xattr file-write* (subpath "/Users/u/p/.env"))`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, line+"\n"); !found {
			t.Fatalf("missing or out of order: %s\n%s", line, profile)
		}
	}
	if strings.Contains(profile, `(subpath "/Users/u")`) {
		t.Error("a read-only home folder overrides the project in it")
	}
	if plain := seatbeltProfile(Spec{}, 0, ""); strings.Contains(plain, "network") || strings.Contains(plain, "(allow file-write* ") {
		t.Errorf("an empty spec grants something:\n%s", plain)
	}
}
