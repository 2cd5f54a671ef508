package audit

import "testing"

// SmallSections lets a few thousand entries fill several sections of the index.
// A test that calls it cannot be parallel.
func SmallSections(t *testing.T, blocks int64) {
	stored := sectionBlocks
	sectionBlocks = blocks
	t.Cleanup(func() { sectionBlocks = stored })
}
