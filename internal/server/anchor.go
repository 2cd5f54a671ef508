package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procura/procura/internal/audit"
)

const anchorTimeout = 10 * time.Second

// An Anchor is a place that keeps checkpoints, where the node can add and
// cannot rewrite.
type Anchor struct {
	name string // for logs: a URL's path and query may be its secret
	send func(checkpoint []byte, size int64) error
	sent int64
}

// NewAnchor returns the anchor at a folder, or at a URL that takes each
// checkpoint by POST, with token as the bearer if there is one.
func NewAnchor(place, token string) (*Anchor, error) {
	if !strings.Contains(place, "://") {
		return &Anchor{name: place, send: func(checkpoint []byte, size int64) error {
			return keep(place, checkpoint, size)
		}}, os.MkdirAll(place, 0o750)
	}
	u, err := url.Parse(place)
	if err != nil || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()) {
		return nil, errors.New("it takes a folder or an https URL; plain http is for loopback only")
	}
	return &Anchor{name: u.Scheme + "://" + u.Host, send: func(checkpoint []byte, _ int64) error {
		return post(place, token, checkpoint)
	}}, nil
}

// keep only ever creates, so the folder may be append-only. Nodes that sign the
// same head write the same file, and two logs of one size leave two.
func keep(folder string, checkpoint []byte, size int64) error {
	sum := sha256.Sum256(checkpoint)
	path := filepath.Join(folder, fmt.Sprintf("%016d-%x.checkpoint", size, sum[:8]))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = f.Write(checkpoint)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path) // half of one would pass for damage
	}
	return err
}

func post(target, token string, checkpoint []byte) error {
	req, err := http.NewRequest(http.MethodPost, target, bytes.NewReader(checkpoint))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "text/plain; charset=utf-8")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Timeout: anchorTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", reply.StatusCode)
	}
	return nil
}

// Anchor sends a checkpoint to each anchor whenever the log has grown: at once,
// then at every interval, and a last time when stop is called. What could not be
// sent is made good by the next, since a checkpoint covers all before it.
func (m *Monitor) Anchor(signer *audit.Signer, anchors []*Anchor, every time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	m.anchoring.Store(true)
	round := func() {
		if err := m.anchorOnce(signer, anchors); err != nil {
			m.anchorFailures.Add(1)
			m.log.Error("a checkpoint was not anchored", "error", err)
			return
		}
		m.anchored.Store(time.Now().Unix())
	}
	go func() {
		defer close(done)
		for {
			round()
			select {
			case <-ctx.Done():
				return
			case <-time.After(every):
			}
		}
	}()
	return func() {
		cancel()
		<-done
		m.store.Flush()
		round()
	}
}

func (m *Monitor) anchorOnce(signer *audit.Signer, anchors []*Anchor) (failed error) {
	checkpoint, size, err := signer.Checkpoint()
	if err != nil {
		return err
	}
	for _, a := range anchors {
		if size == a.sent {
			continue
		}
		if size < a.sent {
			m.log.Error("the log is shorter than a checkpoint that was anchored", "entries", size, "anchored", a.sent)
		}
		if err := a.send(checkpoint, size); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", a.name, err))
			continue
		}
		a.sent = size
		m.log.Info("anchored a checkpoint", "entries", size, "anchor", a.name)
	}
	return failed
}
