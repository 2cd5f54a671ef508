package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestShortProcessesKeepTheWriteAheadLogShort(t *testing.T) {
	t.Parallel()
	o, want := Options{Dir: t.TempDir(), Brief: true}, ""
	for i := range 40 {
		s := open(t, o)
		t.Cleanup(func() { _ = s.pool.close() }) // as the end of its process would
		must(t, s.Update(entry(fmt.Sprint(i))))
		must(t, s.Close())
		want = leaves(t, s)
	}
	info, err := os.Stat(filepath.Join(o.Dir, File+"-wal"))
	must(t, err)
	if info.Size() > 300<<10 {
		t.Errorf("it has grown to %d KiB", info.Size()>>10)
	}
	if got := leaves(t, open(t, Options{Dir: o.Dir})); got != want {
		t.Errorf("the log holds %q, want %q", got, want)
	}
}
