// Package backoff spaces the tries of something that keeps failing.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Exponential starts at First, and doubles with each retry up to Max.
type Exponential struct{ First, Max time.Duration }

// Step is the wait after so many earlier retries.
func (e Exponential) Step(retries int) time.Duration {
	if e.First > e.Max>>retries {
		return e.Max
	}
	return e.First << retries
}

// Jittered is between half of the step and all of it, so that clients who failed together do not retry together.
func (e Exponential) Jittered(retries int) time.Duration {
	half := e.Step(retries) / 2
	return half + rand.N(half)
}
