package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

const maxFailuresShown = 20

// journal keeps the counts and failures of a run, and a file of all that happened, which stays if the run fails.
type journal struct {
	file *os.File

	mu       sync.Mutex
	counts   map[string]uint64
	failures int
}

func openJournal(t *testing.T) *journal {
	file, err := os.CreateTemp("", "culvert-soak-*.log")
	must(t, err)
	j := &journal{file: file, counts: map[string]uint64{}}
	// The test fails only once its processes have gone, or each of them would print its output.
	t.Cleanup(func() {
		_ = file.Close()
		if j.failures > 0 || t.Failed() {
			t.Errorf("%d checks failed: see %s", j.failures, file.Name())
		} else {
			_ = os.Remove(file.Name())
		}
	})
	return j
}

func (j *journal) note(format string, args ...any) {
	_, _ = fmt.Fprintln(j.file, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (j *journal) fail(format string, args ...any) {
	j.note("FAILED "+format, args...)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failures++; j.failures <= maxFailuresShown {
		fmt.Println(time.Now().Format(time.TimeOnly), "FAILED", fmt.Sprintf(format, args...))
	}
}

func (j *journal) add(what string, n uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[what] += n
}

func (j *journal) count(what string) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.counts[what]
}

func (j *journal) printCounts() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, what := range slices.Sorted(maps.Keys(j.counts)) {
		fmt.Printf("%9d %s\n", j.counts[what], what)
	}
}
