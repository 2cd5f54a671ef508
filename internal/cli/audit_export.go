package cli

import (
	"bufio"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/audit"
)

func (a *app) signer() (*audit.Signer, error) {
	g, err := a.gate()
	if err != nil {
		return nil, err
	}
	return audit.NewSigner(g.Store, g.Vault.Own)
}

func (a *app) checkpointCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "checkpoint",
		Short:   "Print a signed note of the log's size and root, to keep elsewhere",
		Example: "  procura audit checkpoint > /mnt/backup/checkpoint.txt",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			signer, err := a.signer()
			if err != nil {
				return err
			}
			text, _, err := signer.Checkpoint()
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		},
	}
}

func (a *app) logKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that checkpoints and exports are signed with",
		Example: "  procura audit key > log.pub",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			signer, err := a.signer()
			if err == nil {
				a.printf("%s", signer.Public)
			}
			return err
		},
	}
}

func (a *app) exportCommand() *cobra.Command {
	var after int64
	var format string
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print a signed copy of the log, or its events for a SIEM",
		Example: "  procura audit export > log.jsonl\n  procura audit export --format ocsf --after 4100",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			export := a.exportSigned
			switch {
			case after < 0:
				return usagef("--after takes a sequence number, not %d", after)
			case format == "ocsf":
				export = a.exportOCSF
			case format != "signed":
				return usagef("--format is signed or ocsf, not %q", format)
			}
			return buffered(a.stdout, func(out *bufio.Writer) error { return export(cmd.Context(), out, after) })
		},
	}
	cmd.Flags().Int64Var(&after, "after", 0, "leave out the entries up to this `SEQ`")
	cmd.Flags().StringVar(&format, "format", "signed", "signed, or ocsf for API Activity events")
	return cmd
}

func (a *app) exportSigned(ctx context.Context, out io.Writer, after int64) error {
	signer, err := a.signer()
	if err != nil {
		return err
	}
	return signer.Export(ctx, after, func(line *audit.ExportLine) error { return printJSON(out, line) })
}

// exportOCSF stops at an action that is still running, since an export that
// resumed after it would never tell its outcome.
func (a *app) exportOCSF(ctx context.Context, out io.Writer, after int64) error {
	g, err := a.gate()
	if err != nil {
		return err
	}
	now, product := g.Store.Now(), version()
	for m, err := range audit.Search(ctx, g.Store, audit.Query{After: after}) {
		if err != nil {
			return err
		}
		if m.Running(now) {
			a.notef("Entry %d is still running. Go on later with --after %d.", m.Seq, m.Seq-1)
			break
		}
		if err := printJSON(out, m.OCSF(product)); err != nil {
			return err
		}
	}
	return nil
}
