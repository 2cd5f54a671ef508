package cli

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/server"
)

// mayRewrite is said of a PostgreSQL role with more privileges than a node needs.
const mayRewrite = "this role could change the log; let nodes connect as the one that `procura database setup` makes"

// operateFlags are those of serve that concern its operator.
type operateFlags struct {
	anchors []string
	every   time.Duration
}

func (f *operateFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.anchors, "anchor", nil, "a folder or URL to send signed checkpoints to; the `PLACE` must not let this node rewrite them")
	flags.DurationVar(&f.every, "anchor-every", time.Minute, "how often to send one, if the log has grown")
}

// operate gives a server its log, metrics and anchors. The caller calls stop
// once the server has stopped.
func (a *app) operate(s *server.Server, g *gate.Gate, f operateFlags, url string) (stop func(), err error) {
	if f.every <= 0 {
		return nil, usagef("--anchor-every takes a duration such as 1m")
	}
	var anchors []*server.Anchor
	for _, place := range f.anchors {
		anchor, err := server.NewAnchor(place, os.Getenv("PROCURA_ANCHOR_TOKEN"))
		if err != nil {
			return nil, usagef("--anchor: %v", err)
		}
		anchors = append(anchors, anchor)
	}
	log := slog.New(slog.NewJSONHandler(a.stderr, nil))
	if isTerminal(a.stderr) {
		log = slog.New(slog.NewTextHandler(a.stderr, nil))
	}
	monitor := s.Monitor(log)
	stopAnchoring := func() {}
	if len(anchors) > 0 {
		signer, err := a.signer()
		if err != nil {
			return nil, fmt.Errorf("loading the key that signs checkpoints: %w", err)
		}
		stopAnchoring = monitor.Anchor(signer, anchors, f.every)
	}
	log.Info("serving", "url", url, "store", g.Store.String(), "version", version())
	if may, _ := g.Store.MayRewriteLog(); may && g.Store.OnPostgres() { // a store that fails says so with the first call
		log.Warn(mayRewrite)
	}
	return func() {
		stopAnchoring()
		log.Info("stopped")
	}, nil
}
