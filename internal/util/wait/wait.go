// Package wait has the selects that the standard library leaves to every caller.
package wait

import (
	"context"
	"time"
)

// Soon stands in for no delay in a timer. Go 1.26's race detector crashes when two goroutines on a fake clock look, at
// the same moment, at timers that are already due.
const Soon = time.Nanosecond

// Sleep returns nil after d, or the context's cause if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(max(d, Soon)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// IsClosed reports, without blocking, whether a signal has been given.
func IsClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Signal wakes one goroutine that receives from it. Several raises before that count as one.
type Signal chan struct{}

// NewSignal returns one that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
