package systemtest

import (
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

// whenRacing lets a bulky test do less under the race detector, which makes it nine times as costly and needs each path
// taken, not taken often. .ci/run runs a test again in full, without the detector, if its own body calls this or one of the next two.
func whenRacing[T any](full, reduced T) T {
	if e2e.Racing() {
		return reduced
	}
	return full
}

func fewerWhenRacing(count int) int { return whenRacing(count, count/5) }

func oneWhenRacing[T any](all []T, one T) []T { return whenRacing(all, []T{one}) }

// onThreePairs has each transport send once and receive once.
func onThreePairs(t *testing.T, test func(w *world, from, to string)) {
	t.Helper()
	for i, from := range transportNames {
		to := transportNames[(i+1)%len(transportNames)]
		t.Run(from+" to "+to, func(t *testing.T) { inWorld(t, func(w *world) { test(w, from, to) }) })
	}
}
