package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/launch"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

// An app is one run of the program.
type app struct {
	stdin, stdout, stderr *os.File

	started bool // the command line was well formed
	brief   bool // it is one of many short processes
	opened  *gate.Gate
}

// gate opens the home's gate, once. Main closes it.
func (a *app) gate() (*gate.Gate, error) {
	if a.opened != nil {
		return a.opened, nil
	}
	dir, err := homeDir()
	if err != nil {
		return nil, err
	}
	a.opened, err = gate.Open(store.Options{Dir: dir, URL: os.Getenv("PROCURA_DATABASE_URL"), Brief: a.brief}, keys())
	if err == nil {
		a.opened.ServerProxy = launch.ServerNetwork
	} else if sandbox.Inside() {
		err = fmt.Errorf("the state is out of reach in the sandbox of procura exec; give this procura command on its own, or start the agent with procura run (%w)", err)
	}
	return a.opened, err
}

// owner returns the owner's operations on the home's gate.
func (a *app) owner() (admin.Admin, error) {
	g, err := a.gate()
	return admin.Admin{Gate: g, By: osUser()}, err
}

func keys() vault.Keys { return vault.Keys{File: os.Getenv("PROCURA_KEY_FILE")} }

// token returns the agent's token, and whether one is set. An empty one is set.
func token() (string, bool) {
	token, set := os.LookupEnv("PROCURA_TOKEN")
	return strings.TrimSpace(token), set // one from a file may end in a line break
}

// caller returns who this process calls as.
func caller() gate.Caller {
	c := gate.Caller{Traceparent: os.Getenv("TRACEPARENT")}
	var set bool
	if c.Token, set = token(); !set {
		c.LocalUser = osUser()
	}
	return c
}

// osUser names the account that runs this process.
func osUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "uid" + strconv.Itoa(os.Getuid()) // a container often has no name for it
}

// homeDir returns the folder of Procura's state.
func homeDir() (string, error) {
	if dir := os.Getenv("PROCURA_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("finding a folder for the state: %w; set PROCURA_HOME", err)
	}
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(home, "Library", "Application Support", "procura"), nil
	case "windows":
		return filepath.Join(cmp.Or(os.Getenv("LOCALAPPDATA"), home), "procura"), nil
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "procura"), nil
}

// asOwner adapts a function of the owner's operations to cobra.
func (a *app) asOwner(run func(owner admin.Admin, args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		owner, err := a.owner()
		if err != nil {
			return err
		}
		return run(owner, args)
	}
}
