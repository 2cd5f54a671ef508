package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/upstream"
)

// A download is a file that gets its name only once it is whole. A nil one
// stands for the standard output.
type download struct {
	*os.File
	path string // empty for a device or a pipe, which is written as it is
}

func (a *app) openOutput(path string) (*download, error) {
	if path == "" || path == "-" {
		return nil, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &download{File: f}, err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".procura-*")
	if err != nil {
		return nil, fmt.Errorf("writing %s: %w", path, errors.Unwrap(err))
	}
	return &download{File: f, path: path}, nil
}

func (d *download) keep() error {
	if err := d.Close(); err != nil || d.path == "" {
		return err
	}
	return os.Rename(d.Name(), d.path)
}

// discard removes the file unless it was kept.
func (d *download) discard() {
	if d != nil && d.path != "" {
		_ = d.Close()
		_ = os.Remove(d.Name())
	}
}

func (a *app) printReply(out *download, act *action.Action, reply *gate.Reply) error {
	var body io.Reader = bytes.NewReader(reply.Body)
	if reply.Stream != nil {
		defer reply.Stream.Close()
		body = reply.Stream
	}
	failed := reply.Status >= http.StatusBadRequest
	var err error
	switch {
	case out != nil && !failed:
		if _, err = io.Copy(out, body); err == nil {
			err = out.keep()
		}
	case isTerminal(a.stdout):
		_, err = io.Copy(terminalWriter{a.stdout}, body)
		if len(reply.Body) > 0 && !bytes.HasSuffix(reply.Body, []byte("\n")) {
			fmt.Fprintln(a.stdout)
		}
	default:
		_, err = io.Copy(a.stdout, body)
	}
	if errors.Is(err, syscall.EPIPE) { // as with `| head`
		return exitFailure
	} else if err != nil {
		return fmt.Errorf("the reply is incomplete: %w", err)
	}
	if failed {
		a.notef("procura: %s answered %d %s", act.Service, reply.Status, http.StatusText(reply.Status))
		return exitService
	}
	if next := nextPage(act, reply); next != "" {
		a.notef("procura: there is a next page: procura get %s %s", act.Service, shell.Quote(next))
	}
	return nil
}

// nextPage returns the path of the page that a reply names as the next, if that
// is on the same service.
func nextPage(act *action.Action, reply *gate.Reply) string {
	link := upstream.NextPage(reply.Header, reply.Body)
	if link == "" {
		return ""
	}
	here, err := url.Parse(reply.ServiceURL + act.Path)
	if err != nil {
		return ""
	}
	next, err := here.Parse(link)
	if err != nil || next.Host != here.Host {
		return ""
	}
	base := strings.TrimSuffix(here.EscapedPath(), act.Path)
	path, within := strings.CutPrefix(next.RequestURI(), base+"/")
	if !within {
		return ""
	}
	return "/" + path
}
