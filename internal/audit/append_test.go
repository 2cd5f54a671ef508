package audit_test

import (
	"testing"
	"time"

	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/store"
)

func TestAnEntryThatFailedToEncodeIsNotAppended(t *testing.T) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Throwaway: true})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	e := &audit.Entry{Leaf: audit.Leaf{Kind: audit.KindOutcome, Expires: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}}
	if e.Encode() == nil || s.Update(func(tx *store.Tx) error { return audit.Append(tx, e) }) == nil {
		t.Error("half an entry is in the log")
	}
}
