package console

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/semver"

	"github.com/procura/procura/internal/admin"
)

const (
	checkEvery   = 24 * time.Hour
	checkTimeout = 20 * time.Second
	maxFeed      = 1 << 20
)

// updates is what the release feed last said. It is asked only while a page is open.
type updates struct {
	sync.Mutex
	asked time.Time
	newer *release
}

// A release is read from the feed, which has the form of GitHub's "latest release".
type release struct {
	Tag string `json:"tag_name"`
	URL string `json:"html_url"`
}

type updatesStatus struct {
	On    bool     `json:"on"`
	Newer *release `json:"newer"`
}

// updatesStatus starts a check if one is due. A build with no feed has no status.
func (c *Console) updatesStatus(a admin.Admin) (*updatesStatus, error) {
	if c.options.ReleaseFeed == "" {
		return nil, nil
	}
	if on, err := a.ChecksForUpdates(); !on {
		return &updatesStatus{}, err
	}
	u := &c.updates
	u.Lock()
	defer u.Unlock()
	if time.Since(u.asked) >= checkEvery {
		u.asked = time.Now()
		c.background.Go(c.checkForUpdate)
	}
	return &updatesStatus{On: true, Newer: u.newer}, nil
}

// checkForUpdate sends nothing about the home or the build, not even its version.
// A feed that fails is no news.
func (c *Console) checkForUpdate() {
	ctx, cancel := context.WithTimeout(c.ctx, checkTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.options.ReleaseFeed, nil)
	if err != nil {
		return
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	var latest release
	canonical := func(version string) string { return "v" + strings.TrimPrefix(version, "v") }
	if json.UnmarshalRead(io.LimitReader(resp.Body, maxFeed), &latest) != nil || semver.Compare(canonical(latest.Tag), canonical(c.options.Version)) <= 0 {
		return
	}
	if !strings.HasPrefix(latest.URL, "https://") {
		latest.URL = ""
	}
	c.updates.Lock()
	defer c.updates.Unlock()
	c.updates.newer = &latest
}

func switchUpdates(r *request) (any, error) {
	var on bool
	if err := decode(r.Request, &on); err != nil {
		return nil, err
	}
	return nil, r.admin.CheckForUpdates(on)
}
