package cli

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
)

func (a *app) applyCommand() *cobra.Command {
	var force, dryRun bool
	var recent audit.Query
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "apply FILE",
		Short:   "Check a policy file and put it in force",
		Example: "  procura apply policy.yaml\n  procura apply policy.yaml --dry-run --since 30d",
		Args:    exactly(1),
		RunE: a.asOwner(func(owner admin.Admin, args []string) error {
			p, err := a.readPolicy(args[0])
			if err != nil {
				return err
			}
			if p, err = owner.KeepPins(p); err != nil {
				return err
			}
			if dryRun {
				return a.dryRun(cmd.Context(), owner.Gate.Store, recent, p)
			}
			if cmd.Flags().Changed("since") {
				return usagef("--since is for --dry-run; nothing was applied")
			}
			changes, err := owner.Apply(p, force)
			if err != nil {
				return err
			}
			for _, change := range changes {
				a.printf("  %s", change)
			}
			if len(changes) == 0 {
				a.printf("No changes.")
			}
			if p, err = a.completeServices(cmd.Context(), owner, p); err != nil {
				return err
			}
			a.printf("Policy %s is in force.", p.Version)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "apply even if that drops edits made with connect or the console")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "apply nothing; say which recent actions the file would decide otherwise")
	cmd.Flags().Var(timeFlag{&recent.Since}, "since", "with --dry-run, from this time, date, or duration ago (default: the last 10,000 actions)")
	return a.orInConsole(cmd)
}

func (a *app) readYAML(path string) ([]byte, error) { return a.readFile(path, policy.MaxDocument) }

// readPolicy parses a policy file. The files that it names are relative to it.
func (a *app) readPolicy(path string) (*policy.Policy, error) {
	src, err := a.readYAML(path)
	if err != nil {
		return nil, err
	}
	return policy.Parse(path, src, func(name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return a.readFile(name, maxCAFile)
	})
}

// completeServices pins what a policy newly lists of its MCP servers, since to list
// a tool is to accept it, and says what is still missing. It returns the policy in force.
func (a *app) completeServices(ctx context.Context, owner admin.Admin, p *policy.Policy) (*policy.Policy, error) {
	unconnected, err := owner.Unconnected(p)
	if err != nil {
		return nil, err
	}
	for _, name := range unconnected {
		a.notef("%s needs its secret: procura connect %[1]s", name)
	}
	for _, s := range p.Unpinned() {
		if !slices.Contains(unconnected, s.Name) {
			if err := a.acceptOffers(ctx, owner, s, "", nil, &mcpFlags{}); err != nil {
				a.notef("procura: %v\nWhat is newly listed of %s is refused until this works: procura connect %[2]s", err, s.Name)
			}
		}
	}
	return owner.Gate.Store.Policy()
}

func (a *app) policyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "policy",
		Short:   "Print the policy in force",
		Example: "  procura policy > policy.yaml",
		Args:    exactly(0),
		RunE: a.asOwner(func(owner admin.Admin, _ []string) error {
			p, err := owner.Gate.Store.Policy()
			if err != nil {
				return err
			}
			a.noteTeam()
			_, err = a.stdout.Write(p.YAML())
			return err
		}),
	}
}
