package inside

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// EachFolder returns what read gives for each folder, in their order. Listing a large project is most of a
// sandbox's time, so it takes as many cores as there is work for.
func EachFolder[T any](dirs []string, read func(dir string) T) []T {
	const worthACore = 16 // folders
	results := make([]T, len(dirs))
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(dirs)); i = next.Add(1) - 1 {
			results[i] = read(dirs[i])
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(dirs)/worthACore) {
		others.Go(work)
	}
	work()
	others.Wait()
	return results
}
