package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/policytest"
	"github.com/procura/procura/internal/replay"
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
		PreRunE: refuseEmpty,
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
