package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/policytest"
)

// testOutput says where the report of `procura test` goes.
type testOutput struct {
	json, verbose         bool
	junit, markdown, html string
}

func (a *app) testCommand() *cobra.Command {
	var o policytest.Options
	var out testOutput
	var policyFile string
	cmd := &cobra.Command{
		Use:   "test [DIR]",
		Short: "Run a policy's tests",
		Long: `Run the tests in DIR/tests against DIR/policy.yaml, on a throwaway gate.
No service, key or state of yours is used, unless you pass --live.`,
		Example: "  procura test examples/payroll --mutate --junit report.xml",
		Args:    between(0, 1),
		PreRunE: refuseEmpty,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(o.URLs) > 0 && !o.Live {
				return usagef("--url is for live scenarios; add --live")
			}
			debug.SetGCPercent(300) // a run is short, and nearly all that it allocates is garbage at once
			suite, err := a.readSuite(cmp.Or(append(args, ".")...), policyFile)
			if err != nil {
				return err
			}
			// An interrupted run still removes its home and ends its agent.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			report, err := suite.Run(ctx, o)
			if err != nil {
				return err
			}
			if err := a.writeReport(report, out); err != nil || report.OK() {
				return err
			}
			return exitFailure
		},
	}
	f := cmd.Flags()
	f.StringVar(&policyFile, "policy", "", "test this `FILE` in place of DIR/policy.yaml")
	f.StringSliceVar(&o.Tags, "tag", nil, "run only tests with this `TAG`")
	f.StringSliceVar(&o.SkipTags, "skip-tag", nil, "leave out tests with this `TAG`")
	f.StringVar(&o.Name, "run", "", "run only tests whose name or file holds this `TEXT`")
	f.BoolVar(&o.NoRedLines, "no-red-lines", false, "leave out the generated tests")
	f.BoolVar(&o.Mutate, "mutate", false, "weaken each rule, ask and mask in turn, and fail if no test notices")
	f.BoolVar(&o.Live, "live", false, "also run the scenarios that call real services")
	f.StringToStringVar(&o.URLs, "url", nil, "where a live service is, as `SERVICE=URL`")
	f.StringVar(&o.Keep, "keep", "", "keep the run's home in this new `FOLDER`, to read with PROCURA_HOME")
	f.BoolVarP(&out.verbose, "verbose", "v", false, "list every test")
	f.BoolVar(&out.json, "json", false, "print the report as JSON")
	f.StringVar(&out.junit, "junit", "", "write the report to this `FILE` as JUnit XML (- for stdout)")
	f.StringVar(&out.markdown, "markdown", "", "write the matrices to this `FILE` as Markdown (- for stdout)")
	f.StringVar(&out.html, "html", "", "write the matrices to this `FILE` as HTML (- for stdout)")
	return cmd
}

func (a *app) readSuite(dir, policyFile string) (*policytest.Suite, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("no tests found: %s is not a folder; name the one that holds policy.yaml and tests/", dir)
	}
	path := cmp.Or(policyFile, filepath.Join(dir, "policy.yaml"))
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && policyFile == "" {
		return nil, fmt.Errorf("no tests found: there is no %s; name the folder that holds policy.yaml and tests/, or pass --policy", path)
	}
	p, err := a.readPolicy(path)
	if err != nil {
		return nil, err
	}
	return policytest.Load(dir, p, a.readYAML, a.readPolicy)
}

func (a *app) writeReport(report *policytest.Report, out testOutput) error {
	printed := false
	for _, file := range []struct {
		path string
		text func() string
	}{{out.junit, report.JUnit}, {out.markdown, report.Markdown}, {out.html, report.HTML}} {
		var err error
		if file.path == "-" {
			_, err = io.WriteString(a.stdout, file.text())
			printed = true
		} else if file.path != "" {
			err = os.WriteFile(file.path, []byte(file.text()), 0o644)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case out.json:
		return printJSON(a.stdout, report)
	case printed:
		return nil
	}
	_, err := io.WriteString(a.stdout, report.Text(out.verbose))
	return err
}
