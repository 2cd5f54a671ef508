package audit_test

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/audit/audittest"
)

type export = []audit.ExportLine

func exportOf(l testLog, after int64, meanwhile func()) (lines export) {
	must(l.t, l.signer().Export(l.t.Context(), after, func(line *audit.ExportLine) error {
		if lines = append(lines, *line); len(lines) == 2 && meanwhile != nil {
			meanwhile()
		}
		return nil
	}))
	return lines
}

func verifyExport(t *testing.T, lines export, public string) (audit.Verified, error) {
	var text bytes.Buffer
	for _, line := range lines {
		must(t, json.MarshalWrite(&text, line))
		text.WriteString("\r\n")
	}
	return audit.VerifyExport(t.Context(), func() (io.Reader, error) { return bytes.NewReader(text.Bytes()), nil }, public, audit.Against{})
}

func TestAnExportVerifiesFromAnyEntry(t *testing.T) {
	l := filledLog(t, someActions)
	want, err := l.verify()
	must(t, err)
	for _, after := range []int64{0, 1, 2, 255, 256, 341, someEntries} {
		if got, err := verifyExport(t, exportOf(l, after, nil), l.signer().Public); err != nil || got.Root != want.Root || got.After != after {
			t.Errorf("after %d: %+v, %v", after, got, err)
		}
	}
}

func TestADamagedExportFails(t *testing.T) {
	l := filledLog(t, 10)
	early, public := string(l.checkpoint()), l.signer().Public
	must(t, audittest.Fill(l.Store, 10))
	whole := exportOf(l, 0, nil)
	rewritten := exportOf(rewrite(l, func(l *audit.Leaf) bool { l.Tool = "other"; return true }), 0, nil)
	for _, c := range []struct {
		damage func(export) export
		seq    int64
		words  string
	}{
		{func(e export) export { e[5].Leaf += " "; return e }, 5, "edited"},
		{func(e export) export { e[5].Details += " "; return e }, 5, "details"},
		{func(e export) export { e[5].Details = ""; return e }, 5, "no erasure"},
		{func(e export) export { e[5], e[6] = e[6], e[5]; return e }, 5, "moved"},
		{func(e export) export { return slices.Delete(e, 5, 6) }, 5, "removed"},
		{func(e export) export { return slices.Delete(e, 59, 61) }, 59, "cut off"},
		{func(e export) export { return e[:61] }, 0, "cut short"},
		{func(e export) export { e[0].After = 1; return e }, 0, "first line"},
		{func(e export) export { e[61].Checkpoint = early; return e }, 31, "added"},
		{func(e export) export { return append(slices.Clone(rewritten[:61]), e[61]) }, 1, "rewritten"},
		{func(export) export { return rewritten }, 0, "not signed"},
	} {
		_, err := verifyExport(t, c.damage(slices.Clone(whole)), public)
		wantDamage(t, err, c.seq, c.words)
	}
}

func TestAnExportOutlastsAnErasure(t *testing.T) {
	l := filledLog(t, someActions)
	lines := exportOf(l, 0, func() {
		erasure := &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindErasure, Before: someEntries}}
		l.append(erasure)
		_, err := audit.Erase(t.Context(), l.Store, &erasure.Leaf)
		must(t, err)
	})
	if v, err := verifyExport(t, lines, l.signer().Public); err != nil || v.Erased == 0 {
		t.Errorf("%+v, %v", v, err)
	}
}
