package link

import "time"

// Silence is how long nothing has come from the peer, less the time for which slow heartbeats asked nothing of it.
func (l *Link) Silence(now time.Time) time.Duration {
	askedAt := now
	if l.askedAt.Load() > l.heardAt.Load() {
		askedAt = l.timeOf(&l.askedAt)
	}
	return min(now.Sub(l.timeOf(&l.heardAt)), now.Sub(askedAt)+l.config.Heartbeat)
}

// Overdue is how long ago the first ping went since anything was heard from the peer, or 0 if none has. A stream that
// stays silent beside a working sealed path counts too, a second later.
func (l *Link) Overdue(now time.Time) time.Duration {
	l.mu.Lock()
	overdue := max(min(l.flight.overdue(now), now.Sub(l.timeOf(&l.streamHeardAt)))-streamSilence, 0)
	l.mu.Unlock()
	if l.askedAt.Load() > l.heardAt.Load() {
		overdue = max(overdue, now.Sub(l.timeOf(&l.askedAt)))
	}
	return overdue
}

// Loss is the share of what was sent that never arrived: since the connection began, and in about the last second of sending.
type Loss struct{ Total, Recent float64 }

// Sealed reports whether one-packet unreliable messages take a sealed path now, and what it has lost of those.
func (l *Link) Sealed() (up bool, loss Loss) {
	p := l.path.Load()
	if p == nil {
		return false, Loss{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.up, Loss{Total: p.flight.loss(), Recent: p.flight.lostShare}
}

// PathHealthy reports whether a sealed path is up, with no answer late.
func (l *Link) PathHealthy() bool { return l.path.Load().isHealthy() }

// SealedBytes counts the frames that a sealed path has carried.
func (l *Link) SealedBytes() (in, out uint64) {
	p := l.path.Load()
	if p == nil {
		return 0, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytesIn, p.bytesOut
}

// measure reads the sealed path's flight, whose pings wait for no repair, unless the transport's is much fresher.
func (l *Link) measure(read func(*flight) time.Duration) time.Duration {
	l.mu.Lock()
	value, at := read(&l.flight), l.flight.ackedAt
	l.mu.Unlock()
	if p := l.path.Load(); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.up && p.flight.measured && at.Sub(p.flight.ackedAt) < time.Second {
			value = read(&p.flight)
		}
	}
	return value
}

// RTT is the smoothed round trip, or 0 before the first pong.
func (l *Link) RTT() time.Duration {
	return l.measure(func(f *flight) time.Duration { return f.smoothed })
}

// QueueDelay is how long the last ping waited on its way to the peer.
func (l *Link) QueueDelay() time.Duration {
	return l.measure(func(f *flight) time.Duration { return f.queue })
}

// LatestRTT is the last round trip that had none of this end's data to wait behind. It follows a change in the
// path sooner than RTT does.
func (l *Link) LatestRTT() time.Duration {
	return l.measure(func(f *flight) time.Duration {
		if !f.measured {
			return 0
		}
		return f.base
	})
}

// Unanswered is how long the peer has been silent, or has left a ping waiting. So it shows a cut in either direction.
func (l *Link) Unanswered(now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.flight.overdue(now), now.Sub(l.timeOf(&l.heardAt)))
}
