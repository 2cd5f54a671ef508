package cli

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "mcp [SERVICE]",
		Short: "Offer the tools to an MCP client, on the standard input and output",
		Long: `Offer the tools to an MCP client, on the standard input and output; setup registers this.
Each is named SERVICE__TOOL. Given a SERVICE, it offers only that one's, under their own names.`,
		Example:           "  procura mcp\n  procura mcp files --wait 5m",
		Args:              between(0, 1),
		ValidArgsFunction: a.completeService,
		RunE: func(cmd *cobra.Command, args []string) error {
			s := &mcp.Stdio{URL: strings.Join(append([]string{mcp.Path}, args...), "/"), Header: http.Header{}, Out: a.stdout}
			if cmd.Flags().Changed("wait") {
				s.Header.Set(mcp.WaitHeader, wait.String())
			}
			var err error
			if s.Door, err = a.mcpDoor(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a client that has left must not cut off the last outcomes
			defer runtime.KeepAlive(make([]byte, 24<<20))           // spaces the collector's runs out, as in serve
			return s.Serve(ctx, a.stdin)
		},
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long a call stays open for an approval (default: 2m, or 45s if the client takes no progress)")
	return cmd
}

// mcpDoor returns the door of this process's gate, or the way to the one elsewhere.
func (a *app) mcpDoor() (http.Handler, error) {
	if token, passed := hook.PassedToken(); passed {
		if err := os.Setenv("PROCURA_TOKEN", token); err != nil {
			return nil, err
		}
	}
	g, err := a.agentGate()
	if err != nil {
		return nil, err
	}
	if remote, ok := g.(remoteGate); ok {
		return http.HandlerFunc(remote.forward), nil
	}
	local, err := a.gate()
	c := caller()
	return mcp.New(local, func(*http.Request) gate.Caller { return c }), err
}

// forward sends a request to the same path of the gate. A failure is written as text.
func (g remoteGate) forward(w http.ResponseWriter, r *http.Request) {
	base, _ := url.Parse(g.url) // remoteAt has checked it
	(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(base)
			r.Out.Header.Set("Authorization", "Bearer "+url.PathEscape(g.token))
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			fmt.Fprintf(w, "reaching %s: %v", base.Host, err)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}
