package action

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// A Trace is a caller's W3C trace context. The zero Trace is none.
type Trace struct {
	ID      string // 32 hexadecimal digits
	Sampled bool
}

// ParseTrace reads a traceparent header, and ignores one that is malformed, as
// the standard asks.
func ParseTrace(traceparent string) Trace {
	if traceparent == "" {
		return Trace{}
	}
	parts := strings.SplitN(traceparent, "-", 5)
	if len(parts) < 4 || parts[0] == "ff" || parts[0] == "00" && len(parts) > 4 {
		return Trace{}
	}
	for i, digits := range []int{2, 32, 16, 2} {
		if len(parts[i]) != digits || strings.Trim(parts[i], "0123456789abcdef") != "" || digits > 2 && strings.Trim(parts[i], "0") == "" {
			return Trace{}
		}
	}
	return Trace{ID: parts[1], Sampled: strings.Contains("13579bdf", parts[3][1:])}
}

// Child returns the traceparent of a request that is sent on the trace's behalf.
// Of what the caller chose, it holds only the id and one bit.
func (t Trace) Child() string {
	span, flags := make([]byte, 8), "-00"
	rand.Read(span)
	if t.Sampled {
		flags = "-01"
	}
	return "00-" + t.ID + "-" + hex.EncodeToString(span) + flags
}
