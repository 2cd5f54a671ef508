package demo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/audit"
)

func (s *story) verifyLog() error {
	var table strings.Builder
	columns, logged := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0), 0
	for m, err := range audit.Search(s.ctx, s.gate.Store, audit.Query{}) {
		if err != nil {
			return err
		}
		if m.IsAction() {
			l := m.Line()
			why := cmp.Or(l.Rule, string(l.Code), strings.TrimPrefix(l.Confirmation, audit.NotRequired))
			fmt.Fprintf(columns, "%2d\t%s\t%s\t%s\t%s\n", l.Seq, l.Tool, *cmp.Or(l.Command, &l.Resource), l.Decision, why)
			logged++
		}
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	if logged != s.attempts {
		return fmt.Errorf("the log has %d of the %d attempts", logged, s.attempts)
	}
	s.quote(table.String())
	s.command("audit verify")
	verified, err := audit.Verify(s.ctx, s.gate.Store, audit.Against{})
	if err == nil {
		s.result(good, "verified", "%d entries, with the grant, the approval and each outcome", verified.Size)
	}
	return err
}

// verifyEditedCopy turns the first refusal in an export into an allowance.
func (s *story) verifyEditedCopy() error {
	signer, err := audit.NewSigner(s.gate.Store, s.gate.Vault.Own)
	if err != nil {
		return err
	}
	var export bytes.Buffer
	var edited int64
	err = signer.Export(s.ctx, 0, func(line *audit.ExportLine) error {
		if leaf := strings.Replace(line.Leaf, `"decision":"deny"`, `"decision":"allow"`, 1); edited == 0 && leaf != line.Leaf {
			line.Leaf, edited = leaf, line.Seq
		}
		defer export.WriteByte('\n')
		return json.MarshalWrite(&export, line)
	})
	if err != nil {
		return err
	}
	public, err := audit.PublicKey(s.gate.Store)
	if err != nil {
		return err
	}
	s.command("audit verify --export edited.jsonl --key log.pub")
	_, err = audit.VerifyExport(s.ctx, func() (io.Reader, error) { return bytes.NewReader(export.Bytes()), nil }, public, audit.Against{})
	damage, ok := errors.AsType[*audit.Damage](err)
	if !ok || damage.Seq != edited {
		return fmt.Errorf("entry %d was edited, and verifying gave: %v", edited, err)
	}
	s.result(refused, "caught", "%v", damage)
	return nil
}
