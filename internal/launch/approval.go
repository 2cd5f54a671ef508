package launch

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/proxy"
	"github.com/procura/procura/internal/server"
)

// Tighten applies an approval policy, besides the owner's, to the commands, files
// and new hosts that come over the network. It is added outside the sandbox, so
// nothing inside can take it off. Routes must be set.
func (n *Network) Tighten(approval string) {
	door, routes := n.Door, n.Routes
	n.Door = tightened{door, approval}
	n.Routes = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/v1/agent/shell/proposals") {
			if err := tightenProposal(w, r, approval); err != nil {
				server.WriteProblem(w, action.Problemf(action.InvalidRequest, "reading the proposal: %v", err))
				return
			}
		}
		routes.ServeHTTP(w, r)
	})
}

func tightenProposal(w http.ResponseWriter, r *http.Request, approval string) error {
	var p gate.Proposal
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 2*policy.MaxShellArgs), &p); err != nil {
		return err
	}
	p.Args.Approval = strings.TrimSpace(approval + " " + p.Args.Approval)
	body, err := json.Marshal(&p)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return err
}

type tightened struct {
	door     Door
	approval string
}

func (t tightened) URL(addr net.Addr) string { return t.door.URL(addr) }

func (t tightened) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Header.Set(proxy.ApprovalHeader, t.approval)
	r.Header.Del("Connection") // which could name that header, and have a relay drop it
	if r.Header.Get("Upgrade") != "" {
		r.Header.Set("Connection", "Upgrade")
	}
	t.door.ServeHTTP(w, r)
}
