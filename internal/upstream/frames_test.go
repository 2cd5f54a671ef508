package upstream

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/procura/procura/internal/redact"
)

func TestFramesKeepTheirLengths(t *testing.T) {
	const key = "key-123456789"
	filter := redact.New(key)
	fetch := func(r io.Reader) io.Reader { return filterPackets(r, filter, true) }
	push := func(r io.Reader) io.Reader { return filterPackets(r, filter, false) }
	socket := func(r io.Reader) io.Reader { return filterMessages(r, filter) }
	for name, c := range map[string]struct {
		filter   func(io.Reader) io.Reader
		in, want string
		fails    bool
	}{
		"pack":       {fetch, "0012\x01" + key + "0000", "0012\x01" + key + "0000", false},
		"progress":   {fetch, "0012\x02" + key + "0001", "000f\x02[redacted]0001", false},
		"report":     {push, "0012\x01" + key, "000f\x01[redacted]", false},
		"cut packet": {fetch, "0012\x01key", "", true},
		"no packets": {fetch, "oops" + key, "", true},
		"fragments":  {socket, "\x01\x04key-" + "\x89\x00" + "\x80\x09123456789", "\x89\x00\x81\x0a[redacted]", false},
		"close":      {socket, "\x88\x0f\x03\xe8" + key, "\x88\x0c\x03\xe8[redacted]", false},
		"compressed": {socket, "\xc1\x01x", "", true},
		"huge":       {socket, "\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xff", "", true},
	} {
		got, err := io.ReadAll(c.filter(iotest.OneByteReader(strings.NewReader(c.in))))
		if string(got) != c.want || (err != nil) != c.fails {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestDialJudgesTheAddressBehindAName(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	address := strings.Replace(l.Addr().String(), "127.0.0.1", "localhost", 1)
	if _, err := Dial(t.Context(), address, func(a netip.Addr) bool { return !a.IsLoopback() }); !errors.Is(err, ErrAddress) {
		t.Errorf("a name that leads to loopback gave %v", err)
	}
	conn, err := Dial(t.Context(), address, func(a netip.Addr) bool { return a.Unmap().Is4() })
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
