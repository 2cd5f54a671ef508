package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/policytest"
	"github.com/procura/procura/internal/replay"
	"github.com/procura/procura/internal/store"
)

func (a *app) bundleCommand() *cobra.Command {
	var q audit.Query
	cmd := &cobra.Command{
		Use:     "bundle SESSION",
		Short:   "Print a session as one de-identified file that can be replayed",
		Example: "  procura bundle ses_k3vq7w2m5xh4b6zd > incident.json",
		Args:    exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if q.Session = args[0]; q.Session == "" {
				return usagef("name a session; `procura review` lists them")
			}
			g, err := a.gate()
			if err = cmp.Or(checkQuery(q), err); err != nil {
				return err
			}
			b, err := replay.Make(cmd.Context(), g, q)
			if err != nil {
				return err
			}
			b.Procura = version()
			text, err := b.JSON()
			if err != nil {
				return err
			}
			_, err = a.stdout.Write(append(escapeInvisible(text), '\n'))
			return err
		},
	}
	addPeriodFlags(cmd, &q)
	return cmd
}

func (a *app) replayCommand() *cobra.Command {
	var policyFile, actionID string
	var toTest, asJSON bool
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Decide a bundle's actions again, offline",
		Long: `Decide each action of a bundle again. No home, key or network is used.
Exit 1 if a decision differs, or cannot be made again.`,
		Example: "  procura replay incident.json --policy fixed.yaml\n  procura replay incident.json --to-test > tests/incident.yaml",
		Args:    exactly(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if actionID != "" && !toTest {
				return usagef("--action picks the action for --to-test")
			}
			b, other, err := a.readReplay(args[0], policyFile)
			switch {
			case err != nil:
				return err
			case toTest:
				return a.printAsTest(b, actionID, other)
			}
			r := replayed{Results: b.Replay(other), Counts: map[replay.Status]int{}}
			for _, result := range r.Results {
				r.Counts[result.Status]++
			}
			err = printEither(a.stdout, asJSON, r, printReplayed)
			if err == nil && (r.Counts[replay.Differs] > 0 || r.Counts[replay.NotReplayable] > 0 || len(r.Results) == 0) {
				return exitFailure
			}
			return err
		},
	}
	f := cmd.Flags()
	f.StringVar(&policyFile, "policy", "", "decide by this policy `FILE` instead")
	f.BoolVar(&toTest, "to-test", false, "print one action as a test case, with two variants")
	f.StringVar(&actionID, "action", "", "with --to-test, the action with this `ID` (default: the last bypass or refusal)")
	f.BoolVar(&asJSON, "json", false, "print the results as JSON")
	cmd.MarkFlagsMutuallyExclusive("to-test", "json")
	return cmd
}

func (a *app) readReplay(path, policyFile string) (b *replay.Bundle, other *policy.Policy, err error) {
	text, err := a.readFile(path, replay.MaxBundle)
	if err != nil {
		return nil, nil, err
	}
	if b, err = replay.Read(text); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	if policyFile == "" {
		return b, nil, nil
	}
	if other, err = a.readPolicy(policyFile); err == nil && len(other.Users) > 0 {
		a.notef("People have other names in a bundle, so they keep the attributes that they had; `users` in %s is not read.", policyFile)
	}
	return b, other, err
}

func (a *app) printAsTest(b *replay.Bundle, id string, p *policy.Policy) error {
	file, err := policytest.FromBundle(b, id, p)
	if err != nil {
		return err
	}
	text, err := file.YAML()
	if err == nil {
		_, err = a.stdout.Write(text)
	}
	return err
}

// replayed is what `procura replay --json` prints.
type replayed struct {
	Counts  map[replay.Status]int `json:"counts"`
	Results []replay.Result       `json:"actions"`
}

func printReplayed(w io.Writer, r replayed) error {
	if len(r.Results) == 0 {
		printLine(w, "The bundle holds no action, so nothing was reproduced.")
		return nil
	}
	words := map[replay.Status]string{replay.Same: "same", replay.Differs: "DIFFERS", replay.NotReplayable: "not replayable", replay.NoRule: "no rule"}
	for _, x := range r.Results {
		verdict := string(x.Logged)
		if x.Status == replay.Differs {
			verdict += " -> " + string(cmp.Or(x.Replayed, "?"))
		}
		printLine(w, "%-14s  %s  %-14s %s.%s %s (%s)", words[x.Status], x.ActionID, verdict, x.Service, x.Tool, x.Resource, x.Reason)
	}
	summary := fmt.Sprintf("%d of %d decisions reproduced", r.Counts[replay.Same], len(r.Results))
	for _, more := range []struct {
		status replay.Status
		words  string
	}{{replay.Differs, "different"}, {replay.NotReplayable, "not replayable"}, {replay.NoRule, "refused before any rule"}} {
		if n := r.Counts[more.status]; n > 0 {
			summary += fmt.Sprintf(", %d %s", n, more.words)
		}
	}
	printLine(w, "%s.", summary)
	return nil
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
