package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/replay"
	"github.com/procura/procura/internal/store"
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

const (
	// recentActions is how far back a dry run goes by default.
	recentActions = 10_000
	// maxChanges bounds the groups that it lists. The rest are counted.
	maxChanges = 200
)

// A change is the actions of one tool that a policy would decide otherwise, for one reason.
type change struct {
	heading, tool, reason string
	example               replay.Result
	count                 int
}

// dryRun says what a policy would change, in the document and in recent decisions.
func (a *app) dryRun(ctx context.Context, s *store.Store, q audit.Query, next *policy.Policy) error {
	current, err := s.Policy()
	if err != nil {
		return err
	}
	if q.Since.IsZero() {
		q.Last = recentActions
	}
	for _, line := range policy.Diff(current, next) {
		a.printf("  %s", line)
	}
	headings := map[action.Verdict]string{action.Allow: "newly allowed", action.Ask: "newly asks", action.Deny: "newly refused", "": "not replayable"}
	var changes []*change
	byKey, counts, total := map[[3]string]*change{}, map[string]int{}, 0
	for r, err := range replay.DryRun(ctx, s, q, next) {
		if err != nil {
			return err
		}
		if total++; r.Status != replay.NotReplayable && (r.Status != replay.Differs || r.Replayed == r.Logged) {
			continue
		}
		key := [3]string{headings[r.Replayed], r.Service + "." + r.Tool, r.Reason}
		if counts[key[0]]++; byKey[key] == nil && len(changes) < maxChanges {
			byKey[key] = &change{heading: key[0], tool: key[1], reason: key[2], example: r}
			changes = append(changes, byKey[key])
		}
		if c := byKey[key]; c != nil {
			c.count++
		}
	}
	for _, c := range changes {
		printLine(a.stdout, "%s: %d of %s, such as %s by %s on %s (was %s; %s)",
			c.heading, c.count, c.tool, c.example.ActionID, c.example.User, c.example.Resource, c.example.Logged, c.reason)
	}
	summary := ""
	for _, verdict := range []action.Verdict{action.Allow, action.Deny, action.Ask, ""} {
		if n := counts[headings[verdict]]; n > 0 {
			summary += fmt.Sprintf(", %d %s", n, headings[verdict])
		}
	}
	a.printf("Of %d recent actions%s. Nothing was applied.", total, cmp.Or(summary, ", none would be decided otherwise"))
	return nil
}
