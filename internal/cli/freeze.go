package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/review"
)

func addFreezeFlags(cmd *cobra.Command, f *grant.Freeze) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Service, "service", "", "only this service")
	flags.StringVar(&f.Tool, "tool", "", "only this tool")
	flags.StringVar(&f.Scope, "scope", "", "only this scope, exact or ending in *")
	flags.BoolVar(&f.Writes, "writes", false, "only what is not a read")
}

func (a *app) freezeCommand() *cobra.Command {
	var f grant.Freeze
	var list bool
	var incident, copyTo string
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "freeze",
		Short:   "Pause all actions, or some, at once; grants stay as they are",
		Example: "  procura freeze --writes\n  procura freeze --service shop --tool start_return\n  procura freeze --incident cred_k3vq7w2m5xh4b6zd",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			if incident != "" {
				return a.freezeIncident(cmd.Context(), owner, incident, copyTo)
			}
			if copyTo != "" {
				return usagef("--copy is for --incident")
			}
			if !list {
				if err := owner.Freeze(f); err != nil {
					return err
				}
			}
			freezes, err := owner.Gate.Store.Freezes()
			for _, f := range freezes {
				a.printf("Frozen: %s.", f)
			}
			if err == nil && len(freezes) == 0 {
				a.notef("Nothing is frozen.")
			}
			return err
		}),
	}
	addFreezeFlags(cmd, &f)
	cmd.Flags().BoolVar(&list, "list", false, "only show what is frozen")
	cmd.Flags().StringVar(&incident, "incident", "", "revoke the credential, session or action with this `ID`, freeze its kind of action, and copy the log")
	cmd.Flags().StringVar(&copyTo, "copy", "", "with --incident, write the log's copy to this new `FILE` (default: in the home)")
	for _, name := range []string{"service", "tool", "scope", "writes", "list"} {
		cmd.MarkFlagsMutuallyExclusive("incident", name)
	}
	return cmd
}

func (a *app) unfreezeCommand() *cobra.Command {
	var f grant.Freeze
	var all bool
	cmd := &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift the freeze that was made with the same flags",
		Example: "  procura unfreeze --writes\n  procura unfreeze --all",
		Args:    exactly(0),
		PreRunE: refuseEmpty,
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			lifted, left, err := owner.Unfreeze(f, all)
			if err != nil {
				return err
			}
			for _, f := range lifted {
				a.printf("Lifted: %s.", f)
			}
			for _, f := range left {
				a.printf("Still frozen: %s.", f)
			}
			switch {
			case len(lifted) > 0:
			case len(left) > 0:
				return errors.New("nothing was lifted: give the same flags as to `procura freeze`, or --all")
			default:
				a.notef("Nothing was frozen, so nothing was lifted.")
			}
			return nil
		}),
	}
	addFreezeFlags(cmd, &f)
	cmd.Flags().BoolVar(&all, "all", false, "lift every freeze")
	for _, name := range []string{"service", "tool", "scope", "writes"} {
		cmd.MarkFlagsMutuallyExclusive("all", name)
	}
	return cmd
}

// freezeIncident stops things first. A copy of the log that cannot be written
// must not keep a credential alive.
func (a *app) freezeIncident(ctx context.Context, owner admin.Admin, arg, copyTo string) error {
	id, err := idOrToken(owner.Gate.Store, arg)
	if err != nil {
		return err
	}
	incident, err := review.Contain(ctx, owner, id)
	if incident == nil {
		return err
	}
	a.printf("Revoked: %s.", cmp.Or(strings.Join(incident.Revoked, ", "), "nothing was still in force"))
	for _, f := range incident.Frozen {
		a.printf("Frozen: %s. To lift it: procura unfreeze --service %s --tool %s", f, f.Service, f.Tool)
	}
	if path, failed := a.copyLog(ctx, copyTo, owner.Gate.Store.Now()); failed != nil {
		err = errors.Join(err, fmt.Errorf("the above is done, but the log was not copied: %w; run `procura audit export > FILE`", failed))
	} else {
		a.printf("A signed copy of the log is in %s", path)
	}
	if incident.Trace != nil {
		err = errors.Join(err, printTouched(a.stdout, incident.Trace))
	}
	return err
}

// copyLog writes a new file. By default it goes into the home, since the working
// folder may be the very project that the agent can write.
func (a *app) copyLog(ctx context.Context, path string, now time.Time) (string, error) {
	if path == "" {
		home, err := homeDir()
		if err != nil {
			return "", err
		}
		if err := os.MkdirAll(home, 0o700); err != nil {
			return "", err
		}
		path = filepath.Join(home, "incident-"+now.Format("20060102-150405.000000")+".jsonl")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	err = buffered(f, func(out *bufio.Writer) error { return a.exportSigned(ctx, out, 0) })
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path) // half a copy proves nothing
	}
	return path, err
}
