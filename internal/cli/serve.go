package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/console"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/proxy"
	"github.com/procura/procura/internal/server"
	"github.com/procura/procura/internal/signin"
)

// agentServer returns the doors that an agent may reach, for `serve` and `run` alike.
func agentServer(g *gate.Gate) *server.Server {
	s := server.New(g)
	s.Proxy = proxy.New(g)
	return s
}

type listenFlags struct {
	address, cert, key string
	behindProxy        bool
}

func (a *app) serveCommand() *cobra.Command {
	var flags listenFlags
	var operating operateFlags
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the gate as a server, for agents and applications elsewhere",
		Example: "  procura serve\n  procura serve --listen :8443 --tls-cert gate.pem --tls-key gate.key",
		Args:    exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, url, err := flags.listen()
			if err != nil {
				return err
			}
			defer l.Close()
			g, err := a.gate()
			if err != nil {
				return err
			}
			s := agentServer(g)
			s.AddHostRoutes()
			provider := &signin.Provider{Gate: g}
			s.AddSignInRoutes(provider)
			pages := &console.Team{Provider: provider, Version: version()}
			defer pages.Close()
			s.Handle(policy.ConsolePath, pages)
			s.Handle("GET /{$}", http.RedirectHandler(policy.ConsolePath, http.StatusFound))
			stopped, err := a.operate(s, g, operating, url)
			if err != nil {
				return err
			}
			defer stopped()

			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal does not wait
			// With so small a heap the collector would run every hundred calls or so.
			// These pages are never touched; they only space its runs out.
			defer runtime.KeepAlive(make([]byte, 64<<20))
			relaxTimers()
			a.printf("listening on %s", url)
			return s.Serve(ctx, l)
		},
	}
	cmd.Flags().StringVar(&flags.address, "listen", "127.0.0.1:7417", "the `ADDR` to listen on; any but a loopback one needs TLS")
	cmd.Flags().StringVar(&flags.cert, "tls-cert", "", "the server's certificate chain, a PEM `FILE`")
	cmd.Flags().StringVar(&flags.key, "tls-key", "", "its private key, a PEM `FILE`")
	cmd.Flags().BoolVar(&flags.behindProxy, "behind-tls-proxy", false, "serve plain HTTP on any address, since a proxy in front does TLS")
	operating.register(cmd.Flags())
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// listen never opens a port on which tokens would cross a network in the clear.
func (f listenFlags) listen() (l net.Listener, url string, err error) {
	address, err := net.ResolveTCPAddr("tcp", f.address)
	if err != nil {
		return nil, "", usagef("--listen takes HOST:PORT: %v", err)
	}
	var config *tls.Config
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, "", fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
		}
		// HTTP/1.1 only: a tunnel takes over its connection.
		config = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
	} else if !address.IP.IsLoopback() && !f.behindProxy {
		return nil, "", usagef("%s is not a loopback address: give --tls-cert and --tls-key, or --behind-tls-proxy", f.address)
	}
	if l, err = net.ListenTCP("tcp", address); err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	if config != nil {
		return tls.NewListener(l, config), "https://" + l.Addr().String(), nil
	}
	return l, "http://" + l.Addr().String(), nil
}
