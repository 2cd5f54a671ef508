package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

// A checked command is one line of check's output.
type checked struct {
	Class    string         `json:"class"`
	Asks     bool           `json:"asks"`
	Reason   string         `json:"reason"`
	Decision action.Verdict `json:"decision"`
}

func (a *app) checkCommand() *cobra.Command {
	var c gate.Command
	var lines bool
	cmd := &cobra.Command{
		Use:   "check COMMAND",
		Short: "Classify a shell string, and run and log nothing",
		Example: `  procura check 'git log | head'
  echo '{"command":"rm notes.txt","cwd":"/srv/app"}' | procura check --jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			if lines {
				return exactly(0)(cmd, args)
			}
			return oneCommand(cmd, args)
		},
		RunE: a.asAgent(func(cmd *cobra.Command, g agentGate, args []string) error {
			settings, err := g.ShellSettings(cmd.Context(), caller())
			if err != nil {
				return err
			}
			if err := a.situate(&c); err != nil {
				return err
			}
			if c.Approval != "" { // nothing runs, so this may show what a looser policy would do
				settings.Approval = c.Approval
			}
			if lines {
				return buffered(a.stdout, func(out *bufio.Writer) error { return a.checkLines(out, c, settings) })
			}
			c.Text = args[0]
			return printJSON(a.stdout, check(&c, settings))
		}),
	}
	cmd.Flags().Var((*approvalFlag)(&c.Approval), "approval", "answer as if this were the owner's policy")
	cmd.SetFlagErrorFunc(flagOfCommand)
	cmd.Flags().BoolVar(&lines, "jsonl", false, `read lines of {"command","cwd"} from the standard input, and answer each`)
	return cmd
}

func check(c *gate.Command, settings policy.Shell) checked {
	args := c.Classify(settings)
	d := settings.Decide(&args)
	return checked{Class: args.Class, Asks: d.Verdict == action.Ask, Reason: args.Reason, Decision: d.Verdict}
}

// checkLines answers each line as it comes, so that a program can keep it open.
func (a *app) checkLines(out *bufio.Writer, here gate.Command, settings policy.Shell) error {
	in := bufio.NewScanner(asText(flushingReader{a.stdin, out}))
	in.Buffer(nil, policy.MaxShellArgs)
	n := 1
	for ; in.Scan(); n++ {
		if len(bytes.TrimSpace(in.Bytes())) == 0 {
			continue
		}
		var line struct {
			Command *string `json:"command"`
			Cwd     string  `json:"cwd"`
		}
		if err := json.Unmarshal(in.Bytes(), &line, jsontext.AllowInvalidUTF8(true)); err != nil || line.Command == nil {
			return fmt.Errorf(`line %d is not an object such as {"command":"ls","cwd":"/srv/app"}`, n)
		}
		c := here
		c.Text, c.Dir = *line.Command, here.Abs(filepath.FromSlash(line.Cwd))
		if err := printJSON(out, check(&c, settings)); err != nil {
			return err
		}
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("reading line %d, which may take up to %d MiB: %w", n, policy.MaxShellArgs>>20, err)
	}
	return nil
}

// A flushingReader sends the answers so far before it waits for more input.
type flushingReader struct {
	in  io.Reader
	out *bufio.Writer
}

func (r flushingReader) Read(b []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	return r.in.Read(b)
}
