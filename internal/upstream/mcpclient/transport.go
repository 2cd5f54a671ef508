package mcpclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/upstream"
)

// maxStderr is how much of a local server's standard error may explain a failed start.
const maxStderr = 1024

// start starts a local server on a pair of pipes.
func (c *conn) start(s *Server) (_ sdk.Transport, stop func() string, err error) {
	stdin, send, errIn := os.Pipe()
	receive, stdout, errOut := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	stderr, complain := io.Pipe()
	running, kill := context.WithCancel(context.Background())
	var wait func() (int, error)
	if err = errors.Join(errIn, errOut); err == nil {
		wait, err = s.Start(running, stdin, stdout, complain)
	}
	if err != nil {
		kill()
		send.Close()
		receive.Close()
		return nil, nil, err
	}
	said := make(chan string, 1)
	go func() { said <- lastOf(c.filter.Reader(stderr)) }()
	stop = func() string {
		defer kill()
		defer receive.Close()
		send.Close()
		defer time.AfterFunc(exitPatience, kill).Stop()
		code, _ := wait() // its output goes to pipes, so only the code can tell
		complain.Close()
		return fmt.Sprintf("; it ended with code %d, and last said: %s", code, <-said)
	}
	return &sdk.IOTransport{Reader: receive, Writer: send, MaxLineLength: maxMessage}, stop, nil
}

// lastOf reads r to its end, and returns the end.
func lastOf(r io.Reader) string {
	var last []byte
	for chunk := make([]byte, 4096); ; {
		n, err := r.Read(chunk)
		last = append(last[max(0, len(last)-maxStderr):], chunk[:n]...)
		if err != nil {
			return redact.Keys(strings.Join(strings.Fields(string(last[max(0, len(last)-maxStderr):])), " "))
		}
	}
}

// A sender carries the SDK's requests over package upstream, which adds the
// credential, sends nothing twice, follows no redirect and filters the reply.
type sender struct {
	life context.Context
	send func(context.Context, upstream.Request) (*upstream.Response, error)
}

func (s sender) RoundTrip(req *http.Request) (*http.Response, error) {
	out := upstream.Request{Method: req.Method, Header: req.Header, Write: true, Stream: true}
	if req.Body != nil {
		defer req.Body.Close()
		var body bytes.Buffer
		if _, err := body.ReadFrom(req.Body); err != nil {
			return nil, err
		}
		out.Body = body.Bytes()
	}
	ctx, cancel := context.WithCancel(req.Context())
	release := func() bool { return true }
	if req.Method != http.MethodDelete { // that one ends the session, after the connection's life
		release = context.AfterFunc(s.life, cancel)
	}
	done := func() {
		release()
		cancel()
	}
	reply, err := s.send(ctx, out)
	if err != nil {
		done()
		return nil, err
	}
	body := &body{http.MaxBytesReader(nil, reply.Stream, 2*maxMessage), done}
	return &http.Response{StatusCode: reply.Status, Status: http.StatusText(reply.Status), Header: reply.Header, Body: body, Request: req}, nil
}

type body struct {
	io.ReadCloser
	done func()
}

func (b *body) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}
