package upstream

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A line is an HTTP/1.1 connection that one caller at a time uses from its own
// goroutine. net/http writes and parses the messages.
type line struct {
	net.Conn
	socket *socket // under any TLS
	head   io.LimitedReader
	in     *bufio.Reader
	out    *bufio.Writer
	idled  time.Time // by the wall clock, which also runs while the machine sleeps
}

// A socket can be read without waiting.
type socket struct {
	*net.TCPConn
	raw     syscall.RawConn
	hurried bool
}

func (s *socket) Read(b []byte) (int, error) {
	if s.hurried {
		return readNow(s.raw, b)
	}
	return s.TCPConn.Read(b)
}

func newLine(conn net.Conn, under *socket) *line {
	l := &line{Conn: conn, socket: under, head: io.LimitedReader{R: conn}, out: bufio.NewWriter(conn)}
	l.in = bufio.NewReader(&l.head)
	return l
}

// close never waits, as closing TLS in good order could.
func (l *line) close() { _ = l.socket.Close() }

// wellFormed makes the checks that a transport makes and [http.Request.Write] does
// not. That would send any method, and a secret with spaces for its line breaks,
// which the filter would not know in an echo.
func wellFormed(req *http.Request) bool {
	for name, values := range req.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return httpguts.ValidHeaderFieldName(req.Method) // both are tokens
}

// send returns once the answer has begun.
func (l *line) send(req *http.Request) error {
	if err := errors.Join(req.Write(l.out), l.out.Flush()); err != nil {
		return err
	}
	l.head.N = maxReplyHead
	_, err := l.in.Peek(1)
	return err
}

// receive passes over informational answers, which count towards the limit.
func (l *line) receive(req *http.Request) (*http.Response, error) {
	for {
		resp, err := http.ReadResponse(l.in, req)
		switch {
		case err != nil && l.head.N == 0:
			return nil, errors.New("the reply's headers are over the limit of 1 MiB")
		case err != nil:
			return nil, err
		case resp.StatusCode/100 != 1 || resp.StatusCode == http.StatusSwitchingProtocols:
			l.head.N = math.MaxInt64
			return resp, nil
		}
	}
}

// drained reports whether nothing came beyond the last reply. Such bytes would
// pass for the answer to the next call, which may be another user's.
func (l *line) drained() bool {
	l.socket.hurried = true
	_, err := l.in.Peek(1)
	l.socket.hurried = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// A lineBody gives its line back only if the reply was read to its end.
type lineBody struct {
	body        io.Reader
	lines       *lines
	line        *line
	release     func() bool // false if the call was cut
	ended, last bool
}

func (b *lineBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.ended = err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
	return n, err
}

func (b *lineBody) Close() error {
	switch l := b.line; {
	case l == nil:
	case b.release() && b.ended && !b.last:
		b.lines.put(l)
	default:
		l.close()
	}
	b.line = nil
	return nil
}
