package backoff

import (
	"testing"
	"time"
)

func TestWaitsDoubleUpToTheirLimit(t *testing.T) {
	e := Exponential{First: time.Second, Max: 5 * time.Second}
	for retries, seconds := range map[int]int{0: 1, 1: 2, 2: 4, 3: 5, 40: 5, 1000: 5} {
		want := time.Duration(seconds) * time.Second
		if step, jittered := e.Step(retries), e.Jittered(retries); step != want || jittered < want/2 || jittered >= want {
			t.Errorf("after %d retries: a step of %v and a wait of %v, want a step of %v", retries, step, jittered, want)
		}
	}
}
