package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/console"
	"github.com/procura/procura/internal/server"
)

// ReleaseFeed is set when a release is built. Without it, nothing checks for updates.
var ReleaseFeed string

const linkLife = 10 * time.Minute

func (a *app) uiCommand() *cobra.Command {
	var port uint16
	var noBrowser, updates bool
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "ui",
		Short:   "Open the console: connect, approve and understand, in a browser",
		Example: "  procura ui\n  procura ui --no-browser --port 7418",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			if cmd.Flags().Changed("check-updates") {
				if err := owner.CheckForUpdates(updates); err != nil {
					return err
				}
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			c, err := startConsole(owner, port, ReleaseFeed)
			if err != nil {
				return err
			}
			defer c.close()
			a.printf("%s", c.link(linkLife))
			a.notef("The console is at this link, which signs you in once. Enter prints another; Ctrl-C closes the console.")
			if isTerminal(a.stdin) {
				go a.printLinks(c)
				if !noBrowser {
					go openBrowser(c.link(time.Minute))
				}
			}
			<-ctx.Done()
			return nil
		}),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the `PORT` on 127.0.0.1 (default: any free one)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	cmd.Flags().BoolVar(&updates, "check-updates", true, "look for a newer release once a day while the console is open; the choice is kept")
	return a.orInConsole(cmd)
}

func (a *app) printLinks(c *localConsole) {
	for in := bufio.NewScanner(a.stdin); in.Scan(); {
		a.printf("%s", c.link(linkLife))
	}
}

// openBrowser is a convenience: the link is printed as well.
func openBrowser(link string) {
	opener := []string{"xdg-open", link}
	switch runtime.GOOS {
	case "darwin":
		opener = []string{"open", link}
	case "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler", link}
	}
	_ = exec.Command(opener[0], opener[1:]...).Run()
}

// offerConsole prints a sign-in link for each approval of `run`, and opens the
// console for the first. The link goes only to a terminal's screen, which the
// sandbox cannot read, and only to the owner: a file or a pipe may be the agent's.
func (a *app) offerConsole() (end func()) {
	_, remote := gateURL()
	if _, delegated := token(); delegated || remote || a.opened == nil || !isTerminal(a.stderr) {
		return func() {}
	}
	var opened atomic.Pointer[localConsole]
	open := sync.OnceValues(func() (*localConsole, error) {
		return startConsole(admin.Admin{Gate: a.opened, By: osUser()}, 0, "")
	})
	a.opened.OnPending = func() {
		if c, err := open(); err == nil { // `procura approve` remains
			opened.Store(c)
			fmt.Fprintf(a.stderr, "\r\nprocura: an action waits for you in the console: %s\r\n", c.link(linkLife))
		}
	}
	return func() {
		if c := opened.Load(); c != nil {
			c.close()
		}
	}
}

// A localConsole is the owner's console, on loopback.
type localConsole struct {
	origin string
	links  *console.Links
	close  func()
}

func (c *localConsole) link(life time.Duration) string { return c.links.New(c.origin, life) }

func startConsole(owner admin.Admin, port uint16, releaseFeed string) (*localConsole, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return nil, fmt.Errorf("opening the console: %w; choose another --port", err)
	}
	c := &localConsole{origin: "http://" + l.Addr().String(), links: console.NewLinks(owner.By)}
	closed, err := owner.OpenConsole(c.origin)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	pages := console.New(owner.Gate, console.Options{Origin: c.origin, Auth: c.links, Version: version(), ReleaseFeed: releaseFeed})
	ctx, cut := context.WithCancel(context.Background())
	var running sync.RWMutex
	srv := server.HTTP(ctx, &running, pages.ServeHTTP)
	go func() { _ = srv.Serve(l) }() // until it is closed
	c.close = func() {
		_ = srv.Close()
		cut()
		running.Lock()
		pages.Close()
		_ = closed() // at worst, a webhook links to a console that has gone
	}
	return c, nil
}
