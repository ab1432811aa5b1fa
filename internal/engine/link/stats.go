package link

import "time"

// Silence is how long nothing has come from the peer.
func (l *Link) Silence(now time.Time) time.Duration {
	return now.Sub(l.origin) - time.Duration(l.heardAt.Load())
}

// RTT is the smoothed round trip, or 0 before the first pong.
func (l *Link) RTT() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flight.smoothed
}

// QueueDelay is how long the last ping waited on its way to the peer.
func (l *Link) QueueDelay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flight.queue
}

// LatestRTT is the last round trip that had none of this end's data to wait behind. It follows a change in the
// path sooner than RTT does.
func (l *Link) LatestRTT() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.flight.measured {
		return 0
	}
	return l.flight.base
}

// Unanswered is how long the peer has been silent, or has left a ping waiting. So it shows a cut in either direction.
func (l *Link) Unanswered(now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.flight.overdue(now), l.Silence(now))
}
