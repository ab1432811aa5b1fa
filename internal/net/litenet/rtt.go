package litenet

import "time"

const (
	firstResendDelay = 200 * time.Millisecond // before any round trip has been timed
	remoteAckDelay   = 25 * time.Millisecond  // the library acknowledges on a 15 ms tick, and is sometimes late
	maxResendDelay   = 3 * time.Second

	// Backoff stops here, as this is how long a game stays frozen after an outage has ended.
	maxBackoff = 300 * time.Millisecond
)

// roundTrip estimates the round trip time in the manner of RFC 6298.
type roundTrip struct {
	smoothed, variation time.Duration
	sampledAt           time.Time
}

func (r *roundTrip) sample(now, sentAt time.Time) {
	taken := max(0, now.Sub(sentAt))
	if r.sampledAt.IsZero() {
		r.smoothed, r.variation = taken, taken/2
	} else {
		r.variation += ((r.smoothed - taken).Abs() - r.variation) / 4
		r.smoothed += (taken - r.smoothed) / 8
	}
	r.sampledAt = now
}

// resendDelay is how long to wait for the ack of a packet that has been sent so many times.
func (r *roundTrip) resendDelay(sends int) time.Duration {
	delay := firstResendDelay
	if !r.sampledAt.IsZero() {
		delay = min(r.smoothed+4*r.variation+remoteAckDelay, maxResendDelay)
	}
	return max(delay, min(delay<<min(sends-1, 4), maxBackoff))
}

// reorderDelay is how long to wait for the ack of a packet once a later one has been acknowledged.
func (r *roundTrip) reorderDelay() time.Duration {
	return r.smoothed + max(r.smoothed/4, time.Millisecond)
}
