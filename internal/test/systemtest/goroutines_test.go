package systemtest

import (
	"runtime/pprof"
	"strings"
	"testing/synctest"
)

// goroutines counts exactly, for a test that is not parallel. runtime.NumGoroutine may include one that has just ended.
func (w *world) goroutines() int {
	synctest.Wait()
	var stacks strings.Builder
	w.must(pprof.Lookup("goroutine").WriteTo(&stacks, 2))
	count := strings.Count(stacks.String(), ", synctest bubble ")
	if count == 0 {
		w.Fatalf("no stack names its bubble:\n%s", &stacks)
	}
	return count
}
