package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/procura/procura/internal/action"
)

const (
	// maxRunning bounds the requests that one client has open.
	maxRunning = 256
	// lastWords is how long running requests get once the client's input has ended.
	lastWords = 30 * time.Second
)

// Stdio carries a client's lines to a door, and the answers back.
type Stdio struct {
	// Door is a [Door], or what leads to one elsewhere. URL is the door's path.
	Door http.Handler
	URL  string
	// Header is added to each request.
	Header http.Header
	Out    io.Writer

	writing sync.Mutex
	running sync.Map // id → context.CancelFunc
}

// Serve returns when in or ctx has ended, and the requests that were running have.
func (s *Stdio) Serve(ctx context.Context, in io.Reader) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slots, ended := make(chan struct{}, maxRunning), make(chan error, 1)
	go func() { ended <- s.read(ctx, bufio.NewReaderSize(in, 64<<10), slots) }()
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	defer time.AfterFunc(lastWords, cancel).Stop()
	for range maxRunning {
		slots <- struct{}{}
	}
	return err
}

func (s *Stdio) read(ctx context.Context, in *bufio.Reader, slots chan struct{}) error {
	for {
		line, err := readLine(in)
		if len(line) > 0 {
			s.start(ctx, line, slots)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine keeps of a line that is too long only enough for the door to say so.
func readLine(in *bufio.Reader) (line []byte, err error) {
	for more := true; more && err == nil; {
		var part []byte
		if part, more, err = in.ReadLine(); len(line) <= maxMessage {
			line = append(line, part...)
		}
	}
	if len(line) > maxMessage {
		return line, err
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), err
}

// start sends a line on. One that cannot be read goes too, to be refused and logged.
func (s *Stdio) start(ctx context.Context, line []byte, slots chan struct{}) {
	m, fault := parse(line)
	if fault == nil && m.Method == "notifications/cancelled" {
		if cancel, ok := s.running.Load(string(m.params.RequestID)); ok {
			cancel.(context.CancelFunc)()
		}
		return
	}
	slots <- struct{}{}
	ctx, cancel := context.WithCancel(ctx)
	s.running.Store(string(m.ID), cancel)
	go func() {
		defer func() { <-slots }()
		defer cancel()
		w := &answer{stdio: s, ctx: ctx, header: http.Header{}}
		s.Door.ServeHTTP(w, s.request(ctx, m, line))
		s.running.Delete(string(m.ID))
		if m.ID != nil || fault != nil {
			w.finish(m)
		}
	}()
}

func (s *Stdio) request(ctx context.Context, m *message, line []byte) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(line)) // nothing in it can be wrong
	r.URL.Path, r.Header = s.URL, s.Header.Clone()
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	if version := m.params.Meta.Version; version != "" {
		r.Header.Set("Mcp-Protocol-Version", version)
		r.Header.Set("Mcp-Method", m.Method)
		if name := m.target(); strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c > '~' }) {
			r.Header.Set("Mcp-Name", wrapped(name))
		} else if name != "" {
			r.Header.Set("Mcp-Name", name)
		}
	}
	return r
}

// An answer is the door's reply to one request, passed on as it is written.
type answer struct {
	stdio  *Stdio
	ctx    context.Context
	header http.Header
	// pending is an unfinished line of a stream, or all of any other reply.
	pending  []byte
	answered bool
}

func (a *answer) Header() http.Header { return a.header }
func (a *answer) WriteHeader(int)     {}
func (a *answer) Flush()              {}

func (a *answer) Write(b []byte) (int, error) {
	a.pending = append(a.pending, b...)
	for strings.HasPrefix(a.header.Get("Content-Type"), "text/event-stream") && bytes.IndexByte(b, '\n') >= 0 {
		line, rest, whole := bytes.Cut(a.pending, []byte("\n"))
		if !whole {
			break
		}
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			a.send(data)
		}
		a.pending = rest
	}
	return len(b), nil
}

func (a *answer) send(message []byte) {
	if a.ctx.Err() != nil { // a cancelled request gets no answer
		return
	}
	a.answered = bytes.HasPrefix(message, []byte(`{"jsonrpc":"2.0","id":`))
	a.stdio.writing.Lock()
	defer a.stdio.writing.Unlock()
	_, _ = a.stdio.Out.Write(append(bytes.Clone(bytes.TrimSpace(message)), '\n')) // the client has gone
}

// finish sees to it that a request gets its answer, whatever became of it.
func (a *answer) finish(m *message) {
	var reply struct {
		Error struct {
			Code int64          `json:"code"`
			Data action.Problem `json:"data"`
		} `json:"error"`
	}
	if a.answered {
		return
	}
	_ = json.Unmarshal(a.pending, &reply) // if it is no error of JSON-RPC's, it has no code
	problem := &reply.Error.Data
	if reply.Error.Code == 0 {
		problem = action.Problemf(action.Unavailable, "the gate did not answer, and a call may have run: %.300s", bytes.TrimSpace(a.pending))
	}
	switch code := cmp.Or(reply.Error.Code, jsonrpc.CodeInternalError); {
	case m.Method == "tools/call" && code == codeRefused:
		a.send(encode(map[string]any{"jsonrpc": "2.0", "id": m.ID, "result": map[string]any{
			"resultType": "complete", "isError": true, "content": []any{map[string]string{"type": "text", "text": string(encode(problem))}},
		}}))
	case reply.Error.Code != 0:
		a.send(a.pending)
	default:
		a.send(errorMessage(m.ID, code, problem))
	}
}
